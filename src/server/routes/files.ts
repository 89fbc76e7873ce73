import type { Route } from "../http/route.js";
import type { RouteContext } from "./context.js";
import { browseRoutes } from "./files/browse.js";
import { downloadRoutes } from "./files/downloads.js";
import { historyRoutes } from "./files/history.js";
import type { OutputLinks } from "./files/output-links.js";

/** All that is read from checkpoints. None of it needs a computer. */
export function fileRoutes(context: RouteContext, links: OutputLinks): Route[] {
  return [...browseRoutes(context), ...downloadRoutes(context, links), ...historyRoutes(context)];
}
