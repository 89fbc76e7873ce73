import { digest } from "../core/digest.js";
import { TurnholdError } from "../core/errors.js";
import type { RequestedCall, ToolOutcome } from "../core/turn.js";
import { boundedCall } from "../gateway/reply-calls.js";
import type { ReplyCall, SubagentId } from "../gateway/watcher.js";
import type { OutsideCall } from "../queue/outside-calls.js";
import { storeOutsideCalls } from "../queue/outside-calls.js";
import { mayPush } from "./git-route.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** A guest can call host tools without ever asking the model, and so without a savepoint that would settle them. */
const MAX_CALLS = 5000;
const MAX_OUTCOME_CHARACTERS = 64 * 2 ** 20;

export const CUT_SHORT: ToolOutcome = {
  result: "This call was begun in an earlier attempt, and may have taken effect. Find out before you make it again.",
  isError: true,
};

interface Noted {
  call: OutsideCall;
  asker: SubagentId;
  isStored: boolean;
  /** Its conversation has asked the model again, so the next savepoint has its result. */
  isAnswered: boolean;
}

export function replyCallOf({ id, name, args }: RequestedCall): ReplyCall {
  return boundedCall(id, name, args);
}

/**
 * What a turn may have done outside its computer since its last savepoint. The calls are stored before they can have an
 * effect, so that after a loss the model is told of them. A turn that reaches nothing stores nothing.
 */
export class OutsideEffects {
  /** What earlier attempts left. */
  readonly earlier: readonly OutsideCall[];
  /** Whether the computer has any way out. */
  readonly arePossible: boolean;
  /** Something has had the chance of an effect since this was last cleared. */
  occurred = false;
  readonly #turn: SandboxTurn;
  /** Nothing tells when an open network, or a tool at the provider, is used. */
  readonly #areUnseen: boolean;
  readonly #noted = new Map<string, Noted>();
  readonly #reusable: OutsideCall[];
  #outcomeCharacters: number;
  #storing: Promise<unknown> = Promise.resolve();

  constructor(turn: SandboxTurn, earlier: OutsideCall[]) {
    const { provider, relay, secrets } = turn.agent;
    this.#turn = turn;
    this.earlier = earlier;
    this.#areUnseen = provider.hasNetwork || relay.providerTools || relay.storedObjects;
    this.arePossible =
      this.#areUnseen || provider.egress !== undefined || mayPush(turn) || secrets.some(({ during }) => !during);
    this.#outcomeCharacters = earlier.reduce((sum, { outcome }) => sum + (outcome?.result.length ?? 0), 0);
    this.#reusable = earlier.filter((call) => call.digest);
    for (const call of earlier) this.#noted.set(call.id, { call, asker: undefined, isStored: true, isAnswered: false });
  }

  get #isBusy(): boolean {
    const { egress, git } = this.#turn.computer.gateway;
    return egress.isBusy || git.isBusy;
  }

  /** No effect comes before `saving` has ended, so that a loss leaves only one step in doubt. It must not reject. */
  waitFor(saving: Promise<unknown>): void {
    this.#storing = Promise.all([this.#storing, saving]).then(() => {});
  }

  async beforeCall(asker: SubagentId, call: ReplyCall): Promise<void> {
    this.#noted.set(call.id, { call, asker, isStored: false, isAnswered: false });
    if (this.#areUnseen || this.#isBusy) await this.beforeEffect();
  }

  /** Checks the fence, and stores the calls that could be behind what comes next. */
  beforeEffect(): Promise<void> {
    const { attempt } = this.#turn;
    const stored = this.#storing.then(async () => {
      this.occurred = true;
      const fresh = [...this.#noted.values()].filter(({ isStored }) => !isStored);
      if (fresh.length === 0) return attempt.lease.confirm();
      const calls = fresh.map(({ call }) => call);
      await attempt.writeDespiteOutage((tx) => storeOutsideCalls(tx, attempt.claim.runId, calls));
      for (const noted of fresh) noted.isStored = true;
    });
    this.#storing = stored.catch(() => {});
    return stored;
  }

  /** Records a host tool's call before it is made, and its outcome before the model hears of it. */
  async record(call: RequestedCall, run: () => Promise<ToolOutcome>): Promise<ToolOutcome> {
    const asker = this.#noted.get(call.id)?.asker;
    const begun = { ...replyCallOf(call), digest: digestOf(call) };
    const store = (outcome?: ToolOutcome): Promise<void> => {
      this.#outcomeCharacters += (outcome?.result.length ?? 0) - sizeOf(this.#noted.get(call.id));
      this.#noted.set(call.id, { call: { ...begun, outcome }, asker, isStored: false, isAnswered: false });
      return this.beforeEffect();
    };
    if (this.#noted.size >= MAX_CALLS || this.#outcomeCharacters > MAX_OUTCOME_CHARACTERS) {
      const message = "The turn made more host tool calls between two savepoints than a run can record.";
      throw new TurnholdError("limit_reached", `${message} Have the tools return less, or split the task into turns.`);
    }
    await store();
    const outcome = await run();
    await store(outcome);
    return outcome;
  }

  /** Whether an earlier attempt has made a host tool's call with this name and these arguments. */
  hasRecorded(call: RequestedCall): boolean {
    return this.#indexOf(call) >= 0;
  }

  /** What came of that call. It stands in for one new call, and for any with the same id. */
  takeRecorded(call: RequestedCall): ToolOutcome | undefined {
    const at = this.#indexOf(call);
    const isReplay = (earlier: OutsideCall): boolean => earlier.id === call.id && earlier.digest === digestOf(call);
    const recorded = at < 0 ? this.earlier.find(isReplay) : this.#reusable.splice(at, 1)[0];
    return recorded && (recorded.outcome ?? CUT_SHORT);
  }

  #indexOf(call: RequestedCall): number {
    const wanted = this.#reusable.length > 0 && digestOf(call);
    return this.#reusable.findIndex((earlier) => earlier.digest === wanted);
  }

  noteRequest(asker: SubagentId): void {
    this.occurred ||= this.#isBusy;
    for (const noted of this.#noted.values()) {
      const isRunningOnHost = noted.call.digest && !noted.call.outcome && !this.earlier.includes(noted.call);
      noted.isAnswered ||= noted.asker === asker && !isRunningOnHost;
    }
  }

  /** The calls that a savepoint taken now has the results of. */
  get answered(): string[] {
    return [...this.#noted].flatMap(([id, { isAnswered }]) => (isAnswered ? id : []));
  }

  forget(ids: string[]): void {
    for (const id of ids) {
      this.#outcomeCharacters -= sizeOf(this.#noted.get(id));
      this.#noted.delete(id);
    }
  }
}

const digestOf = ({ name, args }: RequestedCall): string => digest([name, args]).toString("base64");

const sizeOf = (noted: Noted | undefined): number => noted?.call.outcome?.result.length ?? 0;
