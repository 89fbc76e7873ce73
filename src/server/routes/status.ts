import { z } from "zod";
import { healthSchema } from "../../wire/discovery.js";
import { HttpError, json, RETRY_SOON } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import type { RouteContext } from "./context.js";

const PARTS = { engine: "sandbox engine", store: "checkpoint store" };

export function statusRoutes({ isReady, metrics, service }: RouteContext): Route[] {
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
        query: z.object({
          only: z
            .literal("database")
            .optional()
            .describe("Ready even while a sandbox engine or a checkpoint store is down"),
        }),
        answers: { 200: jsonAnswer("It should", z.object({ status: z.literal("ready") })) },
        errors: {
          503: "It is starting, closing, or cut off from its database, its sandbox engine or its checkpoint store",
        },
      },
      async ({ query }) => {
        if (!(await isReady()))
          throw new HttpError(503, "This replica is starting, closing, or cut off from its database.", RETRY_SOON);
        // The kind alone: this route needs no key, and the log has the address.
        const down = new Set(service.dependencies.flatMap(({ dependency, up }) => (up ? [] : PARTS[dependency.kind])));
        if (down.size === 0 || query.only) return json({ status: "ready" });
        const cause = `This replica is cut off from its ${[...down].join(" and its ")}.`;
        throw new HttpError(
          503,
          `${cause} The runs that need it wait, or go to another replica. All else is served.`,
          RETRY_SOON,
        );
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
