import { z } from "zod";
import { offeredChoicesSchema } from "./choices.js";
import { runFormSchema } from "./run-requests.js";

const { session_id, user_id, version, factory_input } = runFormSchema.shape;

export const limitsQuerySchema = z.object({ session_id, user_id, version, factory_input });

export const runLimitsSchema = z
  .object({
    max_message_bytes: z.int().describe("How long a message may be, in bytes of UTF-8."),
    max_attachments: z.int().describe("How many files one message may have attached."),
    max_attachment_bytes: z.int().describe("How large one message's attachments may be together."),
    attachment_kinds: z
      .enum(["any", "readable"])
      .describe('Any file but audio and video, or with "readable" only PNG, JPEG, GIF, WEBP, PDF and UTF-8 text.'),
    max_workspace_bytes: z.int().optional().describe("How large a workspace, and so an upload, may be."),
    max_workspace_entries: z.int().optional().describe("How many files and folders a workspace may have."),
    workspace_sources: z
      .array(z.enum(["repository", "archive"]))
      .describe("What a new session may start from; the operator's rule still decides on each repository."),
  })
  .meta({ id: "Limits" });

export type RunLimits = z.output<typeof runLimitsSchema>;

/** Discovery has these two beside the limits, but cannot know them for a factory. */
export const builtLimitsSchema = z.object({
  ...runLimitsSchema.shape,
  choices: offeredChoicesSchema.optional(),
  steerable: z.boolean(),
});

export type BuiltLimits = z.output<typeof builtLimitsSchema>;
