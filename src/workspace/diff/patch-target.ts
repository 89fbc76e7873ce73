import { parsePath } from "../browse/names.js";
import { type Snapshot, sizeOf } from "../browse/snapshot.js";
import { addRules, asIgnoreFile, type IgnoreRules, ignoreTest } from "./ignore-rules.js";

/** What `git apply` needs of a patch in the repository that the session came from. */
export interface PatchTarget {
  /** Before each path: empty, or ending in a slash. Git passes over, in silence, a path that is not from the top. */
  prefix: string;
  hashName: "sha1" | "sha256";
  /** Whether git-lfs filters this file there. `git apply` then expects its pointer as the old content. */
  isInLfs(path: string): Promise<boolean>;
}

const MAX_CONFIG_BYTES = 1 << 20;

async function lfsRules(snapshot: Snapshot, names: string[]): Promise<IgnoreRules | undefined> {
  const files: [path: string[], depth: number][] = [
    [[".git", "info", "outer-attributes"], 0],
    ...names.map((_, depth): [string[], number] => [[...names.slice(0, depth), ".gitattributes"], depth]),
    [[".git", "info", "attributes"], 0],
  ];
  let outer: IgnoreRules | undefined;
  for (const [path, depth] of files) {
    const file = asIgnoreFile(await snapshot.find(path));
    if (file) outer = await addRules(outer, snapshot, file, depth, asLfsPattern);
  }
  return outer;
}

/** A line of attributes as one of an ignore file that names the files of LFS. Empty if it sets no filter. */
function asLfsPattern(line: string): string {
  const [pattern = "", ...attributes] = line.trim().split(/\s+/);
  const filter = attributes.findLast((it) => /^[-!]?filter(=|$)/.test(it));
  return filter && !pattern.startsWith("#") ? `${filter === "filter=lfs" ? "" : "!"}${pattern}` : "";
}

export async function patchTarget(
  { base, from }: { base: Snapshot; from: Snapshot },
  prefix = "",
): Promise<PatchTarget> {
  const file = asIgnoreFile(await base.find([".git", "config"]));
  const config = file && sizeOf(file) <= MAX_CONFIG_BYTES ? await base.recall(file) : "";
  const usesLfs = config.includes('[filter "lfs"]');
  const matches = ignoreTest();
  return {
    prefix: parsePath(prefix)
      .map((name) => `${name}/`)
      .join(""),
    hashName: /^\s*objectformat\s*=\s*sha256/im.test(config) ? "sha256" : "sha1",
    isInLfs: async (path) => usesLfs && matches(await lfsRules(from, path.split("/")), path.split("/"), false),
  };
}
