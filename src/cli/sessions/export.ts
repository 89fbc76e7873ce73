import { mkdir, open, readdir, rm, symlink } from "node:fs/promises";
import { join, resolve, sep } from "node:path";
import type { FileInfo, FileView } from "../../agents/files/file-view.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import { bytesOf } from "../../workspace/browse/names.js";
import { count, note } from "../terminal.js";
import { toStandardOutput } from "./print.js";
import type { ExportFlags } from "./source.js";

const refused = (message: string, cause?: unknown): TurnholdError =>
  new TurnholdError("invalid_request", message, { cause });

async function toNewFile(pieces: AsyncIterable<Uint8Array>, target: string): Promise<void> {
  const file = await open(target, "wx");
  try {
    for await (const piece of pieces) await file.appendFile(piece);
  } catch (error) {
    await rm(target, { force: true });
    throw error;
  } finally {
    await file.close();
  }
  note(`Wrote ${target}.`);
}

async function writeFile(
  view: FileView,
  { path, mode, sizeBytes, modifiedAt }: FileInfo,
  place: Buffer,
): Promise<void> {
  const source = await view.open(path);
  const file = await open(place, "wx", mode & 0o777);
  try {
    // Holes are left as holes.
    for await (const { offset, bytes } of source.data()) {
      for (let done = 0; done < bytes.length; ) {
        done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
      }
    }
    await file.truncate(sizeBytes);
    await file.utimes(modifiedAt, modifiedAt);
  } finally {
    await file.close();
  }
}

/**
 * Nothing is written through a link: the folder starts empty, every entry's parent is a folder that was made here,
 * and each call fails if its name is taken, as it may be on a file system that ignores case.
 */
async function toFolder(view: FileView, directory: string, includeIgnored: boolean, target: string): Promise<void> {
  await mkdir(target, { recursive: true });
  if ((await readdir(target)).length > 0) throw refused(`${target} is not empty. Export to a new or an empty folder.`);
  const placeOf = (path: string): Buffer => {
    if (sep !== "/" && /[\\:]/.test(path))
      throw refused(`This system cannot name a file ${path}. Export to a .tar.gz.`);
    return Buffer.concat([Buffer.from(join(target, sep)), Buffer.from(bytesOf(path), "latin1")]);
  };
  await mkdir(placeOf(directory), { recursive: true });
  let [files, hasGit] = [0, false];
  for await (const info of view.list(directory, { recursive: true, includeIgnored })) {
    const place = placeOf(info.path);
    if (info.type === "directory") await mkdir(place, (info.mode & 0o777) | 0o700);
    else if (info.type === "file") await writeFile(view, info, place);
    else await symlink(Buffer.from(bytesOf(info.target as string), "latin1"), place);
    files += Number(info.type !== "directory");
    hasGit ||= /(^|\/)\.git$/i.test(info.path);
  }
  note(`Wrote ${count(files, "file")} to ${target}.`);
  if (hasGit)
    note("The agent could write to its .git, whose hooks and config git runs. --skip-ignored leaves that out.");
}

/** Called before any database or server is asked. A server gives only archives. */
export function checkExportTarget(target: string, fromServer: boolean): void {
  if (fromServer && (target === "-" ? process.stdout.isTTY : !/\.(tar\.gz|tgz)$/.test(target)))
    throw refused("With --url, export to a new .tar.gz or .tgz file, or pipe - to a program.");
  if (target === "-" && process.stdout.isTTY)
    throw refused("An archive is not for a terminal. Pipe it, or name a file.");
  if (/\.(zip|tar|7z|txz|tbz2?|xz|bz2|zst|(?<!\.tar\.)gz)$/i.test(target))
    throw refused(`${target} names a kind of archive that turnhold does not write. Name a .tar.gz, or a folder.`);
}

export async function exportView(view: FileView, target: string, flags: ExportFlags): Promise<void> {
  const includeIgnored = !flags.skipIgnored;
  const { path: directory, type } = await view.stat(flags.path ?? "");
  if (type !== "directory") throw refused(`--path must be a folder, and ${directory} is a ${type}.`);
  try {
    if (target === "-") await toStandardOutput(await view.archive(directory, includeIgnored));
    else if (/\.(tar\.gz|tgz)$/i.test(target)) await toNewFile(await view.archive(directory, includeIgnored), target);
    else await toFolder(view, directory, includeIgnored, resolve(target));
  } catch (cause) {
    if (cause instanceof TurnholdError || !systemCodeOf(cause)) throw cause;
    const remedy = "Name a new target that has room. A .tar.gz can hold any name that this file system cannot.";
    throw refused(`Could not export to ${target} (${messageOf(cause).slice(0, 300)}). ${remedy}`, cause);
  }
}

export async function exportDownload(archive: AsyncIterable<Uint8Array>, target: string): Promise<void> {
  if (target === "-") return toStandardOutput(archive);
  await toNewFile(archive, target).catch((cause: unknown) => {
    if (cause instanceof TurnholdError) throw cause;
    throw refused(`Could not write ${target} (${messageOf(cause)}). Name a new file.`, cause);
  });
}
