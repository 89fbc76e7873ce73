import { z } from "zod";
import { MAX_MODEL_RETRIES } from "./model-retries.js";

/** The settings that every harness has. Like its own, they are plain JSON, and so can travel to a guest. */

const name = z.string().min(1);
const strings = z.record(z.string(), z.string());

const mcpServer = z.union([
  z.strictObject({
    type: z.literal("stdio").optional(),
    command: name,
    args: z.array(z.string()).optional(),
    env: strings.optional(),
  }),
  z.strictObject({ type: z.enum(["http", "sse"]).optional(), url: z.url(), headers: strings.optional() }),
]);

export const sharedSettingsSchema = z.strictObject({
  model: name.optional(),
  /** Is added to the harness's system prompt. */
  instructions: z.string().optional(),
  /** MCP servers by name. In a sandbox they run, or are called from, inside the computer. */
  mcpServers: z.record(name, mcpServer).optional(),
  /** How often the harness itself resends a request after a 429, a 5xx or a broken connection. Default 4. */
  modelRetries: z.int().min(0).max(MAX_MODEL_RETRIES).optional(),
});

export type SharedSettings = z.infer<typeof sharedSettingsSchema>;
