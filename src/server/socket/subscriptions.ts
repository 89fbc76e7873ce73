import type { WireFrame } from "../../wire/event-schemas.js";
import type { Caller } from "../access/caller.js";
import type { Allowance } from "../http/allowance.js";
import { HttpError } from "../http/responses.js";
import type { Peer } from "./peer.js";

const MAX_RUNS = 32;

export interface Subscription {
  runId: string;
  afterIndex: number;
  /** Must end in a frame, never in an error. */
  frames(signal: AbortSignal): AsyncGenerator<WireFrame>;
  allows(caller: Caller): boolean;
  /** Closed when the subscription stops. */
  memory: Allowance;
}

interface OpenSubscription extends Pick<Subscription, "allows" | "memory"> {
  stop: AbortController;
  sentIndex: number;
  done?: Promise<void>;
}

/** The runs whose events one socket is sent. */
export class Subscriptions {
  readonly #peer: Peer;
  readonly #open = new Map<string, OpenSubscription>();

  constructor(peer: Peer) {
    this.#peer = peer;
    peer.signal.addEventListener("abort", () => {
      for (const runId of this.#open.keys()) this.stop(runId);
    });
  }

  /** Call it before doing anything for the run, so that a refusal leaves nothing behind. */
  requireRoom(runId?: string): void {
    if (this.#open.size < MAX_RUNS || (runId !== undefined && this.#open.has(runId))) return;
    const detail = `This socket already follows ${MAX_RUNS} runs, which is the most, so nothing was done. Wait for one to end, or open another socket.`;
    throw new HttpError(429, { detail, error_type: "limit_reached" });
  }

  /** Replaces the run's subscription, if it has one. */
  follow(wanted: Subscription): void {
    const { runId, afterIndex, allows, memory } = wanted;
    if (this.#peer.signal.aborted) return;
    this.stop(runId);
    const subscription: OpenSubscription = { stop: new AbortController(), sentIndex: afterIndex, allows, memory };
    memory.refusable = false;
    this.#open.set(runId, subscription);
    subscription.done = this.#sendAll(wanted, subscription);
  }

  /** Gives the index of the last event that the run's subscription sent, if it had one. */
  stop(runId: string): number | undefined {
    const subscription = this.#open.get(runId);
    this.#open.delete(runId);
    subscription?.stop.abort();
    subscription?.memory.close();
    return subscription?.sentIndex;
  }

  /** Stops those that the caller could not have begun, and gives their runs' ids. */
  restrictTo(caller: Caller): string[] {
    const refused = [...this.#open].filter(([, { allows }]) => !allows(caller)).map(([runId]) => runId);
    for (const runId of refused) this.stop(runId);
    return refused;
  }

  uses(memory: Allowance): boolean {
    return [...this.#open.values()].some((subscription) => subscription.memory === memory);
  }

  async settled(): Promise<void> {
    await Promise.all([...this.#open.values()].map(({ done }) => done));
  }

  async #sendAll({ runId, frames }: Subscription, subscription: OpenSubscription): Promise<void> {
    const { signal } = subscription.stop;
    const source = frames(signal);
    for (let next = await source.next(); !next.done; ) {
      const frame = next.value;
      // Learning that a pause is the last event takes a query. By the time the client hears of it, it no longer counts.
      const ahead = frame.event === "WorkflowPaused" ? await source.next() : undefined;
      if (signal.aborted) return void (await source.return(undefined));
      if (ahead?.done) this.stop(runId);
      if ("event_index" in frame) subscription.sentIndex = frame.event_index;
      // Among several runs' frames, a failure has to say whose it is.
      const sending = this.#peer.send(frame.event === "error" ? { ...frame, run_id: runId } : frame);
      subscription.memory.awaitClient(this.#peer.terminate);
      await sending;
      subscription.memory.clientMoved();
      next = ahead ?? (await source.next());
    }
    if (this.#open.get(runId) === subscription) this.stop(runId);
  }
}
