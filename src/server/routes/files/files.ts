import type { Route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { browseRoutes } from "./browse.js";
import { downloadRoutes } from "./downloads.js";
import { historyRoutes } from "./history.js";
import type { OutputLinks } from "./output-links.js";

/** All that is read from checkpoints. None of it needs a computer. */
export function fileRoutes(context: RouteContext, links: OutputLinks): Route[] {
  return [...browseRoutes(context), ...downloadRoutes(context, links), ...historyRoutes(context)];
}
