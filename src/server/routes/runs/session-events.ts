import { asUuid } from "../../../core/ids.js";
import { readRunHead } from "../../../queue/run-heads.js";
import { belongsToSession } from "../../../sessions/ancestry.js";
import { resumeFieldsSchema, resumeHeadersSchema } from "../../../wire/run-requests.js";
import { type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { sessionAccess, visibleSession } from "../sessions/lookup.js";
import { noSuchRun, resumedFrames } from "./frames.js";
import { runStream, STREAM_ANSWER } from "./stream.js";

/** A member or a step's agent need not be served, and then has no routes of its own to be followed by. */
export function sessionEventsRoute(context: RouteContext): Route {
  return route(
    {
      method: "get",
      path: "/sessions/{session_id}/runs/{run_id}/events",
      operationId: "follow_session_run",
      tag: "Sessions",
      summary: "Follow a run of a session",
      description:
        "Sends the stored events after an index, then new ones until the run ends or pauses. The run may be a member's or a step's, under its own session or under one that it works for.",
      access: sessionAccess("read"),
      query: resumeFieldsSchema.pick({ last_event_index: true }),
      headers: resumeHeadersSchema,
      answers: { 200: STREAM_ANSWER },
    },
    async (call) => {
      const { sessionId } = await visibleSession(call);
      const runId = asUuid(call.param("run_id"));
      if (!runId || !(await belongsToSession(call.sql, runId, sessionId))) throw noSuchRun(call.param("run_id"));
      const run = await readRunHead(call.sql, runId);
      if (!run) throw noSuchRun(runId);
      const afterIndex = call.headers["last-event-id"] ?? call.query.last_event_index ?? -1;
      return runStream(context, call, run, afterIndex, resumedFrames);
    },
  );
}
