import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { MAX_POINTER_BYTES } from "../../core/filter-script.js";
import { SYSTEM_PATH } from "../files/system-path.js";

export interface LfsPointer {
  oid: string;
  size: number;
  path: string;
  /** Where the object is kept, if this repository has it. */
  file: string | undefined;
}

const POINTER =
  /^version https:\/\/git-lfs\.github\.com\/spec\/v1\n(?:.*\n)*?oid sha256:([\da-f]{64})\nsize (\d{1,15})\n/;
/** So that their contents fit in memory. */
const BLOBS_AT_ONCE = 10_000;

/** A git in HOME would run while the ref is open. */
const env = { ...process.env, PATH: SYSTEM_PATH };

/** In Latin-1, since names need not be UTF-8. */
function git(args: string[], input = ""): string {
  const options = { env, input: Buffer.from(input, "latin1"), maxBuffer: Number.POSITIVE_INFINITY };
  const { status, stdout, stderr, error } = spawnSync("git", ["-c", "core.fsmonitor=false", ...args], options);
  if (status !== 0) throw error ?? new Error(stderr.toString().trim());
  return stdout.toString("latin1");
}

/** The settings of `git config` with these arguments, or nothing. */
export const gitSetting = (...args: string[]): string =>
  spawnSync("git", ["config", ...args], { env })
    .stdout?.toString()
    .trim() ?? "";

/** The small files, by id, that `revisions` have and the remote `origin` was not seen to. */
function newBlobs(revisions: string[]): [id: string, path: string][] {
  const flags = ["--objects", `--filter=blob:limit=${MAX_POINTER_BYTES}`, "--ignore-missing", "--missing=allow-any"];
  const objects = git(["rev-list", ...flags, "--stdin", "--not", "--remotes=origin"], `${revisions.join("\n")}\n`);
  const typed = git(["cat-file", "--batch-check=%(objecttype) %(objectname) %(rest)"], objects);
  return Array.from(typed.matchAll(/^blob (\w+) (.*)$/gm), ([, id = "", path = ""]) => [id, path]);
}

function pointersAmong(blobs: [id: string, path: string][], store: string): LfsPointer[] {
  const output = git(["cat-file", "--batch=%(objectsize)"], blobs.map(([id]) => `${id}\n`).join(""));
  let at = 0;
  return blobs.flatMap(([, path]) => {
    const start = output.indexOf("\n", at) + 1;
    at = start + Number(output.slice(at, start)) + 1;
    const [, oid, size] = POINTER.exec(output.slice(start, at - 1)) ?? [];
    if (!oid) return [];
    const file = join(store, "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
    return { oid, size: Number(size), path, file: existsSync(file) ? file : undefined };
  });
}

/** The LFS files that pushing these revisions would bring. A file that only looks like a pointer is not among them. */
export function newPointers(revisions: string[]): LfsPointer[] {
  const store = resolve(git(["rev-parse", "--git-common-dir"]).trim(), gitSetting("lfs.storage") || "lfs");
  const blobs = newBlobs(revisions);
  const pointers: LfsPointer[] = [];
  for (let at = 0; at < blobs.length; at += BLOBS_AT_ONCE)
    pointers.push(...pointersAmong(blobs.slice(at, at + BLOBS_AT_ONCE), store));
  if (pointers.length === 0) return [];
  const filters = git(
    ["check-attr", "-z", "--stdin", "filter"],
    pointers.map(({ path }) => `${path}\0`).join(""),
  ).split("\0");
  return pointers.filter(({ file }, at) => file || filters[at * 3 + 2] === "lfs");
}
