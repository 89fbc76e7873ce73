import { resolve } from "node:path";
import { z } from "zod";
import type { Limits } from "../../checkpoint/format/object.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { readRepositoryUrl } from "../../core/repository-url.js";
import type { RunContext } from "../../core/run.js";
import { isSameWorkspace, otherWorkspace, type WorkspaceSource } from "../../core/workspace.js";
import type { Sql } from "../../db/sql.js";
import { discardUploads, storeUpload } from "../../queue/uploads.js";
import { findSession } from "../../sessions/records.js";
import { tooLarge } from "../../workspace/sources/entries.js";
import { packFolder, patchPrefixOf } from "../../workspace/sources/folder.js";
import { bytesOf, type Content, contentSchema } from "./bytes.js";

/**
 * What a new session's workspace starts from. Give at most one of `repository`, `folder` and `archive`.
 *
 * @example
 * const workspace: WorkspaceOption = { repository: "https://example.com/app.git", ref: "main", depth: 1 };
 */
export interface WorkspaceOption {
  /** A git URL. It is fetched on the host. */
  repository?: string | undefined;
  /** A branch, a tag or a full commit id. Default: the repository's HEAD. */
  ref?: string | undefined;
  /** How many commits of history to fetch; 0 for all. Default: 50, or as many as reach the latest tag. */
  depth?: number | undefined;
  /** A folder of this host. Of a git work tree, what git ignores is left out. */
  folder?: string | undefined;
  /** A tar, tar.gz or zip file. */
  archive?: Exclude<Content, string> | undefined;
  /** How many leading folders to drop from the archive's paths. */
  stripComponents?: number | undefined;
  /**
   * The folder of a repository that `folder` or `archive` holds. Patches put it before their paths, as `git apply`
   * needs. Default: where `folder` lies in its repository. `""` gives paths from the workspace.
   */
  patchPrefix?: string | undefined;
  /** A shell command that runs once in the computer, before the first turn. */
  setup?: string | undefined;
  /** Starts from a prepared environment of the repository, which the first such session builds. */
  cache?: boolean | undefined;
  /** With `cache`: runs when the environment was at another commit. Default: `setup` again. */
  refresh?: string | undefined;
}

/** Says whether a run may update this ref of a repository. `ref` is whole, such as `refs/heads/main`. */
export type PushRule = (url: string, ref: string, context: RunContext) => boolean | Promise<boolean>;

/** Says whether a run may start its session from this repository. */
export type RepositoryRule = (url: string, context: RunContext) => boolean | Promise<boolean>;

/** @internal What an agent with a sandbox lets into a workspace. */
export interface WorkspaceRules {
  limits: Limits;
  allowRepository?: RepositoryRule | undefined;
  allowPush?: PushRule | undefined;
}

const repositorySchema = z.string().transform((text, context) => {
  const { url, problem } = readRepositoryUrl(text);
  if (problem) context.addIssue(problem);
  return url ?? z.NEVER;
});

const commandSchema = z
  .string()
  .max(65_536)
  .regex(/^[^\0]*$/, "must not hold a NUL")
  .regex(/\S/, "must not be empty");

