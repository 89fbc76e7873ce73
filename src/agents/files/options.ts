import { z } from "zod";
import { execFields } from "../../core/exec.js";
import { idSchema } from "../../core/ids.js";
import { parse } from "../../core/parse.js";
import { DEFAULT_PREVIEW_SECONDS, MAX_PREVIEW_SECONDS } from "../../core/preview.js";
import { refSchema } from "../inputs/workspace-option.js";

export interface FileOptions {
  /** A run id, a checkpoint id, `"base"`, `"start"` or `"latest"`, which is the default. */
  at?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface ByteRange {
  offset?: number | undefined;
  length?: number | undefined;
}

export interface ArchiveOptions extends FileOptions {
  /** False leaves out `.git` and what git would ignore. Default true. */
  includeIgnored?: boolean | undefined;
}

export interface ListOptions extends ArchiveOptions {
  recursive?: boolean | undefined;
}

export interface SearchOptions extends FileOptions {
  directory?: string | undefined;
  /** Also searches `.git` and what git would ignore. */
  includeIgnored?: boolean | undefined;
  /** How many files to find. Default 100, at most 1,000. */
  limit?: number | undefined;
}

export interface DiffOptions {
  /** What this one run changed, or has changed so far. Not with `from` or `to`. */
  runId?: string | undefined;
  /** Each as `at` takes it. By default, from `"base"` to `"latest"`. */
  from?: string | undefined;
  to?: string | undefined;
  /** Only this file or folder. */
  path?: string | undefined;
  includeIgnored?: boolean | undefined;
  includeUploads?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

export interface UploadOptions extends SessionRunOptions {
  /** Fails with `session_not_found` rather than create the session. */
  requireSession?: boolean | undefined;
}

export interface ForkOptions {
  /** A run id, a checkpoint id, `"start"` or `"latest"`, which is the default. */
  at?: string | undefined;
  /** The new session's. Default: a new UUID. */
  sessionId?: string | undefined;
  /** Default: the parent's. */
  name?: string | undefined;
}

export interface SessionRunOptions {
  idempotencyKey?: string | undefined;
  /** Cancels the run, if it has not yet committed. */
  signal?: AbortSignal | undefined;
}

export interface LogOptions {
  /** Goes on with what the service writes, until the signal, or until the computer goes. */
  follow?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

export interface PushOptions extends SessionRunOptions {
  /** The branch to create or move, such as `bot/fix-12`. */
  branch: string;
  /** For the commit of what is uncommitted. Default: one that names the files. */
  message?: string | undefined;
  /** What `gitToken` and `gitIdentity` find in their context. */
  metadata?: Record<string, unknown> | undefined;
}

export interface SyncOptions extends SessionRunOptions {
  /** A branch, a tag or a full commit id. Default: the session's own `ref`, or else the default branch. */
  ref?: string | undefined;
  /** Completes despite conflicts, and leaves their markers for the next turn to resolve. */
  keepConflicts?: boolean | undefined;
  /** What `gitToken` and `gitIdentity` find in their context. */
  metadata?: Record<string, unknown> | undefined;
}

export interface SessionExecOptions extends UploadOptions {
  /** The folder to run in, from /workspace, which is the default. */
  cwd?: string | undefined;
  /** More variables. They are stored with the run, so give no secret. */
  env?: Record<string, string> | undefined;
  /** Kills the command after this long, and commits what it has changed. Default: only the run's own time limit. */
  timeoutSeconds?: number | undefined;
  /** What the agent's functions find in their context. */
  metadata?: Record<string, unknown> | undefined;
  /** Resolves as soon as the run is stored. The agent's `resume` follows it. */
  background?: boolean | undefined;
}

export interface PreviewOptions {
  /** Default 3,600, and at most 7 days. */
  expiresInSeconds?: number | undefined;
  /** An earlier URL of the service. If it still works it is given again, so that its page keeps its cookies and storage. */
  renew?: string | undefined;
}

const signal = z.instanceof(AbortSignal).optional();
const at = z.string().default("latest");
const range = { offset: z.int().min(0).default(0), length: z.int().min(0).optional() };
const archive = { at, signal, includeIgnored: z.boolean().default(true) };
const queued = z.strictObject({ idempotencyKey: z.string().optional(), signal });
const gitRun = queued.extend({ metadata: z.record(z.string(), z.unknown()).optional() });

/** What `git check-ref-format --branch` refuses, and a leading `+` or `refs/`, which git would read in another way. */
const NOT_A_BRANCH =
  /^(?:[-+]|refs\/|HEAD$|@$)|(?:^|\/)(?:[./]|$)|\.lock(?:\/|$)|\.$|\.\.|@\{|[\p{Cc}\p{Cs}\s:~^?*[\\]/u;
const branch = z
  .string()
  .max(255)
  .transform((name) => name.replace(/^refs\/heads\//, ""))
  .refine((name) => !NOT_A_BRANCH.test(name), "must be a branch's name that git accepts, such as bot/fix-12");
const commitMessage = z
  .string()
  .max(65_536)
  .regex(/^[^\0]*$/, "must not hold a NUL")
  .regex(/\S/, "must not be empty");

const execRun = gitRun.extend({
  ...z.object(execFields).omit({ command: true }).partial().shape,
  requireSession: z.boolean().optional(),
});

/** @internal */
const SCHEMAS = {
  session: z.strictObject({ userId: idSchema.optional() }),
  stat: z.strictObject({ at, signal }),
  read: z.strictObject({ at, signal, ...range }),
  readOutput: z.strictObject({ signal, ...range }),
  archive: z.strictObject(archive),
  list: z.strictObject({ ...archive, recursive: z.boolean().default(false) }),
  search: z.strictObject({
    at,
    signal,
    directory: z.string().default(""),
    includeIgnored: z.boolean().default(false),
    limit: z.int().min(1).max(1000).default(100),
  }),
  diff: z
    .strictObject({
      runId: z.string().optional(),
      from: z.string().optional(),
      to: z.string().optional(),
      path: z.string().default(""),
      includeIgnored: z.boolean().default(false),
      includeUploads: z.boolean().default(false),
      signal,
    })
    .refine(({ runId, from, to }) => runId === undefined || (from ?? to) === undefined, "give a run, or from and to"),
  fork: z.strictObject({ at, sessionId: idSchema.optional(), name: z.string().max(4096).optional() }),
  "services.set": queued.extend({ requireSession: z.boolean().optional() }),
  "services.remove": queued,
  "services.log": z.strictObject({ follow: z.boolean().default(false), signal }),
  rewind: queued,
  keep: queued,
  previewUrl: z.strictObject({
    expiresInSeconds: z.int().min(1).max(MAX_PREVIEW_SECONDS).default(DEFAULT_PREVIEW_SECONDS),
    renew: z.string().optional(),
  }),
  push: gitRun.extend({ branch, message: commitMessage.optional() }),
  sync: gitRun.extend({ ref: refSchema.optional(), keepConflicts: z.boolean().optional() }),
  exec: execRun.extend({ background: z.boolean().optional() }),
  execStream: execRun,
  upload: queued.extend({ requireSession: z.boolean().optional() }),
};

/** @internal */
type Parsed<Method extends keyof typeof SCHEMAS> = z.output<(typeof SCHEMAS)[Method]>;

/** @internal */
export function optionsOf<Method extends keyof typeof SCHEMAS>(method: Method, given: unknown = {}): Parsed<Method> {
  return parse(SCHEMAS[method], given, "invalid_request", `The options of ${method}`) as Parsed<Method>;
}

/** @internal */
export const textArgument = (name: string, given: unknown, schema = z.string()): string =>
  parse(schema, given, "invalid_request", name);
