import { resolve } from "node:path";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import { type Git, gitIn, linesOf, textOf } from "./git.js";
import { type Config, globalFile, readConfig } from "./git-config.js";

/** A partial clone would otherwise fetch what it lacks, from wherever its configuration says. */
const OFFLINE = { GIT_ALLOW_PROTOCOL: "none", GIT_NO_LAZY_FETCH: "1" };

/** Git in a folder of the user's, which may belong to another account. */
export const gitInFolder = (dir: string, signal: AbortSignal | undefined, settings = {}): Git =>
  gitIn(dir, signal, { "safe.directory": "*", ...settings }, OFFLINE);

export interface IndexEntry {
  /** As `git ls-files -v` has it: S for skip-worktree, and lower case for assume-unchanged. */
  tag: string;
  mode: string;
  id: string;
  stage: string;
  path: string;
}

/** A folder of this host in which git can work. It is only ever read. */
export interface WorkTree {
  dir: string;
  git: Git;
  top: string;
  /** The way from `top` to `dir`, in Latin-1: empty, or ending in a slash. */
  prefix: string;
  gitDir: string;
  /** Another than `gitDir` in a linked work tree. */
  commonDir: string;
  objectFormat: string;
  config: Config;
  /** What is in `dir`, by its path from there. */
  index: IndexEntry[];
}

export async function openWorkTree(dir: string, signal: AbortSignal | undefined): Promise<WorkTree> {
  const plain = gitInFolder(dir, signal);
  // One at a time, since a path may have a line break in it.
  const ask = async (flag: string): Promise<string> => textOf(await plain("rev-parse", "--path-format=absolute", flag));
  const askPath = async (flag: string): Promise<string> => resolve(fromLatin1(await ask(flag)));
  const [top, gitDir, commonDir, prefix, objectFormat, config, listed] = await Promise.all([
    askPath("--show-toplevel"),
    askPath("--git-dir"),
    askPath("--git-common-dir"),
    ask("--show-prefix"),
    ask("--show-object-format"),
    readConfig(dir, signal),
    plain("ls-files", "-z", "--stage", "-v"),
  ]);
  const index = linesOf(listed, "\0").map((line) => {
    const cut = line.indexOf("\t");
    const [tag = "", mode = "", id = "", stage = ""] = line.slice(0, cut).split(" ");
    return { tag, mode, id, stage, path: line.slice(cut + 1) };
  });
  const git = gitInFolder(dir, signal, {
    "core.excludesFile": globalFile(config, top, "ignore"),
    "core.attributesFile": globalFile(config, top, "attributes"),
  });
  return { dir, git, top, prefix, gitDir, commonDir, objectFormat, config, index };
}
