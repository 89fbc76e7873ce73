import type { EventSourceMessage } from "eventsource-parser";
import { TurnholdError } from "../core/errors.js";
import type { WireFrame } from "../wire/events.js";
import type { HttpCall } from "./connection.js";
import type { StreamReader } from "./event-source.js";
import type { RunEvent } from "./types.js";

const LAST_EVENT = /^(Run|TeamRun|Workflow)(Completed|Error|Cancelled)$/;

/** Picks a run's events out of its streams, and keeps the index to resume from. */
export class RunEventReader implements StreamReader<RunEvent> {
  done = false;
  readonly #path: string;
  readonly #runId: string;
  #index: number;

  constructor(path: string, runId: string, after: number) {
    this.#path = path;
    this.#runId = runId;
    this.#index = after;
  }

  request(): HttpCall {
    return { path: this.#path, headers: { "last-event-id": String(this.#index) } };
  }

  take({ data }: EventSourceMessage): RunEvent[] {
    const frame: WireFrame = JSON.parse(data);
    const about = { runId: this.#runId };
    if (frame.event === "error") throw new TurnholdError(frame.error_type, frame.error, about);
    if (frame.event === "stream_expired") throw new TurnholdError("stream_expired", frame.message, about);
    if (!("event_index" in frame) || frame.event_index <= this.#index) return [];
    this.#index = frame.event_index;
    // A member's or a step's own last event does not end its parent.
    this.done = frame.run_id === this.#runId && LAST_EVENT.test(frame.event);
    return [frame];
  }
}
