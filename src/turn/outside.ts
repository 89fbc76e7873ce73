import { isDeepStrictEqual } from "node:util";
import type { RequestedCall, ToolOutcome } from "../core/turn.js";
import type { ReplyCall, SubagentId } from "../gateway/watcher.js";
import type { OutsideCall } from "../queue/outside-calls.js";
import { storeOutsideCalls } from "../queue/outside-calls.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

const MAX_INPUT_CHARACTERS = 2000;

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
  return { id, name, input: JSON.stringify(args).slice(0, MAX_INPUT_CHARACTERS) };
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
  #storing: Promise<unknown> = Promise.resolve();

  constructor(turn: SandboxTurn, earlier: OutsideCall[]) {
    const { provider, relay } = turn.agent;
    this.#turn = turn;
    this.earlier = earlier;
    this.#areUnseen = provider.hasNetwork || relay.providerTools || relay.storedObjects;
    this.arePossible = this.#areUnseen || provider.egress !== undefined;
    this.#reusable = earlier.filter(({ args }) => args);
    for (const call of earlier) this.#noted.set(call.id, { call, asker: undefined, isStored: true, isAnswered: false });
  }

  /** No effect comes before `saving` has ended, so that a loss leaves only one step in doubt. It must not reject. */
  waitFor(saving: Promise<unknown>): void {
    this.#storing = Promise.all([this.#storing, saving]).then(() => {});
  }

  async beforeCall(asker: SubagentId, call: ReplyCall): Promise<void> {
    this.#noted.set(call.id, { call, asker, isStored: false, isAnswered: false });
    if (this.#areUnseen || this.#turn.computer.gateway.egress.isBusy) await this.beforeEffect();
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
    const store = (outcome?: ToolOutcome): Promise<void> => {
      const record = { ...replyCallOf(call), args: call.args, outcome };
      this.#noted.set(call.id, { call: record, asker, isStored: false, isAnswered: false });
      return this.beforeEffect();
    };
    await store();
    const outcome = await run();
    await store(outcome);
    return outcome;
  }

  /** Whether an earlier attempt has made a host tool's call with this name and these arguments. */
  hasRecorded(call: RequestedCall): boolean {
    return this.#reusable.some((earlier) => isSameCall(earlier, call));
  }

  /** What came of that call. It stands in for one repeat. */
  takeRecorded(call: RequestedCall): ToolOutcome | undefined {
    const at = this.#reusable.findIndex((earlier) => isSameCall(earlier, call));
    return at < 0 ? undefined : (this.#reusable.splice(at, 1)[0]?.outcome ?? CUT_SHORT);
  }

  noteRequest(asker: SubagentId): void {
    this.occurred ||= this.#turn.computer.gateway.egress.isBusy;
    for (const noted of this.#noted.values()) {
      const isRunningOnHost = noted.call.args && !noted.call.outcome && !this.earlier.includes(noted.call);
      noted.isAnswered ||= noted.asker === asker && !isRunningOnHost;
    }
  }

  /** The calls that a savepoint taken now has the results of. */
  get answered(): string[] {
    return [...this.#noted].flatMap(([id, { isAnswered }]) => (isAnswered ? id : []));
  }

  forget(ids: string[]): void {
    for (const id of ids) this.#noted.delete(id);
  }
}

export function isSameCall(a: { name: string; args?: unknown }, b: RequestedCall): boolean {
  return a.name === b.name && isDeepStrictEqual(a.args, b.args);
}
