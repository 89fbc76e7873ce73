import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Limits } from "../../checkpoint/format/object.js";
import { type Git, linesOf } from "./git.js";
import { DEFAULT_DEPTH, depthOf, describingTags, MAX_DEPTH, type Span, spanOf, spareBytes } from "./history.js";
import { addObjects, bytesIn, initRepository, readOptional, writeIn } from "./new-repository.js";

/** A shallow fetch that has been made, and can be made again. */
export interface Fetched {
  dir: string;
  /** Git in any folder, with the token. */
  gitIn(dir: string): Git;
  url: string;
  objectFormat: string;
  refspecs: string[];
  /** The kinds of tag that the server has: annotated ones, and any. */
  hasTags: [boolean, boolean];
}

/** A search for a tag that may not be there must cost little beside the fetch itself. */
const MAX_PROBE_BYTES = 32 << 20;

const FETCH = ["fetch", "--progress", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow"];

export const fetchArguments = (from: string, refspecs: string[], ...flags: string[]): string[] => [
  ...FETCH,
  ...flags,
  "--",
  from,
  ...refspecs,
];

async function commitsOf(git: Git, names: string[]): Promise<string[]> {
  return [...new Set(linesOf(await git.fed(names.join("\n"), "rev-list", "--no-walk", "--stdin")))];
}

/** The span from the tips to the tags that describe HEAD, if the repository has all of it. */
async function wholeSpan(
  git: Git,
  dir: string,
  tips: string[],
  tags: (string | undefined)[],
): Promise<Span | undefined> {
  const shallow = (await readOptional(join(dir, ".git/shallow"))).split("\n");
  const span = await spanOf(git, await commitsOf(git, [...tips, ...tags.flatMap((tag) => tag ?? [])]));
  return span && !shallow.some((id) => span.commits.has(id)) ? span : undefined;
}

/** Fetches commits without their files into a repository of its own, to learn how deep a real fetch has to go. */
async function neededDepth({ dir, gitIn, url, objectFormat, refspecs }: Fetched, tips: string[]): Promise<number> {
  const probeDir = join(dir, "probe");
  try {
    await mkdir(probeDir);
    const probe = gitIn(probeDir);
    await initRepository(probe, probeDir, objectFormat);
    // With what has been fetched already, a server that cannot leave files out sends only the older ones.
    await writeIn(probeDir, ".git/objects/info/alternates", "../../../.git/objects\n");
    await writeIn(probeDir, ".git/shallow", await readOptional(join(dir, ".git/shallow")));
    await writeIn(probeDir, ".git/HEAD", `${tips[0]}\n`);
    await probe("config", "remote.origin.url", url);
    const args = fetchArguments("origin", refspecs, "--filter=tree:0", `--depth=${MAX_DEPTH}`);
    await addObjects(probe, probeDir, MAX_PROBE_BYTES, args);
    // Git would otherwise fetch any object that it misses, with nothing to bound that.
    await probe("config", "--remove-section", "remote.origin");
    const tags = await describingTags(probe);
    const span =
      (await wholeSpan(probe, probeDir, tips, tags)) ?? (await wholeSpan(probe, probeDir, tips.slice(0, 1), tags));
    return span ? depthOf(span, tips) : 0;
  } finally {
    await rm(probeDir, { recursive: true, force: true });
  }
}

/** Gives the way to undo a fetch, which may be killed at any point. It adds objects, and changes only other files. */
async function rememberState(gitDir: string): Promise<() => Promise<void>> {
  const names = new Set(await readdir(gitDir, { recursive: true }));
  const texts = new Map<string, string>();
  for (const name of names) if (!name.startsWith("objects")) texts.set(name, await readOptional(join(gitDir, name)));
  return async () => {
    for (const name of await readdir(gitDir, { recursive: true }))
      if (!names.has(name)) await rm(join(gitDir, name), { recursive: true, force: true });
    for (const [name, text] of texts) if (text) await writeIn(gitDir, name, text);
  };
}

/**
 * Lengthens a shallow history until `git describe` is exact and the fetched branches meet. That is given up, and the
 * history left as it was, where it would take too much room or the server refuses.
 */
export async function deepen(fetched: Fetched, limits: Limits, signal: AbortSignal | undefined): Promise<void> {
  const { dir, url, refspecs, hasTags } = fetched;
  if (!(await readOptional(join(dir, ".git/shallow")))) return;
  const git = fetched.gitIn(dir);
  const tips = linesOf(await git("rev-list", "--no-walk=unsorted", "HEAD", "--remotes"));
  const tags = await describingTags(git);
  if (hasTags.every((has, kind) => !has || tags[kind]) && (await wholeSpan(git, dir, tips, tags))) return;
  const undo = await rememberState(join(dir, ".git"));
  try {
    const depth = await neededDepth(fetched, tips);
    const room = Math.min(limits.maxBytes, (await bytesIn(join(dir, ".git/objects"))) + spareBytes(limits));
    if (depth > DEFAULT_DEPTH) await addObjects(git, dir, room, fetchArguments(url, refspecs, `--depth=${depth}`));
  } catch {
    signal?.throwIfAborted();
    await undo();
  }
}
