import { lstat, mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { finished } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { systemCodeOf } from "../../core/errors.js";
import { tooLarge } from "./entries.js";
import type { Git } from "./git.js";

const MEASURE_EVERY_MS = 100;

/** A repository for a computer, whatever this host's file system is like. */
export async function initRepository(git: Git, dir: string, objectFormat: string): Promise<void> {
  await rm(join(dir, ".git"), { recursive: true, force: true });
  await git("init", "--quiet", "--template=", `--object-format=${objectFormat}`);
  const isSha1 = objectFormat === "sha1";
  const core = `[core]\n\trepositoryformatversion = ${isSha1 ? 0 : 1}\n\tbare = false\n\tlogallrefupdates = true\n`;
  await writeIn(dir, ".git/config", isSha1 ? core : `${core}[extensions]\n\tobjectformat = ${objectFormat}\n`);
}

/** `path` is Latin-1. */
export const placeIn = (dir: string, path: string): Buffer =>
  Buffer.concat([Buffer.from(`${dir}/`), Buffer.from(path, "latin1")]);

/** The path and the text are Latin-1. */
export async function writeIn(dir: string, path: string, content: string | Buffer, mode?: number): Promise<void> {
  await mkdir(placeIn(dir, dirname(path)), { recursive: true });
  await writeFile(placeIn(dir, path), content, { encoding: "latin1", mode });
}

/** A file that git does without if it is not there, in Latin-1. */
export function readOptional(path: string | Buffer): Promise<string> {
  return readFile(path, "latin1").catch((error: unknown) => {
    if (!["ENOENT", "ENOTDIR", "EISDIR", "EACCES"].includes(systemCodeOf(error) ?? "")) throw error;
    return "";
  });
}

/** Git renames and removes its files as it goes, so one that has gone counts for nothing. */
export async function bytesIn(dir: string): Promise<number> {
  let bytes = 0;
  for (const name of await readdir(dir).catch(() => [])) {
    const stats = await lstat(join(dir, name)).catch(() => undefined);
    bytes += stats?.isDirectory() ? await bytesIn(join(dir, name)) : (stats?.size ?? 0);
  }
  return bytes;
}

/** Runs a command that adds objects to the repository in `dir`, since git has no limit of its own for that. */
export function addObjects(git: Git, dir: string, maxBytes: number, args: string[], input?: string): Promise<void> {
  return git.stream(
    args,
    async (output) => {
      const ended = Promise.allSettled([finished(output.resume())]).then(() => true);
      for (let over = false; !over; ) {
        over = await Promise.race([ended, setTimeout(MEASURE_EVERY_MS, false, { ref: false })]);
        if ((await bytesIn(join(dir, ".git", "objects"))) > maxBytes)
          throw tooLarge("The repository's download, with its history,", `maxBytes is ${maxBytes}`);
      }
    },
    input,
  );
}
