import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { lstat, readFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Limits } from "../../checkpoint/format/object.js";
import { FILTER_SCRIPT, MAX_POINTER_BYTES } from "../../core/filter-script.js";
import { fromLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";
import { attempted, type Git, linesOf, lookUp, readObjects } from "./git.js";
import { addConfig, settingOf } from "./git-config.js";
import { spareBytes } from "./history.js";
import { placeIn, writeIn } from "./new-repository.js";
import { walk } from "./walk.js";
import type { WorkTree } from "./work-tree.js";

// A filter's program is not in the computer, and without it git sees each of its files as modified and commits them
// unfiltered. So the repository carries a script that stands in for it.

const SCRIPT_PATH = "turnhold/filter";

async function install(dir: string, name: string): Promise<void> {
  await writeIn(dir, `.git/${SCRIPT_PATH}`, FILTER_SCRIPT);
  const command = (step: string): string =>
    `sh "$(git rev-parse --git-common-dir)/${SCRIPT_PATH}" ${name === "lfs" ? "lfs-" : ""}${step} %f`;
  await addConfig(dir, [
    [`filter.${name}.clean`, command("clean")],
    [`filter.${name}.smudge`, command("smudge")],
    [`filter.${name}.required`, "true"],
  ]);
}

/** Whether a `.gitattributes` of the work tree hands files to LFS. */
export async function namesLfs(git: Git): Promise<boolean> {
  const found = await attempted(git("grep", "-l", "--untracked", "-F", "filter=lfs", "--", ":(glob)**/.gitattributes"));
  return found !== undefined;
}

/** Where git-lfs is installed it takes over, and finds the same objects. It must not fail for those that it lacks. */
export async function standInForLfs(dir: string): Promise<void> {
  await install(dir, "lfs");
  await addConfig(dir, [["lfs.skipdownloaderrors", "true"]]);
}

/** The host's LFS objects for these pointers, from which `git checkout` and `git stash` bring a file back. */
async function* lfsObjects(
  from: WorkTree,
  store: string,
  names: string[],
  limits: Limits,
): AsyncGenerator<UnpackEntry> {
  const small = (await lookUp(from.git, names)).flatMap((it) => (it && it.size < MAX_POINTER_BYTES ? [it.id] : []));
  let room = spareBytes(limits);
  for (const { body } of await readObjects(from.git, [...new Set(small)])) {
    const [, oid, first, second] = /^oid sha256:((\w\w)(\w\w)\w{60})$/m.exec(body) ?? [];
    if (!oid) continue;
    for await (const entry of walk(store, `objects/${first}/${second}/${oid}`)) {
      if (entry.type !== "file" || entry.size > room) continue;
      room -= entry.size;
      yield { ...entry, path: `.git/lfs/${entry.path}` };
    }
  }
}

/**
 * Records both forms of each file that has not been touched since git last filtered it. The filter cannot be asked:
 * no program that a folder names is run on this host.
 */
async function recordForms(from: WorkTree, dir: string, filtered: Set<string>): Promise<void> {
  const listed = (await from.git("ls-files", "-z", "--stage", "--debug")).toString("latin1");
  const entry = /\d+ (\w+) \d\t([^\0]*)\0.*\n {2}mtime: (\d+):(\d+)\n.*\n.*\n {2}size: (\d+)/g;
  for (const [, id = "", path = "", seconds = "", nanoseconds = "", size] of listed.matchAll(entry)) {
    if (!filtered.has(path)) continue;
    const stats = await lstat(placeIn(from.dir, path), { bigint: true }).catch(() => undefined);
    if (!stats?.isFile() || String(stats.size) !== size) continue;
    // Some builds of git record whole seconds.
    const indexed = nanoseconds === "0" ? seconds : seconds + nanoseconds.padStart(9, "0");
    if (!String(stats.mtimeNs).startsWith(indexed)) continue;
    const content = await readFile(placeIn(from.dir, path));
    const ownId = hash(from.objectFormat, Buffer.concat([Buffer.from(`blob ${content.length}\0`), content]));
    if (ownId === id) continue;
    await writeIn(dir, `.git/turnhold/clean/${ownId}`, await from.git("cat-file", "blob", id));
    await writeIn(dir, `.git/turnhold/smudge/${id}`, content);
  }
}

/** Sets up, in the new repository in `dir`, the filters that apply in a work tree. Yields what it need not copy there. */
export async function* copyFilters(from: WorkTree, dir: string, limits: Limits): AsyncGenerator<UnpackEntry> {
  const { git, config, index, commonDir } = from;
  const store = resolve(commonDir, fromLatin1(settingOf(config, "lfs.storage") ?? "lfs"));
  const names = new Set(
    config.flatMap(([key, value]) => (value && /^filter\.(.+)\.(?:clean|process)$/.exec(key)?.[1]) || []),
  );
  // This process may not have the configuration of the user who checked the files out.
  if (existsSync(resolve(store, "objects"))) names.add("lfs");
  if (names.size === 0) return;

  const paths = index.map(({ path }) => `${path}\0`).join("");
  const answers = linesOf(await git.fed(paths, "check-attr", "-z", "--stdin", "filter"), "\0");
  const under = (name: string): typeof index => index.filter((_, at) => answers[at * 3 + 2] === name);
  const others = [...names].filter((name) => name !== "lfs" && under(name).length > 0);
  for (const name of others) await install(dir, name);
  if (others.length > 0) await recordForms(from, dir, new Set(others.flatMap(under).map(({ path }) => path)));

  const inLfs = under("lfs");
  if (!names.has("lfs") || (inLfs.length === 0 && !(await namesLfs(git)))) return;
  await standInForLfs(dir);
  const pointers = inLfs.flatMap(({ id, path }) => [id, `HEAD:${from.prefix}${path}`]);
  yield* lfsObjects(from, store, pointers, limits);
}
