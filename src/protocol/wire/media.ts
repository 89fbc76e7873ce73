import { z } from "zod";
import { jsonField } from "./fields.js";

/** An image or a file as AgentOS's Python client sends it. Loose, so that a reference can be refused with the reason. */
const mediaSchema = z
  .looseObject({
    content: z.string().nullish().describe("Base64, but the text itself for a file whose mime_type is text/*"),
    filename: z.string().nullish(),
    name: z.string().nullish(),
    mime_type: z.string().nullish(),
    format: z.string().nullish(),
    id: z.string().nullish(),
  })
  .meta({ id: "Media" });

export type WireMedia = z.infer<typeof mediaSchema>;

export const mediaListField = jsonField(z.array(mediaSchema, "must be a JSON array of media objects"));

export const workspaceField = jsonField(
  z
    .strictObject({
      repository: z.string().optional().describe("An https URL that the operator's rule allows"),
      ref: z.string().optional(),
      depth: z.int().optional().describe("Commits of history. Default 50; 0 for all"),
      strip_components: z.int().optional().describe("Leading folders to drop from workspace_archive's paths"),
      patch_prefix: z
        .string()
        .optional()
        .describe("The folder of a repository that workspace_archive holds. Patches put it before their paths"),
      setup: z.string().optional().describe("A shell command that runs once, before the first turn"),
    })
    .meta({ id: "Workspace" }),
);
