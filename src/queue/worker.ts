import { setTimeout as delay } from "node:timers/promises";
import { abortable } from "../core/abort.js";
import { ByteBudget, backgroundHolder, type Release } from "../core/byte-budget.js";
import { type Failure, hasCode, warn } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import { COMPONENT_TYPES } from "../core/run.js";
import { Wakeup } from "../core/wakeup.js";
import type { Database } from "../db/database.js";
import { Attempt, type AttemptEnd } from "./attempt.js";
import type { Budgets } from "./attempt-memory.js";
import { type Claim, claim, type Interest, markBlocked, markWanted } from "./claim.js";
import { type Dependency, HandedBack, processStopped } from "./dependency.js";
import type { Executor, Resolver } from "./executor.js";
import { cancelled, leaseLost } from "./lease.js";
import type { Outages } from "./outages.js";
import { CHILD, componentName } from "./records.js";
import { settleFailure } from "./settle.js";
import type { Slots } from "./slot.js";
import { Vacancies } from "./vacancies.js";

/** A caller in this process who waits on a run, and brings the means to execute it. */
export interface Waiter {
  runId: string;
  sessionId: string;
  executor: Executor;
  /** The run is left to a server, and taken only once it has waited for a lease's length. */
  defers?: boolean | undefined;
  /** For a child: the attempt that it works for. */
  parent?: Attempt;
  /** The run's end could not be stored, so waiting for it is in vain. */
  onUnsettled(error: unknown): void;
}

/** A claim costs Postgres about as much for one run as for many, so while others wait for it, runs are left to gather. */
const CROWDED_CLAIM_GAP_MS = 10;

const keyOf = (served: Executor | Resolver): string =>
  "resolve" in served ? served.servedBy : componentName(served.component);

function needsOf({ needs = [] }: Executor, { request }: Claim): readonly Dependency[] {
  const needsComputer = request.operation?.kind !== "rewind" && request.operation?.kind !== "keep";
  return needsComputer ? needs : needs.filter(({ kind }) => kind !== "engine");
}

interface Underway {
  done: Promise<void>;
  /** What the run, or its furthest ancestor, is served by. A drain takes a family together. */
  root: string;
}

/**
 * Stops an attempt so that another replica can take its run, unless it has done something that cannot be repeated.
 * Resolves with whether it did.
 */
function handBack(attempt: Attempt, why: HandedBack): Promise<boolean> {
  // Under the run's lock, so that no `markTouchedOutside` comes between the look and the stop.
  return attempt.write(async (_, { touchedOutside }) => {
    if (!touchedOutside) attempt.abort(why);
    return !touchedOutside;
  });
}

/** What a notice asks of the attempt at the run that it names. */
const ORDERS: Record<string, (attempt: Attempt) => void> = {
  cancel: (attempt) => attempt.abort(cancelled()),
  interrupt: (attempt) => attempt.interrupt(),
  steer: (attempt) => attempt.steering.notify(),
};

