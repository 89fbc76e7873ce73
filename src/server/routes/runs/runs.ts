import { z } from "zod";
import { idSchema } from "../../../core/ids.js";
import { wireRunSchema } from "../../../wire/run.js";
import { runListQuerySchema } from "../../../wire/sessions.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { noSuchSession, visibleSession } from "../sessions/lookup.js";
import { continueRoute } from "./continue.js";
import { RUN_LIST, runList } from "./list.js";
import { resumeRoutes } from "./resume.js";
import { retryRoute } from "./retry.js";
import { steerRoute } from "./steer.js";
import { stopRoute } from "./stop.js";
import { submitRoute } from "./submit.js";
import type { RunTarget } from "./target.js";
import { uploadRoute } from "./upload.js";
import { shownRun } from "./view.js";

/** Every route under one kind of component's `/runs`. */
export function runRoutes(target: RunTarget): Route[] {
  const { type, path } = target;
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
    steerRoute(target),
    stopRoute(target, "cancel"),
    stopRoute(target, "interrupt"),
    retryRoute(target),
    ...resumeRoutes(target),
    continueRoute(target),
    ...(type === "agent" ? [uploadRoute(target)] : []),
  ];
}
