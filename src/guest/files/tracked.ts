import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { promisify } from "node:util";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { SYSTEM_PATH } from "./system-path.js";

/** The names that a scan takes of a folder, as bytes. A name without a map of its own is taken whole. */
export type TrackedNames = Map<string, TrackedNames | undefined>;

/** An entry of `ls-files --stage -z`: mode, object, stage and path. */
const INDEX_ENTRY = /(\d+) \w+ \d\t([^\0]+)\0/g;
const SUBMODULE_MODE = "160000";
const MAX_LISTING_BYTES = 500 << 20;

async function listIndex(repository: string): Promise<string> {
  // The repository's config is the agent's. This is its one setting that would have a program run here.
  const args = ["--git-dir=.git", "--work-tree=.", "-c", "core.fsmonitor=", "ls-files", "--stage", "-z"];
  const options = { cwd: repository, env: { PATH: SYSTEM_PATH }, maxBuffer: MAX_LISTING_BYTES };
  try {
    return (await promisify(execFile)("git", args, { ...options, encoding: "latin1" })).stdout;
  } catch (error) {
    const message = `Git could not list the files that it tracks in ${repository}: ${messageOf(error)}`;
    throw new TurnholdError("internal_error", message, { cause: error });
  }
}

/** `.git` and what its index names, and the same of every submodule that is checked out. */
export async function trackedNames(repository: string): Promise<TrackedNames> {
  const top: TrackedNames = new Map([[".git", undefined]]);
  for (const [, mode, path = ""] of (await listIndex(repository)).matchAll(INDEX_ENTRY)) {
    const parents = path.split("/");
    const name = parents.pop() as string;
    let folder = top;
    for (const parent of parents) {
      const names: TrackedNames = folder.get(parent) ?? new Map();
      folder.set(parent, names);
      folder = names;
    }
    folder.set(name, mode === SUBMODULE_MODE ? await submoduleNames(repository, path) : undefined);
  }
  return top;
}

/** Not by `--recurse-submodules`, which leaves out each one's `.git`, and those that the config has not made active. */
async function submoduleNames(repository: string, path: string): Promise<TrackedNames | undefined> {
  const folder = `${realpathSync(repository)}/${Buffer.from(path, "latin1")}`;
  return existsSync(`${folder}/.git`) && realpathSync(folder) === folder ? trackedNames(folder) : undefined;
}