/** Claims the runs that this process serves or waits on, and sees each attempt to its end. */
export class Worker {
  readonly observers = new Set<(end: AttemptEnd) => void>();
  readonly #db: Database;
  readonly #settings: QueueSettings;
  readonly #onClaimed: (claim: Claim) => void;
  readonly #wakeup = new Wakeup();
  readonly #vacancies = new Vacancies(() => this.wake());
  readonly #slots: Slots = { livePauses: 0, onFreed: this.#wakeup.notify, vacancies: this.#vacancies };
  readonly #served = new Map<string, Executor | Resolver>();
  readonly #waiters = new Set<Waiter>();
  /** By session: a run that was taken over from a dead process and is to be run again here. */
  readonly #adopted = new Map<string, string>();
  readonly #budgets: Budgets = {
    memory: new ByteBudget(() => this.#settings.turnMemoryBytes, 1 / 2),
    transfers: new ByteBudget(() => this.#settings.turnMemoryBytes, 1 / 2),
  };
  readonly #attempts = new Map<Attempt, Underway>();
  /** A notice can overtake the answer to the claim of its run. These came since the last claim was sent. */
  readonly #recentOrders = new Set<string>();
  readonly #outages: Outages;
  /** By run: what it was found to need, once claimed. Nothing says so beforehand of a component that is built for it. */
  readonly #postponed = new Map<string, Dependency>();
  /** An outage has begun or ended since the waiting runs were last marked. */
  #outagesChanged = false;
  #dispatching: Promise<void> | undefined;
  #claiming: Promise<void> | undefined;

  constructor(db: Database, settings: QueueSettings, outages: Outages, onClaimed: (claim: Claim) => void) {
    this.#onClaimed = onClaimed;
    this.#db = db;
    this.#settings = settings;
    this.#outages = outages;
    db.subscribe((notice) => this.#hear(notice));
    outages.subscribe(() => {
      this.#outagesChanged = true;
      this.#wakeup.notify();
    });
  }

  get running(): number {
    return [...this.#attempts.keys()].filter(({ slot }) => slot.taken).length;
  }

  attemptAt(runId: string): Attempt | undefined {
    return [...this.#attempts.keys()].find(({ claim }) => claim.runId === runId);
  }

  readonly wake = (): void => {
    this.#wakeup.notify();
    if (this.hasInterest) this.#dispatching ??= this.#dispatch();
  };

  /** A user's largest model requests take room from this too, so that their largest HTTP requests do not come on top. */
  borrowMemoryFrom(requests: ByteBudget): void {
    this.#budgets.memory.lender = requests;
  }

  /** Takes any run of these components from now on. */
  serve(executors: (Executor | Resolver)[]): void {
    for (const executor of executors) this.#served.set(keyOf(executor), executor);
    this.wake();
  }

  /** Carries out a run that was stored with its lease, whether or not there is a slot for it. */
  async execute(claimed: Claim, executor: Executor): Promise<void> {
    await this.#attempts.get(this.#start(claimed, executor, claimed.component, undefined))?.done;
  }

  /** Room for a restore that no run has asked for. */
  holdForTransfer(userId: string | undefined, bytes: number, signal: AbortSignal): Promise<Release> {
    return this.#budgets.transfers.holdFor(backgroundHolder(userId), bytes, signal);
  }

  /** Returns the function that withdraws the waiter. */
  add(waiter: Waiter): () => void {
    this.#waiters.add(waiter);
    this.wake();
    return () => {
      this.#waiters.delete(waiter);
      if (!this.#waiterIn(waiter.sessionId)) this.#adopted.delete(waiter.sessionId);
      if (!this.hasInterest) this.#wakeup.notify();
    };
  }

  /**
   * Stops serving these components, or all. Their turns get `graceSeconds` to finish or to hand themselves over. The rest
   * are stopped, which hands them back to the queue where that is safe, and fails them where it is not.
   */
  async drain(graceSeconds: number, executors?: (Executor | Resolver)[]): Promise<void> {
    const names = executors?.map(keyOf);
    for (const name of names ?? this.#served.keys()) this.#served.delete(name);
    this.#wakeup.notify();
    await this.#claiming;
    const left = (): [Attempt, Underway][] =>
      [...this.#attempts].filter(([, { root }]) => names?.includes(root) ?? true);
    for (const [attempt] of left()) this.#askToLeave(attempt);
    let over = false;
    // A parent goes on starting children, so what is left is asked again and again.
    const ended = (async () => {
      while (left().length > 0) {
        if (over) for (const [attempt] of left()) attempt.abort(processStopped("leaving"));
        await Promise.all(left().map(([, { done }]) => done));
        await this.#claiming;
      }
    })();
    await abortable(ended, AbortSignal.timeout(Math.ceil(graceSeconds * 1000))).catch(() => {});
    over = true;
    for (const [attempt] of left()) attempt.abort(processStopped("leaving"));
    await ended;
  }

  /** Not a run that a caller in this process waits on, since it would only be claimed here again. */
  #askToLeave(attempt: Attempt): void {
    const isAwaited = [...this.#waiters].some(({ runId, parent }) => !parent && runId === attempt.claim.runId);
    if (!isAwaited) attempt.askToLeave();
  }

  /** Hands back a child's ancestors, the furthest first. One that stayed would only claim its child again. */
  async #takeAlong(parent: Attempt): Promise<boolean> {
    if (parent.signal.aborted || !this.#attempts.has(parent)) return true;
    if (!parent.leaving.aborted || parent.slot.taken) return false;
    return (await parent.mayHandOver()) && handBack(parent, processStopped("leaving")).catch(() => false);
  }

  async markWanted(afterSeconds: number): Promise<void> {
    if (this.hasInterest) await markWanted(this.#db, this.#interest(), this.#settings, afterSeconds);
  }

  get hasInterest(): boolean {
    return this.#served.size + this.#waiters.size > 0 || this.#vacancies.areWanted;
  }

  #waiterIn(sessionId: string): Waiter | undefined {
    return [...this.#waiters].find((waiter) => waiter.sessionId === sessionId);
  }

  #hear(notice: string | undefined): void {
    if (notice === undefined) for (const attempt of this.#attempts.keys()) void attempt.lease.renew();
    if (notice === undefined || notice === "ready") this.#wakeup.notify();
    const [name = "", runId] = notice?.split(" ") ?? [];
    const order = ORDERS[name];
    if (!order) return;
    if (this.#claiming) this.#recentOrders.add(`${name} ${runId}`);
    for (const attempt of this.#attempts.keys()) if (attempt.claim.runId === runId) order(attempt);
  }

  #interest(): Interest {
    const waiters = [...this.#waiters];
    const callers = waiters.filter(({ parent }) => !parent);
    const executors = [...this.#served.values(), ...callers.map(({ executor }) => executor)];
    return {
      components: [...this.#served.keys()],
      runIds: [...waiters.flatMap(({ runId, defers }) => (defers ? [] : runId)), ...this.#adopted.values()],
      sessions: waiters.map(({ sessionId, executor }) => ({ sessionId, component: keyOf(executor) })),
      hasChildren: callers.length < waiters.length,
      uncontained: [...new Set(executors.filter((it) => "contained" in it && !it.contained).map(keyOf))],
      blocked: this.#outages.any ? this.#blocked() : undefined,
    };
  }

  #blocked(): Record<string, Failure> {
    const blocked: Record<string, Failure> = {};
    const block = (key: string, needs: readonly Dependency[] | undefined): void => {
      const outage = this.#outages.among(needs);
      if (outage) blocked[key] = outage.failure;
    };
    for (const [key, served] of this.#served) if ("execute" in served) block(key, served.needs);
    for (const { runId, executor, parent } of this.#waiters) block(parent ? runId : keyOf(executor), executor.needs);
    for (const [runId, dependency] of this.#postponed) block(runId, [dependency]);
    return blocked;
  }

  /** Says of each run that an outage keeps from this process why it waits. A parent is not left to wait with its child. */
  async #explainWaits(): Promise<void> {
    const changed = this.#outagesChanged;
    if (!changed && !this.#outages.any) return this.#postponed.clear();
    const underway = new Set([...this.#attempts.keys()].map(({ claim }) => claim.runId));
    const settled = [...this.#postponed.keys()].filter((runId) => !underway.has(runId));
    this.#outagesChanged = false;
    const blocked = new Set(await markBlocked(this.#db, this.#interest(), this.#settings, changed));
    for (const runId of settled) if (!blocked.has(runId)) this.#postponed.delete(runId);
    for (const { runId, executor, parent } of this.#waiters) {
      const outage = blocked.has(runId) && this.#outages.among(executor.needs);
      // A write that fails is the parent's own to find out about.
      if (outage && parent) await handBack(parent, new HandedBack(outage, "waiting")).catch(() => {});
    }
  }

  async #dispatch(): Promise<void> {
    let failing = false;
    for (let notified = await this.#wakeup.wait(0); this.hasInterest; ) {
      this.#claiming = this.#claim()
        .then(() => this.#explainWaits())
        .then(
          () => {
            failing = false;
          },
          (error: unknown) => {
            // An outage is reported by those who wait, if it lasts.
            if (hasCode(error, "database_unavailable")) return;
            for (const waiter of this.#waiters) waiter.onUnsettled(error);
            if (!failing && this.#served.size > 0) warn("Could not claim runs", error);
            failing = true;
          },
        );
      await this.#claiming;
      this.#claiming = undefined;
      this.#recentOrders.clear();
      if (this.#db.isCrowded) await delay(CROWDED_CLAIM_GAP_MS);
      // What a notice announced may have been left to another replica, which may be gone.
      const { pollSeconds, headStartSeconds } = this.#settings;
      const seconds = notified && this.#served.size > 0 ? Math.min(pollSeconds, headStartSeconds + 0.01) : pollSeconds;
      notified = await this.#wakeup.wait(seconds * 1000);
    }
    this.#dispatching = undefined;
  }

  async #claim(): Promise<void> {
    const running = [...this.#attempts.keys()].flatMap(({ slot, claim }) =>
      slot.taken ? [claim.userId ?? undefined] : [],
    );
    const free = this.#vacancies.fill(running, this.#settings);
    if (free <= 0) return;
    const [waiters, served] = [[...this.#waiters], new Map(this.#served)];
    const roots = new Map(waiters.map(({ parent }) => [parent, this.#rootOf(parent)]));
    for (const claimed of await claim(this.#db, this.#interest(), this.#settings, free)) {
      this.#onClaimed(claimed);
      // A caller may have joined since the claim was sent, and has the run's own schema to check its answer with.
      const own = [...this.#waiters, ...waiters].find(({ runId }) => runId === claimed.runId);
      const behind = waiters.find(({ sessionId }) => sessionId === claimed.sessionId);
      const executor = own?.executor ?? served.get(claimed.component) ?? behind?.executor;
      const root = roots.get(own?.parent) ?? this.#rootOf(own?.parent) ?? claimed.component;
      if (!executor) continue;
      const attempt = this.#start(claimed, executor, root, (own ?? behind)?.parent);
      // A drain has begun since the claim was sent. A takeover starts nothing, and still has to be settled.
      const isUnwanted = !own && !behind && !claimed.takeover && !this.#served.has(claimed.component);
      if (isUnwanted) attempt.abort(processStopped("unstarted"));
    }
  }

  #rootOf(parent: Attempt | undefined): string | undefined {
    return parent && this.#attempts.get(parent)?.root;
  }

  #start(claimed: Claim, executor: Executor | Resolver, root: string, parent: Attempt | undefined): Attempt {
    // The lane's last turn has committed but may still be freezing its computer, which this one wants warm.
    const earlier = [...this.#attempts].filter(([other]) => other.claim.laneId === claimed.laneId);
    const attempt = new Attempt(this.#db, claimed, this.#settings, this.#slots, this.#budgets, parent);
    for (const [name, order] of Object.entries(ORDERS))
      if (this.#recentOrders.has(`${name} ${claimed.runId}`)) order(attempt);
    if (parent) attempt.mayHandOver = () => this.#takeAlong(parent);
    const done = Promise.all(earlier.map(([, other]) => other.done))
      .then(() => this.#run(attempt, executor))
      .finally(() => {
        const { maxConcurrency, maxRunningPerUser } = this.#settings;
        // While a claim is out, its limit is already out of date.
        if (this.#attempts.size >= maxConcurrency || maxRunningPerUser > 0 || this.#claiming) this.#wakeup.notify();
        this.#attempts.delete(attempt);
        const isDefined = COMPONENT_TYPES.some((type) => root.startsWith(`${type}/`));
        const end = { ...attempt.release(), builtBy: isDefined ? undefined : root };
        for (const observer of this.observers) observer(end);
      });
    this.#attempts.set(attempt, { done, root });
    if (parent?.leaving.aborted) attempt.askToLeave();
    return attempt;
  }

  async #run(attempt: Attempt, given: Executor | Resolver): Promise<void> {
    const { runId, sessionId, takeover, component } = attempt.claim;
    try {
      const executor = "resolve" in given ? await abortable(given.resolve(attempt), attempt.signal) : given;
      attempt.report.policy = executor.policy;
      // Unlike a model, a command cannot be told that it may have had its effect already.
      if (attempt.claim.request.operation?.kind === "exec") attempt.report.forgoRetries();
      if (takeover) throw leaseLost();
      attempt.signal.throwIfAborted();
      if (attempt.claim.interruptRequested && !attempt.savepoint) throw cancelled();
      const outage = this.#outages.among(needsOf(executor, attempt.claim));
      if (outage) throw new HandedBack(outage, "unstarted");
      // The claim could mark only the runs that it knew by their component's name.
      if (!executor.contained && component !== keyOf(executor)) await attempt.markTouchedOutside();
      await executor.execute(attempt);
    } catch (error) {
      const cause = attempt.signal.reason ?? error;
      if (cause instanceof HandedBack && cause.dependency) this.#postponed.set(runId, cause.dependency);
      try {
        attempt.ended = await settleFailure(attempt, takeover ? leaseLost() : error);
        const goesOn = attempt.ended.outcome === "retried" || attempt.ended.outcome === "postponed";
        if (goesOn && component !== CHILD && this.#waiterIn(sessionId)) this.#adopted.set(sessionId, runId);
        if (goesOn) this.#wakeup.notify();
      } catch (unsettled) {
        const waiters = [...this.#waiters].filter((waiter) => waiter.sessionId === sessionId);
        for (const waiter of waiters) waiter.onUnsettled(unsettled);
        if (waiters.length === 0) warn(`Could not settle run ${runId}`, unsettled);
      }
    }
  }
}
