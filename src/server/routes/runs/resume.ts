import { asUuid } from "../../../core/ids.js";
import { isAtRest } from "../../../core/run.js";
import type { Sql } from "../../../db/sql.js";
import { eventLogState } from "../../../queue/event-log.js";
import { type RunHead, readRunHead } from "../../../queue/records.js";
import { belongsToSession } from "../../../sessions/run-list.js";
import { resumeFieldsSchema, resumeHeadersSchema } from "../../../wire/run-requests.js";
import { eventStream } from "../../http/event-stream.js";
import { noContent } from "../../http/responses.js";
import { type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { sessionAccess, visibleSession } from "../sessions/lookup.js";
import { errorFrame, noSuchRun, resumedFrames } from "./frames.js";
import { runStream, STREAM_ANSWER } from "./stream.js";
import type { RunTarget } from "./target.js";

const SPENT_ANSWER = { description: "The run has ended or paused, and nothing follows Last-Event-ID" };

/** An EventSource reconnects after every 200, so it has to be told when there is nothing more. */
async function isSpent(sql: Sql, run: RunHead, seen: number | undefined): Promise<boolean> {
  if (seen === undefined || !isAtRest(run.status)) return false;
  const log = await eventLogState(sql, run.runId);
  return log !== undefined && seen >= log.count - 1;
}

export function resumeRoutes(target: RunTarget): Route[] {
  const { context } = target;
  const shared = {
    path: `${target.path}/{run_id}/resume`,
    tag: target.tag,
    access: target.access("run"),
    query: resumeFieldsSchema,
    headers: resumeHeadersSchema,
  };
  return [
    route(
      {
        ...shared,
        method: "post",
        operationId: `resume_${target.type}_run`,
        summary: "Resume a run's events",
        description: "Sends the stored events after an index, then new ones until the run ends. Works on any replica.",
        body: resumeFieldsSchema,
        form: true,
        answers: { 200: STREAM_ANSWER },
      },
      async (call) => {
        const { last_event_index, session_id } = { ...call.query, ...call.body };
        const run = await target.findHead(call, session_id);
        if (run)
          return runStream(context, call, run, call.headers["last-event-id"] ?? last_event_index ?? -1, resumedFrames);
        const missing = noSuchRun(call.param("run_id"));
        // AgentOS has 404 for another user's run, and an unknown one must not be told from that.
        if (call.caller.confinedTo !== undefined) throw missing;
        return eventStream(context, call.request, async function* () {
          yield errorFrame(missing);
        });
      },
    ),
    route(
      {
        ...shared,
        method: "get",
        operationId: `follow_${target.type}_run`,
        summary: "Resume a run's events, for EventSource",
        description: "An EventSource reconnects after every 200, so an unknown run is a 404 and a spent stream a 204.",
        answers: { 200: STREAM_ANSWER, 204: SPENT_ANSWER },
      },
      async (call) => {
        const run = await target.head(call, call.query.session_id);
        const seen = call.headers["last-event-id"];
        if (await isSpent(call.sql, run, seen)) return noContent();
        return runStream(context, call, run, seen ?? call.query.last_event_index ?? -1, resumedFrames);
      },
    ),
  ];
}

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
      answers: { 200: STREAM_ANSWER, 204: SPENT_ANSWER },
    },
    async (call) => {
      const { sessionId } = await visibleSession(call);
      const runId = asUuid(call.param("run_id"));
      if (!runId || !(await belongsToSession(call.sql, runId, sessionId))) throw noSuchRun(call.param("run_id"));
      const run = await readRunHead(call.sql, runId);
      if (!run) throw noSuchRun(runId);
      if (await isSpent(call.sql, run, call.headers["last-event-id"])) return noContent();
      const afterIndex = call.headers["last-event-id"] ?? call.query.last_event_index ?? -1;
      return runStream(context, call, run, afterIndex, resumedFrames);
    },
  );
}
