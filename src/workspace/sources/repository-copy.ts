import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Limits } from "../../checkpoint/format/object.js";
import type { UnpackEntry } from "../../guest/protocol/entries.js";
import { copyFilters } from "./filters.js";
import { attempted, type Git, gitIn, linesOf, lookUp } from "./git.js";
import { addConfig, type Config, portableConfig, settingOf } from "./git-config.js";
import { chooseHistory, describingTags } from "./history.js";
import { copyIndex } from "./index-copy.js";
import { addObjects, initRepository, readOptional, writeIn } from "./new-repository.js";
import { OBJECT_ID, readOperationState } from "./operation-state.js";
import { outerRules } from "./rules.js";
import { inScratchFolder } from "./scratch.js";
import { narrowHistory } from "./subfolder-history.js";
import { walk } from "./walk.js";
import type { WorkTree } from "./work-tree.js";

interface Ref {
  name: string;
  id: string;
  /** For an annotated tag, another than `id`. */
  commit: string;
  /** The ref that a symbolic one stands for. */
  target: string;
  upstream: string;
}

interface Copy {
  dir: string;
  git: Git;
  /** It also sees the objects of the work tree's repository, without any of its configuration. */
  borrowing: Git;
  limits: Limits;
}

/** The commits and tags that a copy has to hold, and the names of its refs. */
interface Copied {
  ids: string[];
  names: Set<string>;
}

/** Beside the new repository: the commits of a subfolder, until they are packed. */
const NARROWED = "narrowed";
const OUTER_ATTRIBUTES = ".git/info/outer-attributes";

function setShallow(dir: string, ids: string[]): Promise<void> {
  if (ids.length === 0) return rm(join(dir, ".git/shallow"), { force: true });
  return writeIn(dir, ".git/shallow", `${ids.join("\n")}\n`);
}

async function listRefs({ git }: WorkTree): Promise<Map<string, Ref>> {
  const format = "--format=%(refname) %(objectname) %(symref) %(upstream)";
  const lines = linesOf(await git("for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags", "refs/bisect"));
  const rows = lines.map((line) => line.split(" "));
  // Before git 2.45, the listing itself does not see through a tag of a tag.
  const peeled = await lookUp(
    git,
    rows.map(([, id]) => `${id}^{}`),
  );
  return new Map(
    rows.map(([name = "", id = "", target = "", upstream = ""], at) => [
      name,
      { name, id, commit: peeled[at]?.id ?? id, target, upstream },
    ]),
  );
}

/** The branches that work is usually compared with. */
function mainBranches(refs: Map<string, Ref>): string[] {
  const named = refs.get("refs/remotes/origin/HEAD")?.target.slice("refs/remotes/origin/".length);
  return (named ? [named] : ["main", "master"]).flatMap((it) => [`refs/heads/${it}`, `refs/remotes/origin/${it}`]);
}

/** Writes HEAD, the history around it, the refs into that, and any operation under way. Resolves with what they name. */
async function copyHistory(from: WorkTree, { dir, borrowing, limits }: Copy): Promise<Copied> {
  const [branch, head, refs, tags, cut] = await Promise.all([
    attempted(from.git("symbolic-ref", "--quiet", "HEAD")),
    attempted(from.git("rev-parse", "--quiet", "--verify", "HEAD^{commit}")),
    listRefs(from),
    describingTags(from.git),
    readOptional(join(from.commonDir, "shallow")),
  ]);
  const state = await readOperationState(from, !branch);
  const commitsOf = (names: (string | undefined)[]): string[] =>
    names.flatMap((it) => refs.get(it ?? "")?.commit ?? []);
  const tips = [head ?? [], commitsOf([refs.get(branch ?? "")?.upstream]), [...state.commits.values()]].flat();

  if (cut) await writeIn(dir, ".git/shallow", cut);
  const { commits, shallow } = await chooseHistory(borrowing, tips, [tags, mainBranches(refs)].map(commitsOf), limits);
  const ends = [...new Set([...shallow, ...cut.split("\n").filter((id) => commits.has(id))])];
  await setShallow(dir, ends);

  const kept = [...refs.values()].filter(({ commit }) => commits.has(commit));
  const ids = [...new Set([...commits, ...kept.map(({ id }) => id)])];
  const renamed = from.prefix ? await narrowHistory(from, borrowing, ids, join(dir, NARROWED)) : undefined;
  const idOf = (id: string): string => renamed?.get(id) ?? id;
  if (renamed) await setShallow(dir, ends.map(idOf));

  const isLoose = ({ name, target }: Ref): boolean =>
    name === branch || target !== "" || name.startsWith("refs/bisect/");
  const packed = kept.filter((ref) => !isLoose(ref)).map(({ id, name }) => `${idOf(id)} ${name}\n`);
  if (packed.length > 0) await writeIn(dir, ".git/packed-refs", packed.join(""));
  for (const { name, id, target } of kept.filter(isLoose))
    await writeIn(dir, `.git/${name}`, target ? `ref: ${target}\n` : `${idOf(id)}\n`);
  await writeIn(dir, ".git/HEAD", branch ? `ref: ${branch}\n` : `${idOf(head ?? "")}\n`);
  for (const [path, text] of state.files) {
    const translated = text.replace(OBJECT_ID, (word) => renamed?.get(state.commits.get(word) ?? word) ?? word);
    await writeIn(dir, `.git/${path}`, translated);
  }
  return { ids: ids.map(idOf), names: new Set([branch ?? "", ...kept.map(({ name }) => name)]) };
}

