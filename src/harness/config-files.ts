import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, type Stats, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { TurnRequest } from "./turn.js";

/**
 * The files of the workspace and of HOME that configure a harness. In a computer its own folder lies apart from HOME,
 * so that no login is ever checkpointed, and what it should read of HOME is linked into that folder.
 */

/** A skill may carry a node_modules. What makes it a skill lies near its top. */
const MAX_STAMP_DEPTH = 3;
const MAX_STAMPED = 2000;
const MAX_FILE_BYTES = 2 ** 22;

/** The agent can write these files, and what they start runs without a tool call, beside the harness and its key. */
export function mayRunFilePrograms({ approvals, withoutFilePrograms }: TurnRequest): boolean {
  return !approvals && !withoutFilePrograms;
}

/** A repository can hold anything under these names, such as a link to itself or a folder that nobody may read. */
function unlessUnreadable<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function statOf(path: string): Stats | undefined {
  return unlessUnreadable(() => statSync(path, { throwIfNoEntry: false }));
}

export function namesIn(dir: string): string[] {
  return unlessUnreadable(() => readdirSync(dir)) ?? [];
}

export function textIn(path: string): string | undefined {
  const stats = statOf(path);
  if (!stats?.isFile() || stats.size > MAX_FILE_BYTES) return undefined;
  return unlessUnreadable(() => new TextDecoder().decode(readFileSync(path)));
}

/** Changes when any of these files or folders does. A harness reads most of them only as it starts. */
export function stampOf(paths: string[]): string {
  const found = paths.map((path) => ({ path, depth: 0 }));
  const marks: unknown[] = [];
  for (const { path, depth } of found) {
    const stats = statOf(path);
    marks.push(stats?.isFile() ? [path, stats.size, stats.mtimeMs, stats.ino] : [path, stats !== undefined]);
    if (!stats?.isDirectory() || depth === MAX_STAMP_DEPTH) continue;
    const names = namesIn(path).slice(0, Math.max(0, MAX_STAMPED - found.length));
    found.push(...names.map((name) => ({ path: join(path, name), depth: depth + 1 })));
  }
  return hash("sha256", JSON.stringify(marks));
}

/** An earlier turn may have written any of them. */
export function clear(dir: string, names: readonly string[]): void {
  for (const name of names) rmSync(join(dir, name), { recursive: true, force: true });
}

/** Links those of the names that exist in `from` into `into`. */
export function link(from: string, into: string, names: readonly string[]): void {
  for (const name of names.filter((each) => statOf(join(from, each)))) {
    mkdirSync(into, { recursive: true, mode: 0o700 });
    symlinkSync(join(from, name), join(into, name));
  }
}
