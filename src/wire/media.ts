import { z } from "zod";
import { jsonField } from "./fields.js";

/** An image or a file as AgentOS's Python client sends it. Loose, so that a reference can be refused with the reason. */
const mediaSchema = z
  .looseObject({
    content: z.string().nullish().describe("The bytes in base64 or, for a file, the text itself"),
    encoding: z
      .enum(["base64", "text"])
      .nullish()
      .describe("How content is written, which is otherwise told from content, size, mime_type and filename"),
    size: z.number().nullish().describe("The file's length in bytes, which also tells how content is written"),
    filename: z.string().nullish().describe("The name that the agent sees"),
    name: z.string().nullish().describe("In place of filename"),
    mime_type: z.string().nullish().describe("The media type, such as text/csv"),
    format: z.string().nullish().describe("Has no effect"),
    id: z.string().nullish().describe("Has no effect"),
  })
  .meta({ id: "Media" });

export type WireMedia = z.infer<typeof mediaSchema>;

export const mediaListField = jsonField(z.array(mediaSchema, "must be a JSON array of media objects"));

const workspaceSchema = z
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
    cache: z
      .boolean()
      .optional()
      .describe("Starts from a prepared environment of the repository, which the first such session builds"),
    refresh: z
      .string()
      .optional()
      .describe("With cache: runs when the environment was at another commit. Default: setup again"),
  })
  .meta({ id: "Workspace" });

/** For a request that can bring no archive. */
export const workspaceWithoutArchiveSchema = workspaceSchema.omit({ strip_components: true, patch_prefix: true });

export const workspaceField = jsonField(workspaceSchema);
