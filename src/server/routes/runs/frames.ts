import type { HoldBytes } from "../../../core/byte-budget.js";
import { TurnholdError } from "../../../core/errors.js";
import { isAtRest, isTerminal, type Run } from "../../../core/run.js";
import { eventLogState, type RunIdentity } from "../../../queue/event-log.js";
import type { Queue } from "../../../queue/queue.js";
import type { WireFrame } from "../../../wire/event-schemas.js";
import { type EventAuthor, wireEvent } from "../../../wire/events.js";
import { UNEXPECTED } from "../../http/responses.js";

type Frames = AsyncGenerator<WireFrame>;

/** A run whose events are being sent, from after an index. */
interface FollowedRun {
  queue: Queue;
  run: RunIdentity & Pick<Run, "status">;
  author: EventAuthor;
  afterIndex: number;
  signal: AbortSignal;
  hold: HoldBytes;
}

export type FrameMaker = (followed: FollowedRun) => Frames;

export function noSuchRun(runId: string): TurnholdError {
  return new TurnholdError("run_not_found", `There is no run ${runId} here. Check run_id, the path and session_id.`);
}

export function expiredFrame({ runId, status }: FollowedRun["run"]): WireFrame {
  const message = "The run's events are past their retention. Poll the run for its result.";
  return { event: "stream_expired", run_id: runId, status, message };
}

/** The run's events and nothing else, as a new run's stream has them. */
export async function* eventFrames({ queue, run, author, afterIndex, signal, hold }: FollowedRun): Frames {
  for await (const event of queue.watch.follow(run, { afterIndex, signal, hold })) yield wireEvent(event, author);
}

/** The run's events, with the frames that tell a returning client where it stands. */
export async function* resumedFrames(followed: FollowedRun): Frames {
  const { queue, run, author, afterIndex, signal, hold } = followed;
  const log = await eventLogState(queue.db, run.runId);
  if (!log) throw noSuchRun(run.runId);
  if (log.expired) return yield expiredFrame(run);
  const missed = Math.max(0, log.count - afterIndex - 1);
  if (isAtRest(run.status)) {
    yield {
      event: "replay",
      run_id: run.runId,
      status: run.status,
      total_events: missed,
      total_buffered: log.count,
      last_event_index_requested: afterIndex,
      message: `The run is ${run.status}. ${missed} stored events follow.`,
    };
    if (missed > 0) yield* eventFrames(followed);
    return;
  }
  const live = { run_id: run.runId, status: "running", current_event_count: log.count } as const;
  const subscribed: WireFrame = { event: "subscribed", ...live, message: "New events follow as they happen." };
  if (missed === 0) yield subscribed;
  else yield { event: "catch_up", ...live, missed_events: missed, message: `${missed} missed events follow.` };
  for await (const event of queue.watch.follow(run, { afterIndex, signal, hold })) {
    yield wireEvent(event, author);
    if (event.index === log.count - 1 && !isTerminal(event)) yield subscribed;
  }
}

/** A retry may find its run at rest, and is then told so as one who resumes is. */
export const submittedFrames = ({ status }: Pick<Run, "status">, created: boolean): FrameMaker =>
  !created && isAtRest(status) ? resumedFrames : eventFrames;

export function errorFrame(error: unknown): Extract<WireFrame, { event: "error" }> {
  if (error instanceof TurnholdError) return { event: "error", error: error.message, error_type: error.code };
  return { event: "error", error: UNEXPECTED, error_type: "internal_error" };
}

/** Of the custom events, the notices and `RunSteered` stay: they say what the text around them means. */
function isDetail(frame: WireFrame): boolean {
  if (frame.event === "CustomEvent") return frame.reason === undefined && frame.name !== "RunSteered";
  return /^(Team)?(ToolCall|Reasoning|Compression)/.test(frame.event);
}

export async function* withoutDetail(frames: Frames): Frames {
  for await (const frame of frames) if (!isDetail(frame)) yield frame;
}
