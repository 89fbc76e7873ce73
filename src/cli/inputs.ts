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

async function sourceOf({ repo, ref }: InputFlags): Promise<Inputs["workspace"]> {
  if (repo === undefined || /^[a-z]+:\/\/|^[\w.-]+@[\w.-]+:/i.test(repo)) return { repository: repo, ref };
  if (!(await stat(repo).catch(() => undefined))?.isDirectory())
    return { archive: await openFile(repo, "a git URL with its scheme, a folder, or a tar or zip file"), ref };
  return ref === undefined ? { folder: repo } : { repository: pathToFileURL(resolve(repo)).href, ref };
}

/** Read before any database or computer is started, so that a mistyped path costs nothing. */
export async function readInputs(flags: InputFlags): Promise<Inputs> {
  const { attach, repo, ref, setup, requireSession } = flags;
  return {
    requireSession,
    files: attach && (await Promise.all(attach.map((path) => openFile(path)))),
    workspace: (repo ?? ref ?? setup) === undefined ? undefined : { ...(await sourceOf(flags)), setup },
  };
}