/** Packs what the history and the index need. What a partial clone lacks, the copy lacks too, and knows that it does. */
async function copyObjects({ index }: WorkTree, { dir, borrowing, limits }: Copy, ids: string[]): Promise<Config> {
  const listed = linesOf(await borrowing.fed(ids.join("\n"), "rev-list", "--objects", "--missing=print", "--stdin"));
  const present = listed.filter((line) => !line.startsWith("?"));
  const known = new Set(listed.map((line) => /\w+/.exec(line)?.[0]));
  const staged = index.filter(({ id, mode }) => mode !== "160000" && !known.has(id)).map(({ id }) => id);
  const found = (await lookUp(borrowing, staged)).flatMap((object) => object?.id ?? []);
  const objects = [...present, ...found].map((line) => `${line}\n`).join("");
  const pack = ["pack-objects", "--quiet", "--delta-base-offset", ".git/objects/pack/pack"];
  if (objects) await addObjects(borrowing, dir, limits.maxBytes, pack, objects);
  if (present.length === listed.length && found.length === staged.length) return [];
  for (const name of await readdir(join(dir, ".git/objects/pack")))
    if (name.endsWith(".pack")) await writeIn(dir, `.git/objects/pack/${name.replace(/pack$/, "promisor")}`, "");
  return [["remote.origin.promisor", "true"]];
}

async function copyRules(from: WorkTree, { dir }: Copy): Promise<Config> {
  const { ignores, attributes, infoAttributes } = await outerRules(from);
  // A subfolder's index still says which files are left out, but these patterns are for the whole tree.
  const sparse = from.prefix ? "" : await readOptional(join(from.gitDir, "info/sparse-checkout"));
  const files = {
    ".git/info/exclude": ignores,
    ".git/info/attributes": infoAttributes,
    ".git/info/sparse-checkout": sparse,
    [OUTER_ATTRIBUTES]: attributes,
  };
  for (const [path, text] of Object.entries(files)) if (text) await writeIn(dir, path, text);
  const config = from.config.filter(([key]) => sparse && /^(core\.sparsecheckout(cone)?|index\.sparse)$/.test(key));
  return attributes ? [...config, ["core.attributesFile", OUTER_ATTRIBUTES]] : config;
}

/**
 * A new `.git` for a folder of a work tree, in which git reports what it does in the folder. It is built up and not
 * copied, so that it has none of the hooks, logs and settings in which tokens are kept.
 */
export function repositoryCopy(
  from: WorkTree,
  limits: Limits,
  signal: AbortSignal | undefined,
): AsyncGenerator<UnpackEntry> {
  return inScratchFolder(async function* (dir) {
    const settings = { "core.protectNTFS": "false", "core.protectHFS": "false" };
    const borrowed = [join(from.commonDir, "objects"), ...(from.prefix ? [join(dir, NARROWED)] : [])];
    const GIT_ALTERNATE_OBJECT_DIRECTORIES = borrowed.map((path) => JSON.stringify(path)).join(":");
    const borrowing = gitIn(dir, signal, settings, { GIT_ALTERNATE_OBJECT_DIRECTORIES });
    const copy = { dir, git: gitIn(dir, signal, settings), borrowing, limits };
    await initRepository(copy.git, dir, from.objectFormat);
    const { ids, names } = await copyHistory(from, copy);
    const partial = await copyObjects(from, copy, ids);
    await rm(join(dir, NARROWED), { recursive: true, force: true });
    await copyIndex(from, copy.git, dir);
    // Git shortens ids by how many objects there are, and `git describe` puts one in the version.
    const short = await attempted(from.git("rev-parse", "--short", "HEAD"));
    const abbrev = settingOf(from.config, "core.abbrev") ?? "auto";
    // Submodules are named by their paths from the top, and most lie outside a subfolder.
    const config = from.config.filter(([key]) => !(from.prefix && key.startsWith("submodule.")));
    await addConfig(dir, [
      ...portableConfig(config, names),
      ...partial,
      ...(await copyRules(from, copy)),
      ["core.abbrev", abbrev === "auto" && short ? String(short.length) : abbrev],
    ]);
    yield* copyFilters(from, dir, limits);
    yield* walk(dir, ".git");
  });
}
