import { hasCode, TurnholdError } from "../../../core/errors.js";
import type { RunHead } from "../../../queue/records.js";
import { frameSchema, type WireFrame } from "../../../wire/event-schemas.js";
import { eventStream } from "../../http/event-stream.js";
import { type AdmittedCall, type ResponseSpec, withoutBody } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { errorFrame, expiredFrame, type FrameMaker } from "./frames.js";
import { authorOf } from "./view.js";

export const STREAM_ANSWER = {
  description: "Server-sent events, each with one line of JSON",
  content: { "text/event-stream": frameSchema },
} satisfies ResponseSpec;

/** A run's frames as they leave the server, by any transport. They end in a frame, never in an error. */
export async function outgoingFrames(
  { service, links, onError }: RouteContext,
  call: AdmittedCall,
  head: RunHead,
  afterIndex: number,
  frames: FrameMaker,
): Promise<(signal: AbortSignal) => AsyncGenerator<WireFrame>> {
  const [queue, author] = await Promise.all([service.queue(), authorOf(service, call, head)]);
  const { hold } = withoutBody(call).memory;
  // Not the run itself, which may be large, and would be kept for as long as the stream is open.
  const { runId, sessionId, componentType, componentId, status } = head;
  const run = { runId, sessionId, componentType, componentId, status };
  return async function* (signal) {
    try {
      for await (const frame of frames({ queue, run, author, afterIndex, signal, hold }))
        yield "outputs" in frame && frame.outputs ? await links.add(frame) : frame;
    } catch (error) {
      // The status line has long been sent, so a failure has to be the last frame.
      if (signal.aborted) return;
      if (!(error instanceof TurnholdError)) onError(error);
      yield hasCode(error, "stream_expired") ? expiredFrame(run) : errorFrame(error);
    }
  };
}

/** A run that waits its turn has no event yet, and these are the only way to learn what to cancel or resume. */
export function runHeaders({ runId, sessionId }: Pick<RunHead, "runId" | "sessionId">): Record<string, string> {
  return { "x-run-id": runId, "x-session-id": encodeURIComponent(sessionId) };
}

export async function runStream(
  context: RouteContext,
  call: AdmittedCall,
  run: RunHead,
  afterIndex: number,
  frames: FrameMaker,
): Promise<Response> {
  const outgoing = await outgoingFrames(context, call, run, afterIndex, frames);
  return eventStream(context, call.request, outgoing, runHeaders(run));
}
