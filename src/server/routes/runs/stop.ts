import { z } from "zod";
import { idSchema } from "../../../core/ids.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { noSuchRun } from "./frames.js";
import type { RunTarget } from "./target.js";

const WAYS = {
  cancel: {
    request: "requestCancel",
    summary: "Cancel a run",
    description:
      "A waiting run is cancelled at once, a running one a moment later. One that has ended is unchanged. " +
      "A turn in a sandbox is rolled back, and leaves its work as a draft.",
  },
  interrupt: {
    request: "requestInterrupt",
    summary: "Stop a run and keep its work",
    description:
      'A turn in a sandbox commits what it has done, and is COMPLETED with the stop_reason "interrupted". ' +
      "A run with nothing to commit is cancelled. So is a team's or a workflow's, once its running children have " +
      "been interrupted. One that has ended is unchanged.",
  },
} as const;

export function stopRoute(target: RunTarget, way: keyof typeof WAYS): Route {
  const { request, ...texts } = WAYS[way];
  return route(
    {
      method: "post",
      path: `${target.path}/{run_id}/${way}`,
      operationId: `${way}_${target.type}_run`,
      tag: target.tag,
      ...texts,
      access: target.access("run"),
      query: z.object({ session_id: idSchema.optional() }),
      answers: { 200: jsonAnswer("Asked for", z.object({})) },
    },
    async (call) => {
      const { session_id } = call.query;
      const run = await target.findHead(call);
      // AgentOS's cancel has 200 for an unknown run, but 404 for another user's, and the two must not be told apart.
      const isIgnored = way === "cancel" && !run && call.caller.confinedTo === undefined;
      if (run && (session_id ?? run.sessionId) === run.sessionId)
        await (await target.context.service.queue())[request](run.runId);
      else if (!isIgnored) throw noSuchRun(call.param("run_id"));
      return json({});
    },
  );
}
