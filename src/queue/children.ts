import { abortable } from "../core/abort.js";
import { derivedId } from "../core/derived-id.js";
import { hasCode } from "../core/errors.js";
import { type ChildEvent, isFinal, isTerminal, type PendingApproval, type Run, type RunEvent } from "../core/run.js";
import type { StepInfo } from "../core/step.js";
import type { Attempt } from "./attempt.js";
import type { RunIdentity } from "./event-log.js";
import type { Executor } from "./executor.js";
import { cancelled } from "./lease.js";
import { type ComponentKey, componentName, type Delegated, type PauseRequest } from "./records.js";
import { type Submission, submitChild } from "./submit.js";
import type { Watch } from "./watch.js";
import type { Worker } from "./worker.js";

/** What children need of the queue. */
interface Host {
  worker: Worker;
  readOutline(runId: string): Promise<Run>;
  watch: Watch;
  requestCancel(runId: string): Promise<void>;
  requestInterrupt(runId: string): Promise<void>;
}

export interface Child extends RunIdentity {
  name: string;
  step?: StepInfo | undefined;
}

/** A child that has not started in this time is waiting for a slot, and not just for its claim's answer. */
const CLAIM_MS = 1000;

/** The runs that one attempt has others do for it. They execute in its process, since only it knows their components. */
export class Children {
  readonly #host: Host;
  readonly #attempt: Attempt;
  readonly #left = new AbortController();
  readonly #open = new Map<string, Promise<Run>>();
  readonly #relayed = new Map<string, number>();
  /** By run: since when it has been open without an event. */
  readonly #unstarted = new Map<string, number>();
  readonly #paused = new Map<string, Run>();
  /** By session: aborts once one of these children holds it with a pause. */
  readonly #held = new Map<string, AbortController>();

  constructor(host: Host, attempt: Attempt) {
    this.#host = host;
    this.#attempt = attempt;
  }

  /** The same in every attempt. The session is the same in every run of the parent's session, too. */
  identify(key: string, component: ComponentKey, session: string): RunIdentity {
    const { claim, db } = this.#attempt;
    const name = componentName(component);
    return {
      runId: derivedId(claim.runId, name, key),
      // With the namespace, which no client knows, so that nobody can take the id first.
      sessionId: derivedId(db.namespace, claim.sessionId, name, session),
      componentType: component.type,
      componentId: component.id,
    };
  }

  async exists(runId: string): Promise<boolean> {
    const { claim, db } = this.#attempt;
    return claim.attempt > 1 && (await db.query("SELECT FROM runs WHERE id = $1", [runId])).length > 0;
  }

  submit(submission: Submission): Promise<void> {
    const { claim: parent, db, settings, writeDespiteOutage } = this.#attempt;
    return writeDespiteOutage(async (tx, run) => {
      if (run.cancelRequested) throw cancelled();
      await submitChild(tx, submission, { schemaVersion: db.schemaVersion, settings, parent });
    });
  }

