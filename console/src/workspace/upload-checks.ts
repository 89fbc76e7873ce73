import type { FileEntry } from "../../../src/client/index.js";
import type { Component } from "../api/catalog.js";
import { client } from "../api/client.js";
import { bytes, plural } from "../ui/format.js";
import { zipPaths } from "./zip-paths.js";

/** A file that the user chose, and where it is to go. */
export interface Picked {
  file: File;
  /** With `extract`, the folder to unpack it into, which is empty for the workspace itself. */
  path: string;
  extract?: boolean;
}

export const ARCHIVE = /\.(zip|tar|tgz|tar\.gz)$/i;

/** The upload route's limit, which is the same on every server. */
const MAX_UPLOAD_FILES = 10_000;
const PROBES_AT_ONCE = 50;
const MAX_NAME_BYTES = 255;

export const namesIn = (path: string): string[] => path.split("/").filter((name) => name !== "" && name !== ".");

const nameOf = (file: File): string => `“${file.webkitRelativePath || file.name}”`;

/** A browser that cannot read a file in mid-request says only that the network failed. */
export async function checkReadable(picks: Picked[]): Promise<void> {
  const probe = ({ file }: Picked): Promise<unknown> =>
    (file.size > 0 ? file.slice(0, 1) : file).arrayBuffer().catch(() => {
      throw new Error(`${nameOf(file)} could not be read. It may have been changed or moved, so choose it again.`);
    });
  for (let at = 0; at < picks.length; at += PROBES_AT_ONCE)
    await Promise.all(picks.slice(at, at + PROBES_AT_ONCE).map(probe));
}

export function checkSize(picks: Picked[], limits: Component["limits"]): void {
  if (picks.length > MAX_UPLOAD_FILES) {
    const most = `One upload can have ${plural(MAX_UPLOAD_FILES, "file")}`;
    throw new Error(`You chose ${plural(picks.length, "file")}. ${most}. Zip them, and upload the zip file.`);
  }
  const most = limits?.max_workspace_bytes ?? Number.POSITIVE_INFINITY;
  const total = picks.reduce((sum, { file }) => sum + file.size, 0);
  if (total <= most) return;
  const largest = picks.map(({ file }) => file).reduce((a, b) => (b.size > a.size ? b : a));
  const together = picks.length > 1 ? `, and the files come to ${bytes(total)}` : "";
  throw new Error(`${nameOf(largest)} is ${bytes(largest.size)}${together}. A workspace holds up to ${bytes(most)}.`);
}

export function checkPaths(picks: Picked[]): void {
  const taken = new Set<string>();
  for (const { file, path, extract } of picks) {
    const names = path.split("/");
    if (extract && file.size === 0) throw new Error(`${nameOf(file)} is empty, so there is nothing to unpack.`);
    if (names.includes("..")) throw new Error(`“${path}” is outside the workspace. Choose a folder without “..”.`);
    if (names.some((name) => new Blob([name]).size > MAX_NAME_BYTES))
      throw new Error(`The name of “${path}” is too long. Shorten it, and choose it again.`);
    if (!extract && taken.has(path)) throw new Error(`Two of the files are named “${path}”. Rename one of them.`);
    if (!extract) taken.add(path);
  }
}

type Listing = Map<string, FileEntry>;

async function listingOf(session_id: string, directory: string, signal: AbortSignal): Promise<Listing> {
  const listing: Listing = new Map();
  for (let page = 1; ; page++) {
    const { entries, meta } = await client.files.entries({ session_id, directory, page, limit: 100 }, { signal });
    for (const entry of entries) listing.set(entry.path, entry);
    if (page >= meta.total_pages) return listing;
  }
}

/** What one pick would write over. */
export interface Replaced {
  /** Paths, or for an archive that the browser cannot look into, a description. */
  names: string[];
  /** Changes whenever any of that does. For one file, it is the version that the server knows. */
  version: string;
}

/** The picks that would write over something in the latest files. Throws if something cannot be written over. */
export async function findReplaced(
  sessionId: string,
  picks: Picked[],
  signal: AbortSignal,
): Promise<Map<Picked, Replaced>> {
  const listings = new Map<string, Listing>();
  async function inFolder(directory: string): Promise<Listing> {
    const listing = listings.get(directory) ?? (await listingOf(sessionId, directory, signal));
    listings.set(directory, listing);
    return listing;
  }

  /** The file at this path, or all that is in the folder. */
  async function entriesAt(file: File, path: string, isFolder: boolean): Promise<FileEntry[]> {
    const names = namesIn(path);
    let directory = "";
    for (const [at, name] of names.entries()) {
      const entry = (await inFolder(directory)).get(directory ? `${directory}/${name}` : name);
      if (!entry) return [];
      const needsFolder = isFolder || at < names.length - 1;
      if (needsFolder !== (entry.type === "directory")) {
        const what = { directory: "a folder", file: "a file", symlink: "a link" }[entry.type];
        const remedy = "Use another name, or ask the agent to move it.";
        throw new Error(
          `${nameOf(file)} cannot go there, because “${entry.path}” is ${what} in the workspace. ${remedy}`,
        );
      }
      if (!needsFolder) return [entry];
      directory = entry.path;
    }
    return [...(await inFolder(directory)).values()];
  }

  const replaced = new Map<Picked, Replaced>();
  for (const pick of picks) {
    const { file, path, extract } = pick;
    const paths = extract ? (await zipPaths(file))?.map((inner) => `${path}/${inner}`) : [path];
    const entries = paths ? [] : await entriesAt(file, path, true);
    for (const each of paths ?? []) entries.push(...(await entriesAt(file, each, false)));
    if (entries.length === 0) continue;
    const unknown = `Any file in ${path || "the workspace"} that ${file.name} has too`;
    const names = paths ? entries.map((entry) => entry.path) : [unknown];
    replaced.set(pick, { names, version: entries.map(({ version }) => version).join() });
  }
  return replaced;
}
