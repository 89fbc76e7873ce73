import { limitsOf } from "../../../agents/inputs/limits.js";
import { limitsQuerySchema, runLimitsSchema } from "../../../wire/run-limits.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RunTarget } from "./target.js";

export function limitsRoute(target: RunTarget): Route {
  const { type } = target;
  return route(
    {
      method: "get",
      path: `/${type}s/{${type}_id}/limits`,
      operationId: `get_${type}_limits`,
      tag: "Runs",
      summary: "See what a run may bring",
      description:
        "For checking a message before it is sent. A factory or a stored component is built as for that run, but nothing is stored.",
      access: target.access("run"),
      query: limitsQuerySchema,
      answers: { 200: jsonAnswer("The limits", runLimitsSchema) },
      errors: { 404: "No such component", 500: "The factory failed" },
    },
    async (call) => json(limitsOf((await target.open(call, call.query)).runner)),
  );
}
