import { MAX_POINTER_BYTES } from "../../core/filter-script.js";
import type { LfsObject } from "../../gateway/git/lfs-client.js";
import { type Git, linesOf, lookUp, readObjects } from "./git.js";
import { type Config, settingOf } from "./git-config.js";

/** A checked-out file that holds a pointer. */
export interface LfsFile {
  /** Latin-1. */
  path: string;
  /** Undefined for a pointer with extensions, or in another spelling. Git would see the content as a change to it. */
  object: LfsObject | undefined;
}

const POINTER = /^version https:\/\/git-lfs\.github\.com\/spec\/v1\noid sha256:([0-9a-f]{64})\nsize ([1-9]\d{0,14})\n$/;

/** The files that a setting's patterns name. They are separated by commas, and read as an ignore file's. */
async function namedBy(git: Git, patterns: string | undefined): Promise<Set<string> | undefined> {
  const flags = (patterns ?? "").split(",").flatMap((it) => (it.trim() ? `--exclude=${it.trim()}` : []));
  if (flags.length === 0) return undefined;
  return new Set(linesOf(await git("ls-files", "-z", "--cached", "--ignored", ...flags), "\0"));
}

/** The files that git-lfs would fill in a clone. `config` is the repository's `.lfsconfig`. */
export async function listLfsFiles(git: Git, config: Config): Promise<LfsFile[]> {
  const included = await namedBy(git, settingOf(config, "lfs.fetchinclude"));
  const excluded = await namedBy(git, settingOf(config, "lfs.fetchexclude"));
  const files = linesOf(await git("ls-files", "-z", "--stage", "--", ":(attr:filter=lfs)"), "\0").flatMap((line) => {
    const [, id, path = ""] = /^100\d+ (\w+) 0\t(.+)$/s.exec(line) ?? [];
    return id && included?.has(path) !== false && !excluded?.has(path) ? { id, path } : [];
  });
  const blobs = await lookUp(git, [...new Set(files.map(({ id }) => id))]);
  const small = blobs.flatMap((blob) => (blob && blob.size < MAX_POINTER_BYTES ? blob.id : []));
  const bodies = new Map((await readObjects(git, small)).map(({ id, body }) => [id, body]));
  return files.flatMap(({ id, path }) => {
    const body = bodies.get(id) ?? "";
    const [, oid, size] = POINTER.exec(body) ?? [];
    if (oid) return { path, object: { oid, size: Number(size) } };
    return /^version https:\/\/.*^oid sha256:/ms.test(body) ? { path, object: undefined } : [];
  });
}