/** @internal */
export const refSchema = z
  .string()
  .regex(/^(?![-+]|.*\.\.)[^\p{Cc}\p{Cs}\s:~^?*[\\]{1,255}$/u, "must be a branch, a tag or a commit id");

/** @internal */
export const workspaceOptionSchema = z
  .strictObject({
    repository: repositorySchema.optional(),
    ref: refSchema.optional(),
    depth: z.int32().min(0).optional(),
    folder: z.string().min(1).optional(),
    archive: contentSchema
      .refine((content) => typeof content !== "string", "must be the archive's bytes, not its path")
      .optional(),
    stripComponents: z.int().min(0).max(100).optional(),
    patchPrefix: z
      .string()
      .max(2048)
      .refine(
        (path) => !/^\/|\0|(^|\/)(\.\.|\.git)(\/|$)/i.test(path),
        "must be a folder within a repository, such as packages/web",
      )
      .optional(),
    setup: commandSchema.optional(),
    cache: z.boolean().optional(),
    refresh: commandSchema.optional(),
  })
  .refine(
    (it) => [it.repository, it.folder, it.archive].filter(Boolean).length <= 1,
    "give only one of repository, folder and archive",
  )
  .refine(
    (it) => it.repository ?? it.folder ?? it.archive ?? it.setup,
    "give a repository, a folder, an archive or a setup command",
  )
  .refine((it) => it.repository || (it.ref ?? it.depth) === undefined, "ref and depth need a repository")
  .refine((it) => it.repository || !it.cache, "cache needs a repository")
  .refine((it) => it.cache || it.refresh === undefined, "refresh needs cache")
  .refine((it) => it.archive || it.stripComponents === undefined, "stripComponents needs an archive")
  .refine((it) => it.archive || it.folder || it.patchPrefix === undefined, "patchPrefix needs a folder or an archive");

/** A caller of the library is the operator. One who comes over HTTP may name only what the operator's rule allows. */
async function checkRepository(
  url: string,
  { allowRepository }: WorkspaceRules,
  context: RunContext,
  remote: boolean,
): Promise<void> {
  const refusal = (why: string, cause?: unknown): TurnholdError =>
    new TurnholdError("permission_denied", `This agent may not start from ${url}: ${why}`, { cause });
  if (remote && !allowRepository)
    throw refusal("it has no workspaces.allowRepository rule, so callers can name no repository.");
  if (remote && !/^https?:/.test(url)) throw refusal("only https and http URLs can be named over HTTP.");
  const allowed = await (async () => allowRepository?.(url, context))().catch((error: unknown) => {
    throw refusal(`its workspaces.allowRepository rule failed${remote ? "" : ` (${messageOf(error)})`}.`, error);
  });
  if (allowRepository && allowed !== true) throw refusal("its workspaces.allowRepository rule does not allow it.");
}

/** @internal Checks a run's `workspace`, and stores the bytes that a worker on another host will need. */
export async function storeWorkspace(
  sql: Sql,
  given: z.output<typeof workspaceOptionSchema>,
  rules: WorkspaceRules,
  { context, remote, child }: { context: RunContext; remote: boolean; child: boolean },
): Promise<WorkspaceSource> {
  const { repository: url, ref, depth, folder, archive, stripComponents, patchPrefix, setup, cache, refresh } = given;
  const { limits } = rules;
  // A child's parent has been admitted, and must not fail half-way over its user's other uploads.
  const sender = { userId: child ? undefined : context.userId, maxBytes: limits.maxBytes };
  const session = await findSession(sql, context.sessionId);
  // Another's session is refused by the submission, which tells nothing of it.
  const begun =
    session?.checkpointId !== undefined && session.userId === context.userId && session.componentId === context.agentId;
  const source: WorkspaceSource = { origin: { type: "empty" }, setup, patchPrefix, ...(cache && { cache, refresh }) };
  if (url) {
    await checkRepository(url, rules, context, remote);
    source.origin = { type: "repository", url, ref, depth };
  } else if (folder) {
    source.origin = { type: "folder", path: resolve(folder) };
    if (!begun) {
      source.patchPrefix ??= await patchPrefixOf(resolve(folder), context.signal);
      source.uploadId = (await storeUpload(sql, packFolder(resolve(folder), limits, context.signal), sender)).uploadId;
    }
  } else if (archive) {
    const excess = (): Error => tooLarge("The archive", `maxBytes is ${limits.maxBytes}`);
    const bytes = bytesOf(archive, limits.maxBytes, excess, context.signal);
    const { uploadId, sha256 } = await storeUpload(sql, bytes, sender);
    Object.assign(source, { origin: { type: "archive", sha256, stripComponents }, uploadId });
    if (begun) await discardUploads(sql, [uploadId]);
  }
  if (begun && !isSameWorkspace(source, session.workspace)) throw otherWorkspace(context.sessionId);
  return source;
}
