import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Route } from "../http/route.js";
import type { RouteContext } from "./context.js";
import { databaseRoutes } from "./database.js";
import { discoveryRoutes } from "./discovery.js";
import { documentationRoutes } from "./documentation.js";
import { queueRoutes } from "./queue.js";
import { RunTarget } from "./run-target.js";
import { runRoutes } from "./runs.js";
import { sessionChangeRoutes } from "./session-changes.js";
import { sessionRoutes } from "./sessions.js";
import { statusRoutes } from "./status.js";

/** Every route, in the order that the documentation shows them. Of two paths that match, the first is taken. */
export function routeTable(context: RouteContext, app: OpenAPIHono): Route[] {
  const routes: Route[] = [
    ...runRoutes(new RunTarget("agent", context.service.agents, context)),
    ...sessionRoutes(context),
    ...sessionChangeRoutes(context),
    ...discoveryRoutes(context),
    ...queueRoutes(context),
    ...databaseRoutes(context),
    ...statusRoutes(context),
    ...documentationRoutes(context, app, () => routes),
  ];
  return routes;
}
