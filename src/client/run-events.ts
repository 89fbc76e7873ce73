import type { EventSourceMessage } from "eventsource-parser";
import { TurnholdError } from "../core/errors.js";
import type { WireFrame } from "../wire/event-schemas.js";
import type { ServerConnection } from "./connection.js";
import { readStream } from "./event-source.js";
import type { FollowOptions, RunEvent } from "./types.js";

const LAST_EVENT = /^(Run|TeamRun|Workflow)(Completed|Error|Cancelled)$/;

/** Picks a run's events out of the streams at `path`, each of which takes up where the one before left off. */
export function followRun(
  connection: ServerConnection,
  path: string,
  runId: string,
  options: FollowOptions,
): AsyncGenerator<RunEvent, void> {
  let index = options.lastEventIndex ?? -1;
  const reader = {
    done: false,
    request: () => ({ path, headers: { "last-event-id": String(index) } }),
    take({ data }: EventSourceMessage): RunEvent[] {
      const frame: WireFrame = JSON.parse(data);
      if (frame.event === "error") throw new TurnholdError(frame.error_type, frame.error, { runId });
      if (frame.event === "stream_expired") throw new TurnholdError("stream_expired", frame.message, { runId });
      if (!("event_index" in frame) || frame.event_index <= index) return [];
      index = frame.event_index;
      // A member's or a step's own last event does not end its parent.
      reader.done = frame.run_id === runId && LAST_EVENT.test(frame.event);
      return [frame];
    },
  };
  return readStream(connection, reader, options);
}
