import type { z } from "zod";
import type { Tool } from "../core/tool.js";

/**
 * Defines a tool, and gives `execute` the type of its schema.
 *
 * @example
 * const findTicket = tool({
 *   name: "find_ticket",
 *   description: "Reads a ticket from the tracker.",
 *   inputSchema: z.object({ id: z.string() }),
 *   execute: ({ id }, { userId, signal }) => tracker.read(userId, id, { signal }),
 * });
 */
export function tool<Schema extends z.ZodObject>(definition: Tool<Schema>): Tool<Schema> {
  return definition;
}
