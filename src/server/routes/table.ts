import { COMPONENT_TYPES } from "../../core/run.js";
import type { Route } from "../http/route.js";
import { componentRoutes } from "./components/components.js";
import { consoleRoutes } from "./console.js";
import type { RouteContext } from "./context.js";
import { databaseRoutes } from "./database.js";
import { discoveryRoutes } from "./discovery.js";
import { documentationRoutes } from "./documentation.js";
import { environmentRoutes } from "./environments/environments.js";
import { prepareRoute } from "./environments/prepare.js";
import { browseRoutes } from "./files/browse.js";
import { downloadRoutes } from "./files/downloads.js";
import { draftRoutes } from "./files/drafts.js";
import { historyRoutes } from "./files/history.js";
import { FileLookup } from "./files/lookup.js";
import { queueRoutes } from "./queue.js";
import { attachmentRoute } from "./runs/attachments.js";
import { sessionEventsRoute } from "./runs/resume.js";
import { runRoutes } from "./runs/runs.js";
import { limitsRoute } from "./runs/submit.js";
import { RunTarget } from "./runs/target.js";
import { sessionChangeRoutes } from "./sessions/changes.js";
import { execRoute } from "./sessions/exec.js";
import { gitRoutes } from "./sessions/git.js";
import { previewRoutes } from "./sessions/previews.js";
import { serviceRoutes } from "./sessions/services.js";
import { sessionRoutes } from "./sessions/sessions.js";
import { statusRoutes } from "./status.js";
import { chatRoutes } from "./ui/chat.js";

/** Every route, in the order that the documentation shows them. Of two paths that match, the first is taken. */
export function routeTable(context: RouteContext): Route[] {
  const targets = COMPONENT_TYPES.map((type) => new RunTarget(type, context));
  const agents = new RunTarget("agent", context);
  const files = new FileLookup(context.service);
  const routes: Route[] = [
    ...targets.flatMap(runRoutes),
    ...targets.map(limitsRoute),
    ...sessionRoutes(context),
    sessionEventsRoute(context),
    attachmentRoute(),
    ...sessionChangeRoutes(context),
    execRoute(context),
    ...discoveryRoutes(context),
    ...componentRoutes(context),
    ...queueRoutes(context),
    ...databaseRoutes(context),
    ...browseRoutes(files),
    ...downloadRoutes(context, files),
    ...historyRoutes(context, files),
    ...draftRoutes(context, files),
    ...gitRoutes(context, files),
    ...serviceRoutes(context, files),
    ...previewRoutes(context, files),
    ...environmentRoutes(context),
    prepareRoute(agents),
    ...chatRoutes(agents),
    ...statusRoutes(context),
    ...consoleRoutes(),
    ...documentationRoutes(context, () => routes),
  ];
  return routes;
}
