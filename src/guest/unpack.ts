import {
  closeSync,
  fchmodSync,
  futimesSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { messageOf, systemCodeOf, TurnholdError } from "../core/errors.js";
import { WORKSPACE_DIR } from "../core/layout.js";
import { type EntryHeader, fromLatin1 } from "./protocol/entries.js";

const NEWLINE = 0x0a;

const inWorkspace = (path: string): Buffer => Buffer.from(`${WORKSPACE_DIR}/${path}`, "latin1");

/** Writes entries into the workspace. It follows no link, so nothing lands where no checkpoint would hold it. */
class Unpacker {
  /** A folder is never replaced, so one that has been seen stays one. */
  readonly #folders = new Set([""]);
  #line: Buffer[] = [];
  #file: { fd: number; left: number; mtimeMs: number | undefined } | undefined;
  path = "";

  write(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      if (this.#file) {
        const part = chunk.subarray(at, at + this.#file.left);
        writeFileSync(this.#file.fd, part);
        at += part.length;
        this.#file.left -= part.length;
      } else {
        const end = chunk.indexOf(NEWLINE, at);
        this.#line.push(chunk.subarray(at, end < 0 ? undefined : end));
        if (end < 0) return;
        at = end + 1;
        this.#begin(JSON.parse(Buffer.concat(this.#line.splice(0)).toString()));
      }
      if (this.#file?.left === 0) this.close();
    }
  }

  close(): void {
    if (!this.#file) return;
    const { fd, mtimeMs } = this.#file;
    this.#file = undefined;
    if (mtimeMs !== undefined) futimesSync(fd, new Date(mtimeMs), new Date(mtimeMs));
    closeSync(fd);
  }

  #begin(entry: EntryHeader): void {
    this.path = entry.path;
    if (entry.type === "folder") this.#folder(entry.path, entry.mode);
    else this.#replace(entry);
  }

  #replace(entry: EntryHeader): void {
    const path = this.#place(entry.path);
    const old = lstatSync(path, { throwIfNoEntry: false });
    if (old?.isDirectory()) throw new Error("a folder has that name");
    if (old) unlinkSync(path);
    if (entry.type === "link") symlinkSync(Buffer.from(entry.target, "latin1"), path);
    else if (entry.type === "hardLink") linkSync(this.#place(entry.target), path);
    else if (entry.type === "file") {
      this.#file = { fd: openSync(path, "wx"), left: entry.size, mtimeMs: entry.mtimeMs };
      fchmodSync(this.#file.fd, (entry.mode ?? (old?.isFile() ? old.mode : 0o644)) & 0o777);
    }
  }

  #place(path: string): Buffer {
    this.#folder(path.slice(0, Math.max(0, path.lastIndexOf("/"))));
    return inWorkspace(path);
  }

  #folder(path: string, mode = 0o755): void {
    if (this.#folders.has(path)) return;
    const place = this.#place(path);
    const stats = lstatSync(place, { throwIfNoEntry: false });
    if (!stats) mkdirSync(place, (mode & 0o777) | 0o700);
    else if (!stats.isDirectory()) throw new Error(`${fromLatin1(path)} is a file or a link, not a folder`);
    this.#folders.add(path);
  }
}

export async function unpack(body: AsyncIterable<Buffer>): Promise<void> {
  const unpacker = new Unpacker();
  try {
    for await (const chunk of body) unpacker.write(chunk);
  } catch (error) {
    const path = `${WORKSPACE_DIR}/${fromLatin1(unpacker.path)}`;
    if (systemCodeOf(error) === "ENOSPC") {
      throw new TurnholdError(
        "workspace_full",
        `There is no room for ${path}. Send less, or raise the sandbox's workspaceBytes.`,
      );
    }
    const remedy = "Use another path, or have the agent move what is in the way.";
    throw new TurnholdError("invalid_request", `Could not write ${path} (${messageOf(error)}). ${remedy}`);
  } finally {
    unpacker.close();
  }
}
