import { z } from "zod";
import type { ForkOrigin, SessionCheckpoint } from "../core/history.js";
import { idSchema } from "../core/ids.js";
import { flagField, integerField, isoSchema, pageMetaSchema, pagingFields } from "./fields.js";

const pathField = z.string().describe("Relative to /workspace");
export const changeField = z
  .enum(["added", "modified", "deleted", "ignored"])
  .describe("What happened to the file. One that has become ignored is still there, but its patch removes it");
const pointField = z
  .string()
  .max(64)
  .describe(
    'A run id, a checkpoint id, "base", "start" or "latest". The id of a failed or cancelled run names its draft, and that of an open run its latest savepoint',
  );
const sourceField = z
  .string()
  .optional()
  .describe("The checkpoint that was read. An open run's changes with each savepoint. Absent if there is none yet");

const paging = pagingFields({ maxLimit: 100, defaultLimit: 50 });

/** Also takes, and has no use for, `filesystem_id`. */
const owners = z.object({
  agent_id: idSchema.optional().describe("Only this agent's"),
  user_id: idSchema.optional().describe("Only this user's. Under user isolation, the caller replaces it"),
});

export const namespacesQuerySchema = owners.extend(paging);

const selectorSchema = owners.extend({
  session_id: idSchema.optional().describe("Required, unless namespace is given"),
  namespace: idSchema.optional().describe("AgentOS's name for session_id"),
});

const snapshotSelector = selectorSchema.extend({ at: pointField.default("latest") });

export const entriesQuerySchema = snapshotSelector.extend({ directory: pathField.default(""), ...paging });

export const filesQuerySchema = entriesQuerySchema.extend({
  query: z.string().max(256).optional().describe("A part of the path, in any case"),
  include_ignored: flagField.default(true),
  sort_by: z.enum(["path", "size_bytes", "updated_at"]).default("path"),
  sort_order: z.enum(["asc", "desc"]).default("asc"),
});

export const searchQuerySchema = entriesQuerySchema.extend({
  query: z.string().min(1).max(256).describe("Literal text, in any case"),
  include_ignored: flagField.default(false),
});

export const downloadQuerySchema = snapshotSelector.extend({ path: pathField });

export const contentQuerySchema = downloadQuerySchema.extend({
  offset: integerField(0, Number.MAX_SAFE_INTEGER).default(0).describe("In bytes. Pass an answer's next_offset"),
  limit: integerField(4, 100_000).default(100_000).describe("In bytes"),
  line: integerField(1, Number.MAX_SAFE_INTEGER)
    .optional()
    .describe("In place of offset, asks for the part in which this line begins, with some lines before it"),
});

export const archiveQuerySchema = snapshotSelector.extend({
  directory: pathField.default(""),
  include_ignored: flagField.default(true),
});

export const diffQuerySchema = selectorSchema.extend({
  run_id: z.string().max(64).optional().describe("What this one run, or its draft, has changed. Not with from or to"),
  from: pointField.optional().describe('Default "base"'),
  to: pointField.optional().describe('Default "latest"'),
  path: pathField.default("").describe("Only this file or folder"),
  include_ignored: flagField.default(false),
  include_uploads: flagField.default(false),
});

export const changesQuerySchema = diffQuerySchema.extend({
  ...pagingFields({ maxLimit: 1000, defaultLimit: 50 }),
  count_lines: flagField.default(false).describe("Reads each file of the page, to give its size and its changed lines"),
});

export const outputQuerySchema = z.object({
  path: z.string().default(""),
  expires: z.string().default(""),
  signature: z.string().default(""),
});

export const rangeHeadersSchema = z.object({ range: z.string().optional().describe("One range of bytes") });

const fileFacts = {
  path: z.string(),
  size_bytes: z.int(),
  version: z.string().describe("Changes with the content"),
  updated_at: isoSchema,
};

const fileEntrySchema = z
  .object({
    ...fileFacts,
    type: z.enum(["file", "directory", "symlink"]),
    mode: z.int().describe("The permission bits"),
    target: z.string().optional().describe("Where a symlink points. It is never followed"),
  })
  .meta({ id: "FileEntry" });

export const namespacesSchema = z
  .object({ namespaces: z.array(z.string()).describe("The ids of the sessions that have files"), meta: pageMetaSchema })
  .meta({ id: "FileNamespaces" });

export const fileListSchema = z
  .object({ entries: z.array(fileEntrySchema), checkpoint_id: sourceField, meta: pageMetaSchema })
  .meta({ id: "FileList" });

export const directorySchema = z
  .object({
    directory: z.string(),
    ...fileListSchema.shape,
    usage: z
      .object({ file_count: z.int(), total_bytes: z.int(), bytes_limit: z.int() })
      .describe("What counts against the checkpoint's limits: files, folders, links and the conversation"),
  })
  .meta({ id: "Directory" });

export const fileContentSchema = z
  .object({
    ...fileFacts,
    content: z.string().describe("Read as UTF-8. Empty for a binary file"),
    binary: z.boolean(),
    offset: z.int().optional().describe("The byte at which the content begins, if a line was asked for"),
    first_line: z.int().optional().describe("The number of the content's first line, if a line was asked for"),
    line_count: z.int().optional().describe("Of the whole file. Absent if it is binary or over 8 MiB"),
    truncated: z.boolean(),
    next_offset: z.int().optional(),
    checkpoint_id: sourceField,
  })
  .meta({ id: "FileContent" });

