import type { WireFrame } from "../../wire/events.js";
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
  /** Closed when the tail stops. */
  memory: Allowance;
}

interface OpenTail extends Pick<Subscription, "allows" | "memory"> {
  stop: AbortController;
  sentIndex: number;
  done?: Promise<void>;
}

/** The runs whose events one socket is sent, each by a tail of its own. */
export class Tails {
  readonly #peer: Peer;
  readonly #open = new Map<string, OpenTail>();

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

  /** Replaces the run's tail, if it has one. */
  follow(subscription: Subscription): void {
    const { runId, afterIndex, allows, memory } = subscription;
    if (this.#peer.signal.aborted) return;
    this.stop(runId);
    const tail: OpenTail = { stop: new AbortController(), sentIndex: afterIndex, allows, memory };
    memory.refusable = false;
    this.#open.set(runId, tail);
    tail.done = this.#pump(subscription, tail);
  }

  /** Gives the index of the last event that the run's tail sent, if it had one. */
  stop(runId: string): number | undefined {
    const tail = this.#open.get(runId);
    this.#open.delete(runId);
    tail?.stop.abort();
    tail?.memory.close();
    return tail?.sentIndex;
  }

  /** Stops those that the caller could not have begun, and gives their runs' ids. */
  restrictTo(caller: Caller): string[] {
    const refused = [...this.#open].filter(([, { allows }]) => !allows(caller)).map(([runId]) => runId);
    for (const runId of refused) this.stop(runId);
    return refused;
  }

  uses(memory: Allowance): boolean {
    return [...this.#open.values()].some((tail) => tail.memory === memory);
  }

  async settled(): Promise<void> {
    await Promise.all([...this.#open.values()].map(({ done }) => done));
  }

  async #pump({ runId, frames }: Subscription, tail: OpenTail): Promise<void> {
    const { signal } = tail.stop;
    const source = frames(signal);
    for (let next = await source.next(); !next.done; ) {
      const frame = next.value;
      // Learning that a pause is the last event takes a query. By the time the client hears of it, its place is free.
      const ahead = frame.event === "WorkflowPaused" ? await source.next() : undefined;
      if (signal.aborted) return void (await source.return(undefined));
      if (ahead?.done) this.stop(runId);
      if ("event_index" in frame) tail.sentIndex = frame.event_index;
      // Among several runs' frames, a failure has to say whose it is.
      const sending = this.#peer.send(frame.event === "error" ? { ...frame, run_id: runId } : frame);
      tail.memory.awaitClient(this.#peer.terminate);
      await sending;
      tail.memory.clientMoved();
      next = ahead ?? (await source.next());
    }
    if (this.#open.get(runId) === tail) this.stop(runId);
  }
}
