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

/** These hold only ids, the names of refs and counts. */
const WORDLESS_FILE =
  /(_HEAD|_MODE|_AUTOSTASH|_START|_TERMS|\/(head|head-name|orig-head|onto|autostash|stopped-sha|interactive|rebasing|applying|msgnum|end|next|last))$/;
const LIST_FILE = /(todo|\/done|BISECT_LOG)$/;
/** A line of such a list, without the subject that follows its commit. */
const STEP = /^((label|reset|merge -[cC] \w+) \S+|(git bisect )?\w+( -[cC])? [0-9a-f]{7,64}\b)/gm;
/** Of the commit at which the operation has stopped. */
const MESSAGE_FILE = /(MERGE_MSG|\/message|\/author-script)$/;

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

/** What a subfolder may know of a file. Patches, subjects and lists of conflicts tell of the other folders too. */
function narrowed({ index }: WorkTree, path: string, text: string): string | undefined {
  if (WORDLESS_FILE.test(path)) return text;
  if (LIST_FILE.test(path)) return (text.match(STEP) ?? []).map((step) => `${step}\n`).join("");
  // Without a conflict in the folder, the commit may have nothing to do with it.
  if (!MESSAGE_FILE.test(path) || index.every(({ stage }) => stage === "0")) return undefined;
  // A merge's message may list the subjects of all that it brings.
  return path === "MERGE_MSG" ? `${text.split("\n", 1)[0]}\n` : text.replace(/^#.*\n?/gm, "");
}

export async function readOperationState(from: WorkTree, isDetached: boolean): Promise<OperationState> {
  const files = new Map<string, string>();
  async function read(paths: string[]): Promise<void> {
    for (const path of paths) {
      for await (const entry of walk(from.gitDir, path)) {
        if (entry.type !== "file") continue;
        const whole = (await buffer(entry.content as AsyncIterable<Buffer>)).toString("latin1");
        const text = from.prefix ? narrowed(from, entry.path, whole) : whole;
        if (text === undefined) continue;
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
