import type { StagedCheckpoint } from "../../checkpoint/checkpoint.js";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import { TimeSlicer } from "../../workspace/browse/pace.js";
import { gather, sizeOf } from "../../workspace/browse/snapshot.js";
import { snapshotAt } from "../../workspace/browse/snapshots.js";
import { captureBase } from "../base.js";
import type { ComputerGit } from "./computer-git.js";
import { switchTo } from "./switch.js";

/** In the repository, so that it follows forks and rewinds. */
const BASE_REF = "refs/turnhold/base";
const MAX_REFS_BYTES = 16 * 2 ** 20;

/** In the workspace, so that a move copies nothing. */
const ASIDE = ".turnhold-aside";
/** Each reads paths, and moves those that exist. */
const moveAll = (from: string, to: string): string =>
  `xargs -0 sh -ec 'for path; do if [ -e "${from}/$path" ] || [ -L "${from}/$path" ]; then
     mkdir -p "$(dirname "${to}/$path")"; rm -rf "${to}/$path"; mv "${from}/$path" "${to}/$path"; fi; done' sh`;

/** The commit that the base checkpoint holds, by its own `.git`. */
async function storedBase({ turn: { attempt, agent } }: ComputerGit): Promise<string | undefined> {
  const pace = new TimeSlicer(attempt.signal);
  const { snapshot } = await snapshotAt(agent.checkpoints, attempt.claim.sessionId, "base", pace);
  const read = async (path: string): Promise<string | undefined> => {
    const entry = await snapshot.find([".git", ...path.split("/")]);
    if (entry?.type !== "file" || sizeOf(entry) > MAX_REFS_BYTES) return undefined;
    return (await gather(snapshot.content(entry))).toString("latin1").trim();
  };
  const head = await read("HEAD");
  if (!head?.startsWith("ref: ")) return head;
  const ref = head.slice("ref: ".length);
  const packed = async (): Promise<string | undefined> =>
    (await read("packed-refs"))
      ?.split("\n")
      .find((line) => line.endsWith(` ${ref}`))
      ?.split(" ")[0];
  return (await read(ref)) ?? packed();
}

/** The commit of the session's base. Undefined if it began with none, or the repository no longer has it. */
export async function currentBase(git: ComputerGit): Promise<string | undefined> {
  const known = await git.commitOf(BASE_REF);
  const stored = known ?? (await storedBase(git));
  return known ?? (stored && /^[0-9a-f]{40,64}$/.test(stored) ? git.commitOf(stored) : undefined);
}

/** The topmost paths that `base` has and HEAD lacks. An ignored file may lie there now, which git would overwrite. */
async function pathsOnlyIn(git: ComputerGit, base: string): Promise<string> {
  const listed = (kind: string): Promise<string[]> =>
    git.list(["diff-tree", "-r", "-t", "-z", "--name-only", "--no-renames", `--diff-filter=${kind}`, "HEAD", base]);
  // A file that has become a folder, or the reverse, is in both lists, and is tracked.
  const [added, tracked] = [new Set(await listed("A")), new Set(await listed("D"))];
  const topmost = [...added].filter(
    (path) => !tracked.has(path) && !added.has(path.slice(0, Math.max(0, path.lastIndexOf("/")))),
  );
  const folders = [...added].filter((path) => tracked.has(path)).map((path) => `:(literal)${fromLatin1(path)}`);
  const within =
    folders.length > 0 ? await git.list(["ls-files", "-z", "--others", "--directory", "--", ...folders]) : [];
  return [...topmost, ...within.map((path) => path.replace(/\/$/, ""))].map((path) => `${path}\0`).join("");
}

/** Checks `base` out and captures it. All must be committed. `arrive` comes before the capture, and `leave` goes back. */
export async function captureCommit(
  git: ComputerGit,
  base: string,
  { arrive, leave }: Record<"arrive" | "leave", () => Promise<unknown>>,
): Promise<StagedCheckpoint> {
  const inTheWay = await pathsOnlyIn(git, base);
  await git.run(["update-ref", BASE_REF, base]);
  if (inTheWay) await git.sh(moveAll(".", ASIDE), [], inTheWay);
  await switchTo(git, base, ["--detach"]);
  await arrive();
  const staged = await captureBase(git.turn);
  await leave();
  if (inTheWay) await git.sh(`${moveAll(ASIDE, ".")}; rm -rf ${ASIDE}`, [], inTheWay);
  return staged;
}
