import { chmodSync, closeSync, lstatSync, openSync, readdirSync, readlinkSync, rmdirSync, unlinkSync } from "node:fs";

// A path here is bytes, one character each, since Linux does not promise UTF-8.

const O_PATH = 0o10000000;
const LONGEST_PATH = 4000;

export const isAscii = (bytes: string): boolean => !/[\x80-\xff]/.test(bytes);

/** What `fs` needs for this path. */
export function native(path: string): string | Buffer {
  return isAscii(path) ? path : Buffer.from(path, "latin1");
}

export function listNames(folder: string): string[] {
  return readdirSync(native(folder), "latin1").sort();
}

export function leadsToAny(folder: string, paths: readonly string[]): boolean {
  return paths.some((path) => path.startsWith(`${folder}/`));
}

/** Makes paths that work at any depth. They stay valid until `close`, for child processes too. */
export class Paths {
  readonly #anchors = new Map<string, { fd: number; path: string }>();

  join(folder: string, name: string): string {
    if (folder.length + name.length < LONGEST_PATH) return `${folder}/${name}`;
    // Node has no openat, but a path through /proc can start at an open folder.
    let anchor = this.#anchors.get(folder);
    if (!anchor) {
      const fd = openSync(native(folder), O_PATH);
      anchor = { fd, path: `/proc/${readlinkSync("/proc/self")}/fd/${fd}` };
      this.#anchors.set(folder, anchor);
    }
    return `${anchor.path}/${name}`;
  }

  /** Removes all that is in a folder, whatever its modes, and follows no link. Ends the paths made so far. */
  empty(root: string, except: readonly string[] = []): void {
    const folders = [root];
    for (const folder of folders) {
      chmodSync(native(folder), 0o700);
      for (const name of listNames(folder)) {
        const path = this.join(folder, name);
        if (except.includes(path)) continue;
        if (lstatSync(native(path)).isDirectory()) folders.push(path);
        else unlinkSync(native(path));
      }
    }
    for (const folder of folders.slice(1).reverse()) if (!leadsToAny(folder, except)) rmdirSync(native(folder));
    // A new folder at the same path must not be reached through the removed one.
    this.close();
  }

  close(): void {
    for (const { fd } of this.#anchors.values()) closeSync(fd);
    this.#anchors.clear();
  }
}