  /** Resolves with the child's outline once it is final or paused, or is held up by another child that has paused. */
  async attend(child: Child, executor: Executor): Promise<Run> {
    const { runId, sessionId } = child;
    const { signal, slot } = this.#attempt;
    signal.throwIfAborted();
    this.#left.signal.throwIfAborted();
    const known = this.#open.get(runId);
    if (known) return abortable(known, signal);
    const broken = new AbortController();
    const onUnsettled = (error: unknown): void => broken.abort(error);
    const withdraw = this.#host.worker.add({ runId, sessionId, executor, parent: this.#attempt, onUnsettled });
    this.#unstarted.set(runId, performance.now());
    const waiting = slot.lend(() => this.#see(child, AbortSignal.any([broken.signal, this.#left.signal])));
    const over = (): void => {
      withdraw();
      this.#open.delete(runId);
      this.#unstarted.delete(runId);
    };
    this.#open.set(runId, waiting);
    waiting.then(over, over);
    return abortable(waiting, signal);
  }

  async stop(cancel: boolean): Promise<void> {
    const open = [...this.#open];
    const ended = Promise.allSettled(open.map(([, waiting]) => waiting));
    if (cancel && open.length > 0) {
      // Their own workers know what they have used. The parent's last transaction ends any that outlasts this.
      const how = this.#attempt.isInterrupted ? "requestInterrupt" : "requestCancel";
      const asked = Promise.allSettled(open.reverse().map(([runId]) => this.#host[how](runId)));
      const timeout = AbortSignal.timeout(Math.ceil(this.#attempt.settings.leaseSeconds * 1000));
      await abortable(Promise.all([asked, ended]), timeout).catch(() => {});
    }
    this.#left.abort(cancelled());
    await ended;
  }

  questions(own: PendingApproval[]): PauseRequest {
    const pendingApprovals = [...own];
    const delegated: Delegated[] = [];
    // An answer that is sent twice must never fit a later question, so no id is used twice in a run.
    const answered = this.#attempt.report.progress.approvals.map(({ callId }) => callId);
    const taken = new Set([...answered, ...own.map(({ id }) => id)]);
    for (const { runId, sessionId, componentType, componentId, step, ...child } of this.#paused.values()) {
      for (const call of child.pendingApprovals ?? []) {
        // Models choose their calls' ids, and a child's step may have the path of one that the parent has yet to reach.
        const isChildsStep = call.step?.kind === "approval" && !call.askedBy;
        const id = isChildsStep || taken.has(call.id) ? `${runId}:${call.id}` : call.id;
        taken.add(id);
        pendingApprovals.push({ askedBy: { runId, sessionId, componentType, componentId }, step, ...call, id });
        delegated.push({ id, childRunId: runId, childCallId: call.id });
      }
    }
    return { pendingApprovals, delegated: delegated.length > 0 ? delegated : undefined };
  }

  areHeldUp(): boolean {
    const isHeldUp = (runId: string): boolean => {
      const attempt = this.#host.worker.attemptAt(runId);
      if (attempt) return attempt.children?.areHeldUp() ?? false;
      return performance.now() - (this.#unstarted.get(runId) ?? Infinity) > CLAIM_MS;
    };
    return this.#open.size > 0 && [...this.#open.keys()].every(isHeldUp);
  }

  async #see(child: Child, signal: AbortSignal): Promise<Run> {
    const held = this.#held.get(child.sessionId) ?? new AbortController();
    this.#held.set(child.sessionId, held);
    for (let run: Run | undefined; ; ) {
      const wasFinal = run !== undefined && isFinal(run.status);
      const until = run && held.signal.aborted ? signal : AbortSignal.any([signal, held.signal]);
      const ended = await this.#relay(child, until).catch((error: unknown) => {
        if (hasCode(error, "stream_expired")) return true;
        if (signal.aborted || error !== held.signal.reason) throw error;
        return undefined;
      });
      run = await this.#host.readOutline(child.runId);
      if (ended || (wasFinal && ended !== undefined) || (held.signal.aborted && run.waitingOn)) return run;
      if (run.status !== "PAUSED" || ended === undefined) continue;
      this.#paused.set(run.runId, run);
      held.abort();
      return run;
    }
  }

  /** Copies the child's events that the parent's log lacks, until it is at rest. Resolves true at its terminal event. */
  async #relay(child: Child, signal: AbortSignal): Promise<boolean> {
    const { runId } = child;
    const { report } = this.#attempt;
    const afterIndex = (this.#relayed.get(runId) ?? (await report.marked(runId))) - 1;
    for await (const event of this.#host.watch.follow(child, { afterIndex, signal })) {
      this.#relayed.set(runId, event.index + 1);
      this.#unstarted.delete(runId);
      await report.announce(this.#wrap(child, event), runId);
      if (isTerminal(event)) return true;
    }
    return false;
  }

  #wrap({ name, step: own }: Child, event: RunEvent): ChildEvent {
    const { runId, componentId } = this.#attempt.claim;
    const step = own && { ...own, workflowId: componentId, workflowRunId: runId };
    if (event.type !== "ChildEvent") return { type: "ChildEvent", event, name, depth: 1, parentRunId: runId, step };
    const { type, parentRunId, depth } = event;
    return { type, event: event.event, name: event.name, depth: depth + 1, parentRunId, step: event.step ?? step };
  }
}
