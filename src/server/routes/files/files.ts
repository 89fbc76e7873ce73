import type { Route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { browseRoutes } from "./browse.js";
import { downloadRoutes } from "./downloads.js";
import { historyRoutes } from "./history.js";
import { FileLookup } from "./lookup.js";
import type { OutputLinks } from "./output-links.js";

/** All that is read from checkpoints. None of it needs a computer. */
export function fileRoutes(context: RouteContext, links: OutputLinks): Route[] {
  const lookup = new FileLookup(context.service);
  return [
    ...browseRoutes(context, lookup),
    ...downloadRoutes(context, lookup, links),
    ...historyRoutes(context, lookup),
  ];
}