export const searchResultSchema = z
  .object({
    entries: z.array(
      z.object({ path: z.string(), size_bytes: z.int(), snippet: z.string(), line: z.int(), match_count: z.int() }),
    ),
    truncated: z.boolean().describe("The search stopped early, at 1,000 files or after ten seconds"),
    timed_out: z.boolean().describe("It was the time that ran out, so some files were not searched"),
    skipped_ignored: z.boolean().describe("It passed over files that git ignores, which include_ignored would search"),
    checkpoint_id: sourceField,
    meta: pageMetaSchema,
  })
  .meta({ id: "FileSearch" });

export const changeListSchema = z
  .object({
    entries: z.array(
      z.object({
        path: pathField,
        change: changeField,
        size_bytes: z
          .int()
          .optional()
          .describe("With count_lines, its new size, or its old one if it was deleted or became ignored"),
        binary: z
          .boolean()
          .optional()
          .describe("With count_lines, whether it is binary or over 8 MiB, and has no counts"),
        added_lines: z.int().optional().describe("With count_lines, the lines that it gained"),
        deleted_lines: z
          .int()
          .optional()
          .describe("With count_lines, the lines that it lost, which are none if it became ignored"),
      }),
    ),
    checkpoint_id: sourceField,
    from_checkpoint_id: z.string().optional().describe("The checkpoint that it was compared with, if there is one"),
    meta: pageMetaSchema,
  })
  .meta({ id: "FileChanges" });

const checkpointSchema = z
  .object({
    checkpoint_id: z.string(),
    kind: z.enum(["base", "setup", "turn", "upload", "push", "sync", "edit", "exec"]),
    run_id: z.string().optional().describe("The run that committed it. Absent for base and setup"),
    run_index: z.int().optional().describe("That run's place in the session, from 1"),
    parent_id: z.string().optional().describe("The checkpoint that it followed, which may no longer be kept"),
    base_id: z.string().optional().describe("The base that its diff starts from, once a sync has moved that"),
    current: z.boolean().describe("The next turn starts from it"),
    rewound: z.boolean(),
    size_bytes: z.int(),
    entry_count: z.int(),
    created_at: isoSchema,
  })
  .meta({ id: "Checkpoint" });

export const timelineSchema = z
  .object({
    checkpoints: z.array(checkpointSchema).describe("The kept ones, the oldest first"),
    forked_from: z.object({ session_id: z.string(), run_id: z.string().optional() }).optional(),
  })
  .meta({ id: "Timeline" });

export const forkRequestSchema = z.object({
  at: pointField
    .describe('The id of a completed run or of one with a draft, a checkpoint id, "base", "start" or "latest"')
    .default("latest"),
  session_id: idSchema.optional().describe("The new session's. Default: a new UUID"),
  session_name: z.string().max(4096).optional().describe("Default: the parent's"),
});

export const keepRequestSchema = z.object({
  background: flagField.default(false).describe("Answer 202 at once, without waiting for the run"),
});

export const rewindRequestSchema = z.object({
  to: pointField.describe('A completed run\'s id, a checkpoint id, "base", "start" or "latest"'),
  ...keepRequestSchema.shape,
});

/**
 * @example
 * const paths = (await client.files.entries({ session_id: "s1" })).entries.map(({ path }) => path);
 */
export type WireFileEntry = z.infer<typeof fileEntrySchema>;

/**
 * @example
 * const files = await client.files.list({ session_id: "s1" });
 */
export type WireFileList = z.infer<typeof fileListSchema>;

/**
 * @example
 * const { entries } = await client.files.entries({ session_id: "s1", directory: "src" });
 */
export type WireDirectory = z.infer<typeof directorySchema>;

/**
 * @example
 * const { content } = await client.files.content({ session_id: "s1", path: "README.md" });
 */
export type WireFileContent = z.infer<typeof fileContentSchema>;

/**
 * @example
 * const found = await client.files.search({ session_id: "s1", query: "parseDuration" });
 */
export type WireSearchResult = z.infer<typeof searchResultSchema>;

/**
 * @example
 * const changes = await client.files.changes({ session_id: "s1" });
 */
export type WireChangeList = z.infer<typeof changeListSchema>;

/**
 * @example
 * const latest = (await client.sessions.checkpoints("s1")).checkpoints.find(({ current }) => current);
 */
export type WireCheckpoint = z.infer<typeof checkpointSchema>;

/**
 * @example
 * const timeline = await client.sessions.checkpoints("s1");
 */
export type WireTimeline = z.infer<typeof timelineSchema>;

export function wireCheckpoint(checkpoint: SessionCheckpoint): WireCheckpoint {
  const { checkpointId, kind, runId, runIndex, parentId, current, rewound, sizeBytes, entryCount, createdAt } =
    checkpoint;
  return {
    checkpoint_id: checkpointId,
    kind,
    run_id: runId,
    run_index: runIndex,
    parent_id: parentId,
    base_id: checkpoint.baseId,
    current,
    rewound,
    size_bytes: sizeBytes,
    entry_count: entryCount,
    created_at: createdAt.toISOString(),
  };
}

export function wireForkOrigin({ sessionId, runId }: ForkOrigin): WireTimeline["forked_from"] {
  return { session_id: sessionId, run_id: runId };
}
