import { openAsBlob } from "node:fs";
import { access, constants, stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { WorkspaceOption } from "../agents/inputs/workspace-option.js";
import { messageOf, systemCodeOf, TurnholdError } from "../core/errors.js";

/** The flags that say what a run brings with it. */
export interface InputFlags {
  attach?: string[];
  repo?: string;
  ref?: string;
  setup?: string;
  cache?: boolean;
  refresh?: string;
  requireSession?: boolean;
}

export interface Inputs {
  requireSession?: boolean | undefined;
  files?: File[] | undefined;
  workspace?: (WorkspaceOption & { archive?: File }) | undefined;
}

export async function openFile(path: string, wanted = "the path of a file on this machine"): Promise<File> {
  const refusal = (problem: string, remedy = `Give ${wanted}.`): TurnholdError =>
    new TurnholdError("invalid_request", `${path} ${problem}. ${remedy}`);
  const unreadable = (error: unknown): never => {
    throw refusal(systemCodeOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${messageOf(error)})`);
  };
  const stats = await stat(path).catch(unreadable);
  if (!stats.isFile()) throw refusal("is not a file");
  await access(path, constants.R_OK).catch(unreadable);
  const blob = await openAsBlob(path).catch(unreadable);
  // Node keeps a Blob's size in 32 bits, and would send only the start.
  if (stats.size >= 2 ** 32 && blob.size !== stats.size)
    throw refusal("has 4 GiB or more", "Split it, or compress it.");
  return new File([blob], basename(path));
}

const isUrl = (repo: string): boolean => /^[a-z]+:\/\/|^[\w.-]+@[\w.-]+:/i.test(repo);
const isFolder = async (path: string): Promise<boolean> =>
  Boolean((await stat(path).catch(() => undefined))?.isDirectory());

/** The URL for a `--repo` of which only the commits are wanted. */
export async function repositoryOf(repo: string): Promise<string> {
  if (isUrl(repo)) return repo;
  if (await isFolder(repo)) return pathToFileURL(resolve(repo)).href;
  const message = `An environment is built from a repository, and ${repo} is none. Give a git URL with its scheme, or a repository's folder.`;
  throw new TurnholdError("invalid_request", message);
}

async function sourceOf({ repo, ref, cache }: InputFlags): Promise<Inputs["workspace"]> {
  if (repo === undefined || isUrl(repo)) return { repository: repo, ref };
  if (!cache && !(await isFolder(repo)))
    return { archive: await openFile(repo, "a git URL with its scheme, a folder, or a tar or zip file"), ref };
  if (!cache && ref === undefined) return { folder: repo };
  const repository = await repositoryOf(repo);
  if (ref !== undefined) return { repository, ref };
  throw new TurnholdError(
    "invalid_request",
    "--cache starts from a commit, so the agent would not see the folder's uncommitted work. To start from its last commit, add --ref HEAD. To send the folder as it is, leave out --cache.",
  );
}

/** Read before any database or computer is started, so that a mistyped path costs nothing. */
export async function readInputs(flags: InputFlags): Promise<Inputs> {
  const { attach, repo, ref, setup, cache, refresh, requireSession } = flags;
  if (cache && repo === undefined) throw new TurnholdError("invalid_request", "--cache needs --repo.");
  if (!cache && refresh !== undefined) throw new TurnholdError("invalid_request", "--refresh needs --cache.");
  return {
    requireSession,
    files: attach && (await Promise.all(attach.map((path) => openFile(path)))),
    workspace: (repo ?? ref ?? setup) === undefined ? undefined : { ...(await sourceOf(flags)), setup, cache, refresh },
  };
}
