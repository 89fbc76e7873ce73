import { z } from "zod";
import { healthSchema } from "../../protocol/wire/discovery.js";
import { HttpError, json, RETRY_SOON } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import type { RouteContext } from "./context.js";

export function statusRoutes({ isReady, metrics }: RouteContext): Route[] {
  const health = { status: "ok", instantiated_at: new Date().toISOString() };
  const shared = { method: "get", tag: "Status" } as const;
  return [
    route(
      {
        ...shared,
        path: "/health",
        operationId: "health_check",
        summary: "Whether the process is alive",
        access: "open",
        answers: { 200: jsonAnswer("It is, whatever the state of its database", healthSchema) },
      },
      () => json(health),
    ),
    route(
      {
        ...shared,
        path: "/ready",
        operationId: "readiness_check",
        summary: "Whether this replica should get traffic",
        access: "open",
        answers: { 200: jsonAnswer("It should", z.object({ status: z.literal("ready") })) },
        errors: { 503: "It is starting, closing, or cut off from its database" },
      },
      async () => {
        if (await isReady()) return json({ status: "ready" });
        throw new HttpError(503, "This replica is starting, closing, or cut off from its database.", RETRY_SOON);
      },
    ),
    route(
      {
        ...shared,
        path: "/metrics",
        operationId: "get_metrics",
        summary: "Prometheus metrics",
        access: "admin",
        answers: { 200: { description: "In Prometheus's text format", content: { "text/plain": z.string() } } },
      },
      async () =>
        new Response(await metrics(), { headers: { "content-type": "text/plain; version=0.0.4; charset=utf-8" } }),
    ),
  ];
}
