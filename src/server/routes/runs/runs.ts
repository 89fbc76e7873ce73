import { z } from "zod";
import { idSchema } from "../../../core/ids.js";
import { wireRunSchema } from "../../../wire/run.js";
import { runListQuerySchema } from "../../../wire/sessions.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { noSuchSession, visibleSession } from "../sessions/lookup.js";
import { continueRoute } from "./continue.js";
import { noSuchRun } from "./frames.js";
import { RUN_LIST, runList } from "./list.js";
import { resumeRoutes } from "./resume.js";
import { submitRoute } from "./submit.js";
import type { RunTarget } from "./target.js";
import { uploadRoute } from "./upload.js";
import { shownRun } from "./view.js";

/** Every route under one kind of component's `/runs`. */
export function runRoutes(target: RunTarget): Route[] {
  const { type, path } = target;
  const { service } = target.context;
  return [
    submitRoute(target),
    route(
      {
        method: "get",
        path,
        operationId: `list_${type}_runs`,
        tag: target.tag,
        ...RUN_LIST,
        access: target.access("read", "run"),
        query: runListQuerySchema.extend({ session_id: idSchema.describe("The session whose runs are listed") }),
      },
      async (call) => {
        const { id } = await target.describe(call);
        const sessionId = call.query.session_id;
        const session = await visibleSession({ ...call, query: { type } }, sessionId);
        if ((session.componentId ?? id) !== id) throw noSuchSession(sessionId);
        return runList(target.context, call, session);
      },
    ),
    route(
      {
        method: "get",
        path: `${path}/{run_id}`,
        operationId: `get_${type}_run`,
        tag: target.tag,
        summary: "Poll a run",
        access: target.access("read", "run"),
        query: z.object({ session_id: idSchema }),
        answers: { 200: jsonAnswer("The run as it stands", wireRunSchema) },
      },
      async (call) => shownRun(target.context, call, await target.head(call, call.query.session_id)),
    ),
    route(
      {
        method: "post",
        path: `${path}/{run_id}/cancel`,
        operationId: `cancel_${type}_run`,
        tag: target.tag,
        summary: "Cancel a run",
        description:
          "A waiting run is cancelled at once, a running one a moment later. One that has ended is unchanged.",
        access: target.access("run"),
        query: z.object({ session_id: idSchema.optional() }),
        answers: { 200: jsonAnswer("Asked for", z.object({})) },
      },
      async (call) => {
        const { session_id } = call.query;
        const run = await target.findHead(call);
        if (run && (session_id ?? run.sessionId) === run.sessionId)
          await (await service.queue()).requestCancel(run.runId);
        // AgentOS has 200 for an unknown run, but 404 for another user's, and the two must not be told apart.
        else if (run || call.caller.confinedTo !== undefined) throw noSuchRun(call.param("run_id"));
        return json({});
      },
    ),
    ...resumeRoutes(target),
    continueRoute(target),
    ...(type === "agent" ? [uploadRoute(target)] : []),
  ];
}
