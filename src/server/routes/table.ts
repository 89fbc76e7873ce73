import type { OpenAPIHono } from "@hono/zod-openapi";
import { COMPONENT_TYPES } from "../../core/run.js";
import type { Route } from "../http/route.js";
import { componentRoutes } from "./components/components.js";
import { consoleRoutes } from "./console.js";
import type { RouteContext } from "./context.js";
import { databaseRoutes } from "./database.js";
import { discoveryRoutes } from "./discovery.js";
import { documentationRoutes } from "./documentation.js";
import { fileRoutes } from "./files/files.js";
import { queueRoutes } from "./queue.js";
import { attachmentRoute } from "./runs/attachments.js";
import { limitsRoute } from "./runs/limits.js";
import { runRoutes } from "./runs/runs.js";
import { sessionEventsRoute } from "./runs/session-events.js";
import { RunTarget } from "./runs/target.js";
import { sessionChangeRoutes } from "./sessions/changes.js";
import { sessionRoutes } from "./sessions/sessions.js";
import { statusRoutes } from "./status.js";
import { chatRoutes } from "./ui/chat.js";

/** Every route, in the order that the documentation shows them. Of two paths that match, the first is taken. */
export function routeTable(context: RouteContext, app: OpenAPIHono): Route[] {
  const routes: Route[] = [
    ...COMPONENT_TYPES.flatMap((type) => runRoutes(new RunTarget(type, context))),
    ...COMPONENT_TYPES.map((type) => limitsRoute(new RunTarget(type, context))),
    ...sessionRoutes(context),
    sessionEventsRoute(context),
    attachmentRoute(context),
    ...sessionChangeRoutes(context),
    ...discoveryRoutes(context),
    ...componentRoutes(context),
    ...queueRoutes(context),
    ...databaseRoutes(context),
    ...fileRoutes(context, context.links),
    ...chatRoutes(new RunTarget("agent", context)),
    ...statusRoutes(context),
    ...consoleRoutes(),
    ...documentationRoutes(context, app, () => routes),
  ];
  return routes;
}
