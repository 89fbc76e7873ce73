import { openAsBlob, statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { WorkspaceOption } from "../components/workspace-option.js";
import { TurnholdError } from "../protocol/errors.js";

/** The flags that say what a run brings with it. */
export interface InputFlags {
  attach?: string[];
  repo?: string;
  ref?: string;
  setup?: string;
}

export interface Inputs {
  files?: File[] | undefined;
  workspace?: (WorkspaceOption & { archive?: File }) | undefined;
}

export async function openFile(path: string): Promise<File> {
  const stats = statSync(path, { throwIfNoEntry: false });
  const problem = stats ? (stats.isFile() ? "cannot be read" : "is not a file") : "does not exist";
  const blob = stats?.isFile() ? await openAsBlob(path).catch(() => undefined) : undefined;
  if (!blob) throw new TurnholdError("invalid_request", `${path} ${problem}. Give the path of a file on this machine.`);
  return new File([blob], basename(path));
}

async function sourceOf({ repo, ref }: InputFlags): Promise<Inputs["workspace"]> {
  if (repo === undefined || /^[a-z]+:\/\/|^[\w.-]+@[\w.-]+:/i.test(repo)) return { repository: repo, ref };
  if (!statSync(repo, { throwIfNoEntry: false })?.isDirectory()) return { archive: await openFile(repo), ref };
  return ref === undefined ? { folder: repo } : { repository: pathToFileURL(resolve(repo)).href, ref };
}

/** Read before any database or computer is started, so that a mistyped path costs nothing. */
export async function readInputs(flags: InputFlags): Promise<Inputs> {
  const { attach, repo, ref, setup } = flags;
  return {
    files: attach && (await Promise.all(attach.map(openFile))),
    workspace: (repo ?? ref ?? setup) === undefined ? undefined : { ...(await sourceOf(flags)), setup },
  };
}
