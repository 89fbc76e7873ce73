import { buffer } from "node:stream/consumers";
import { attempted, lookUp } from "./git.js";
import { walk } from "./walk.js";
import type { WorkTree } from "./work-tree.js";

/** Where git keeps a merge, a rebase, a cherry-pick, a revert or a bisection that is under way. */
const STATE_PATHS = [
  ...["MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"],
  ...["rebase-merge", "rebase-apply", "sequencer", "BISECT_LOG", "BISECT_START", "BISECT_TERMS", "BISECT_NAMES"],
];
/** These outlast the operation that wrote them. */
const LEFTOVER_PATHS = ["ORIG_HEAD", "REBASE_HEAD"];
const PATCH_FILE = /\/(patch|\d+)$/;

export const OBJECT_ID = /\b[0-9a-f]{7,64}\b/g;

export interface OperationState {
  /** By path in the git folder, in Latin-1. */
  files: Map<string, string>;
  /** The full id of each commit that they name. */
  commits: Map<string, string>;
}

/** Git tells where a detached HEAD came from by the last checkout in its log. The rest of the log may hold URLs. */
async function lastCheckout({ git }: WorkTree): Promise<string | undefined> {
  const format = "--format=%H %H Agent <agent@turnhold.invalid> %ct +0000%x09%gs";
  const line = await attempted(git("log", "-g", "-1", "--no-show-signature", "--grep-reflog=^checkout: ", format));
  return line && `${line}\n`;
}

export async function readOperationState(from: WorkTree, isDetached: boolean): Promise<OperationState> {
  const files = new Map<string, string>();
  async function read(paths: string[]): Promise<void> {
    for (const path of paths) {
      for await (const entry of walk(from.gitDir, path)) {
        // A patch has the changes to other folders too.
        if (entry.type !== "file" || (from.prefix && PATCH_FILE.test(entry.path))) continue;
        const text = (await buffer(entry.content as AsyncIterable<Buffer>)).toString("latin1");
        // The message of a merge names the URL that was pulled from.
        files.set(entry.path, PATCH_FILE.test(entry.path) ? text : text.replace(/(:\/\/)[^\s/]*@/g, "$1"));
      }
    }
  }
  await read(STATE_PATHS);
  if (files.size > 0) await read(LEFTOVER_PATHS);
  const checkout = isDetached && (await lastCheckout(from));
  if (checkout) files.set("logs/HEAD", checkout);

  // The log's entry ends in "moving from <commit> to <commit>", and the first of those is of no use.
  const texts = [...files].filter(([path]) => !PATCH_FILE.test(path) && path !== "logs/HEAD").map(([, text]) => text);
  const words = [...new Set([...texts, checkout ? checkout.split(" ")[0] : ""].join(" ").match(OBJECT_ID))];
  const found = await lookUp(from.git, words);
  return {
    files,
    commits: new Map(words.flatMap((word, at) => (found[at]?.type === "commit" ? [[word, found[at].id]] : []))),
  };
}
