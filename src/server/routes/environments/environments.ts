import { environmentNotFound, listEnvironments } from "../../../sessions/environments.js";
import { environmentQuerySchema, environmentSchema, wireEnvironment } from "../../../wire/environments.js";
import { pageSchema, rangeOf, wirePageMeta } from "../../../wire/fields.js";
import type { Caller } from "../../access/caller.js";
import { HttpError, json, noContent } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";

export const TAG = "Environments";

/**
 * The only user whose environments exist for this caller, or undefined for an operator. It holds without user isolation
 * too, since one of a wider scope is nobody's but the operator's.
 */
function ownerFor({ admin, userId }: Caller): string | undefined {
  if (admin) return undefined;
  if (userId !== undefined) return userId;
  throw new HttpError(403, "The credentials name no user, and so own no environment. This needs the admin scope.");
}

export function environmentRoutes({ service }: RouteContext): Route[] {
  return [
    route(
      {
        method: "get",
        path: "/environments",
        operationId: "list_environments",
        tag: TAG,
        summary: "List prepared environments",
        description: "The newest first. A user sees their own, and an operator all, with those of a wider scope.",
        access: { resource: "sessions", actions: ["read"] },
        query: environmentQuerySchema,
        answers: { 200: jsonAnswer("A page of environments", pageSchema(environmentSchema)) },
      },
      async ({ sql, caller, query }) => {
        const started = performance.now();
        const filter = { agentId: query.agent_id, userId: ownerFor(caller) ?? query.user_id };
        const { environments, total } = await listEnvironments(sql, filter, rangeOf(query));
        return json({ data: environments.map(wireEnvironment), meta: wirePageMeta(total, query, started) });
      },
    ),
    route(
      {
        method: "delete",
        path: "/environments/{environment_id}",
        operationId: "drop_environment",
        tag: TAG,
        summary: "Drop a prepared environment",
        description:
          "Stops its build if that is under way. The sessions that started from it keep their files, and the next one builds another.",
        access: { resource: "sessions", actions: ["delete"] },
        answers: { 204: { description: "It is dropped" } },
        errors: { 404: "No such environment, or it is another user's or a wider scope's" },
      },
      async ({ caller, param }) => {
        const environmentId = param("environment_id");
        if (await service.dropEnvironment(environmentId, ownerFor(caller))) return noContent();
        throw environmentNotFound(environmentId);
      },
    ),
  ];
}
