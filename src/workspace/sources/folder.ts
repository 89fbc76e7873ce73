import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { pathToFileURL } from "node:url";
import { createGzip } from "node:zlib";
import type { Limits } from "../../checkpoint/format/object.js";
import type { RepositoryAccess } from "../../core/git.js";
import { fromLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";
import { textOf } from "../browse/names.js";
import { coalesced, through } from "../export/streams.js";
import { TAR_END, tarEntry } from "../export/tar.js";
import { contentOf, sourceUnavailable, tooLarge } from "./entries.js";
import { attempted, linesOf } from "./git.js";
import { type FetchOptions, repositoryEntries } from "./repository.js";
import { repositoryCopy } from "./repository-copy.js";
import { folderTest, walk } from "./walk.js";
import { gitInFolder, openWorkTree, type WorkTree } from "./work-tree.js";

type Signal = AbortSignal | undefined;

const hasGitFolder = (dir: string): boolean => existsSync(join(dir, ".git"));

/** A folder without a `.git` needs no git on this host. */
const askGit = (dir: string, signal: Signal, ...args: string[]): Promise<string | undefined> =>
  attempted(gitInFolder(dir, signal)(...args)).catch((error: unknown) => {
    if (hasGitFolder(dir) || signal?.aborted) throw error;
    return undefined;
  });

/** Where a folder lies in its repository, if it is below the top of one. `git apply` takes paths from that top. */
export async function patchPrefixOf(dir: string, signal: Signal): Promise<string | undefined> {
  const prefix = await askGit(dir, signal, "rev-parse", "--show-prefix");
  return prefix ? textOf(prefix.slice(0, -1)) : undefined;
}

/** The repository whose top is the folder at `path` below `root`. */
async function nestedIn(root: string, path: string, signal: Signal): Promise<WorkTree | undefined> {
  const dir = join(root, fromLatin1(path));
  const isTop = hasGitFolder(dir) && (await askGit(dir, signal, "rev-parse", "--is-inside-work-tree", "--show-prefix"));
  return isTop === "true\n" ? openWorkTree(dir, signal) : undefined;
}

async function* below(folder: string, entries: AsyncIterable<UnpackEntry>): AsyncGenerator<UnpackEntry> {
  for await (const entry of entries) yield { ...entry, path: `${folder}/${entry.path}` };
}

/** What git does not ignore, and a repository to go with it. Submodules and nested repositories go by their own rules. */
async function* workTreeEntries(from: WorkTree, limits: Limits, signal: Signal): AsyncGenerator<UnpackEntry> {
  const { dir, git, index } = from;
  const untracked = linesOf(await git("ls-files", "-z", "--others", "--exclude-standard"), "\0");
  const submodules = new Set(index.filter(({ mode }) => mode === "160000").map(({ path }) => path));
  // Git does not look through a link that has taken the place of a folder with tracked files.
  const isFolder = folderTest(dir);
  for (const path of new Set([...index.map((it) => it.path), ...untracked.map((name) => name.replace(/\/$/, ""))])) {
    if (path === "." || path === "./" || !(await isFolder(posix.dirname(path)))) continue;
    for await (const entry of walk(dir, path, [".git"])) {
      yield entry;
      if (entry.type !== "folder" || entry.path !== path) continue;
      const nested = await nestedIn(dir, path, signal);
      if (nested) yield* below(path, workTreeEntries(nested, limits, signal));
      // Git lists the files of any other folder itself.
      if (nested || !(submodules.has(path) || untracked.includes(`${path}/`))) break;
    }
  }
  yield* repositoryCopy(from, limits, signal);
}

async function* plainEntries(root: string, limits: Limits, signal: Signal): AsyncGenerator<UnpackEntry> {
  for await (const entry of walk(root, "", [".git"])) {
    // The config of a bare repository may hold a token.
    if (!entry.path.endsWith(".git/config")) yield entry;
    const nested = entry.type === "folder" && (await nestedIn(root, entry.path, signal));
    if (nested) yield* below(entry.path, repositoryCopy(nested, limits, signal));
  }
}

/** Nothing is fetched for a folder, so its submodules stay empty. */
function bareEntries(url: string, limits: Limits, signal: Signal): AsyncGenerator<UnpackEntry> {
  const access = {
    url,
    token: async () => undefined,
    refusalOfSubmodule: async () => "nothing is fetched for a folder",
  };
  return repositoryEntries({ url }, access, limits, { signal });
}

async function* folderEntries(root: string, limits: Limits, signal: Signal): AsyncGenerator<UnpackEntry> {
  const ask = (...args: string[]): Promise<string | undefined> => askGit(root, signal, ...args);
  const answers = await ask("rev-parse", "--is-inside-work-tree", "--is-bare-repository");
  const [isInside, isBare] = answers?.split("\n") ?? [];
  // A bare repository, or a .git folder. Either has a config that must stay here.
  if (isInside === "false" && (existsSync(join(root, "HEAD")) || (isBare === "true" && hasGitFolder(root))))
    yield* bareEntries(pathToFileURL(root).href, limits, signal);
  // A folder that its repository ignores, such as a build's output, is wanted whole.
  else if (hasGitFolder(root) || (isInside === "true" && (await ask("check-ignore", ".")) === undefined))
    yield* workTreeEntries(await openWorkTree(root, signal), limits, signal);
  else yield* plainEntries(root, limits, signal);
}

async function* blocks(
  entries: AsyncIterable<UnpackEntry>,
  { maxBytes }: Limits,
  signal: Signal,
): AsyncGenerator<Uint8Array | string> {
  let bytes = 0;
  for await (const entry of entries) {
    signal?.throwIfAborted();
    const { path } = entry;
    if (entry.type === "folder") yield* tarEntry({ path, type: "folder", mode: entry.mode ?? 0o755 });
    else if (entry.type !== "file") yield* tarEntry({ path, type: "symlink", mode: 0o777, target: entry.target });
    else {
      const { size, mode = 0o644, mtimeMs = 0 } = entry;
      bytes += size;
      if (bytes > maxBytes) throw tooLarge("The folder", `maxBytes is ${maxBytes}`);
      yield* tarEntry({ path, type: "file", size, mode, seconds: Math.floor(mtimeMs / 1000) }, contentOf(entry));
    }
  }
  yield TAR_END;
}

async function* packed(entries: AsyncIterable<UnpackEntry>, limits: Limits, signal: Signal): AsyncGenerator<Buffer> {
  const tar = coalesced(blocks(entries, limits, signal));
  try {
    yield* through(tar, createGzip({ level: 1, chunkSize: 64 << 10 }));
  } finally {
    // Waits until the temporary folder has been removed.
    await tar.return(undefined);
  }
}

/** A checkout that is made on this host, as a tar.gz. */
export function packRepository(
  repository: Parameters<typeof repositoryEntries>[0],
  access: RepositoryAccess,
  limits: Limits,
  options: FetchOptions,
): AsyncGenerator<Buffer> {
  return packed(repositoryEntries(repository, access, limits, options), limits, options.signal);
}

/** A folder of this host as a tar.gz. */
export async function* packFolder(root: string, limits: Limits, signal: Signal): AsyncGenerator<Buffer> {
  try {
    if (!(await stat(root)).isDirectory()) throw new Error("it is not a folder");
    yield* packed(folderEntries(root, limits, signal), limits, signal);
  } catch (error) {
    signal?.throwIfAborted();
    throw sourceUnavailable(`The folder ${root}`, error, "Check the path, and that nothing is writing to it.");
  }
}
