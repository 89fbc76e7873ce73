import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { flagField, integerField, objectField } from "./fields.js";
import { runFormSchema } from "./run-requests.js";

/** With a form, the options that a file does not have of its own. */
export const uploadsQuerySchema = z.object({
  session_id: idSchema,
  user_id: runFormSchema.shape.user_id,
  path: z
    .string()
    .optional()
    .describe(
      "The file's path under /workspace, or with extract or a form the folder to write into: . for the workspace itself",
    ),
  extract: flagField.default(false).describe("Unpacks a tar, tar.gz or zip file"),
  strip_components: integerField(0, 100).optional(),
  if_version: z
    .string()
    .optional()
    .describe(
      'The version that path must be at, "absent" or "any"; if not, the run fails with file_conflict. By default it fails if a turn changed the file while the upload waited',
    ),
  executable: flagField.optional().describe("Default: as the file that it replaces"),
  require_session: runFormSchema.shape.require_session,
  version: runFormSchema.shape.version,
  factory_input: objectField.optional().describe("For a factory, as JSON text"),
  background: flagField.default(false),
});

/** One entry of a form's manifest. */
export const manifestEntrySchema = z.strictObject({
  path: z.string().describe("The file's path under /workspace, or with extract the folder to unpack into"),
  extract: z.boolean().optional().describe("Unpacks a tar, tar.gz or zip file"),
  strip_components: z.int().optional().describe("How many leading folders to drop from an archive's paths"),
  if_version: z.string().optional().describe('The version that path must be at, "absent" or "any"'),
  executable: z.boolean().optional().describe("Whether it may be run; by default, as the file that it replaces"),
});

export type ManifestEntry = z.infer<typeof manifestEntrySchema>;

export const uploadFormSchema = z
  .object({
    manifest: z
      .array(manifestEntrySchema)
      .optional()
      .describe(
        "JSON text, sent first, with an entry for each file in their order; without it, files keep their names",
      ),
    files: z.array(z.file().meta({ type: "string", format: "binary" })).describe("Up to 10,000 files"),
  })
  .meta({ id: "UploadForm" });
