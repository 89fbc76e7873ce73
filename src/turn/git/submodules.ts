import { hasCode, TurnholdError } from "../../core/errors.js";
import { readSubmoduleUrl, refusalOfTransport } from "../../core/repository-url.js";
import { type Declaration, isPlainPath } from "../../workspace/sources/gitmodules.js";
import { MAX_SUBMODULE_DEPTH, MAX_SUBMODULES } from "../../workspace/sources/submodules.js";
import { withGit } from "../git-route.js";
import { repositoryAccess } from "../repository-access.js";
import { quoted } from "../turn-note.js";
import type { ComputerGit } from "./computer-git.js";
import type { NewSubmoduleCheck } from "./new-submodules.js";
import { refspecOf, Upstream } from "./remote.js";
import { ScratchRepository } from "./scratch.js";
import { declaredBy, hasChanges, type IndexedSubmodule, submodulesOf } from "./submodule-work.js";
import { switchTo } from "./switch.js";

export interface SubmoduleUpdate {
  /** The repository's own, which relative ones begin from. */
  url: string | undefined;
  /** Commits from the server, whose `.gitmodules` give the URLs. */
  declaredIn: string[];
  /** The agent must not get a repository by naming it there. */
  refusalOfNew: NewSubmoduleCheck;
  /** The submodules before the checkout. Those that are gone are removed. */
  before?: IndexedSubmodule[];
  /** Discards changes to their tracked files. */
  force?: boolean;
  nesting?: number;
}

type SubmoduleSource = { url: string } | { refusal: string };

/** By path. Of several commits, the first counts. */
async function declarationsIn(git: ComputerGit, commits: string[]): Promise<Map<string, Declaration>> {
  const found: [string, Declaration][] = [];
  for (const commit of commits.toReversed()) found.push(...(await declaredBy(git, `--blob=${commit}:.gitmodules`)));
  return new Map(found);
}

/** Its absolute URL, or why that may not be fetched. */
async function sourceOf(
  { turn }: ComputerGit,
  declared: Declaration | undefined,
  { url: parent, refusalOfNew }: SubmoduleUpdate,
): Promise<SubmoduleSource> {
  if (!declared?.url || !parent) return { refusal: "the server's .gitmodules gives no URL for it" };
  if (!isPlainPath(declared.name)) return { refusal: "its name is not a plain relative path" };
  const { url, problem } = readSubmoduleUrl(declared.url, parent);
  // It is not quoted, since it may hold a password.
  if (url === undefined) return { refusal: `its URL ${problem}` };
  const known = turn.attempt.claim.workspace?.submodules ?? [];
  if (known.length >= MAX_SUBMODULES && !known.includes(url))
    return { refusal: `a session has at most ${MAX_SUBMODULES}` };
  const refusal =
    refusalOfTransport(url, parent) ??
    (await repositoryAccess(turn)?.refusalOfSubmodule(url)) ??
    (known.includes(url) ? undefined : await refusalOfNew(url));
  return refusal ? { refusal: `${url} is refused, since ${refusal}` } : { url };
}

/** Lets this run, and once its caller has stored the workspace the session's later ones, reach a submodule. */
function admit({ turn: { attempt } }: ComputerGit, url: string): void {
  const { workspace } = attempt.claim;
  if (workspace && !workspace.submodules?.includes(url))
    attempt.claim.workspace = { ...workspace, submodules: [...(workspace.submodules ?? []), url] };
}

/** An empty repository in its place, with its `.git` where `git submodule update --init` would put it. */
async function create(parent: ComputerGit, { path, git }: IndexedSubmodule, name: string, url: string): Promise<void> {
  await parent.run(["config", `submodule.${name}.url`, url]);
  await parent.run(["config", `submodule.${name}.active`, "true"]);
  const format = await parent.run(["rev-parse", "--show-object-format"]);
  await parent.sh('mkdir -p "./$1"', [path]);
  await git.run(["init", "--quiet", "--template=", `--object-format=${format}`]);
  await git.run(["remote", "add", "--", "origin", url]);
  // Git refuses if a submodule of that name was here before. It then works with its own `.git`.
  await parent.attempt(["submodule", "--quiet", "absorbgitdirs", "--", `:(literal)${path}`]);
}

async function fetchInto({ git, commit }: IndexedSubmodule, url: string): Promise<void> {
  const { claim } = git.turn.attempt;
  const { workspace } = claim;
  admit(git, url);
  await withGit(git.turn, { push: "none" }, () =>
    ScratchRepository.during(git, async (scratch) => {
      await new Upstream(scratch, url).fetchCommit(commit, [refspecOf("*")]);
      await scratch.keepObjects();
      await scratch.keepTags([commit]);
    }),
  ).catch((error: unknown) => {
    claim.workspace = workspace;
    throw error;
  });
}

/** One that has changes or ignored files is left, unless `force` is set. */
async function removeFormer(git: ComputerGit, { before = [], force }: SubmoduleUpdate): Promise<void> {
  for (const { path, git: inner, isCheckedOut } of before) {
    if (!isCheckedOut || (await git.run(["ls-files", "--", `:(literal)${path}`])) !== "") continue;
    const hasOwnFiles = async (): Promise<boolean> =>
      (await inner.run(["ls-files", "--others", "--directory", "--no-empty-directory"])) !== "";
    if (force || !((await hasChanges(inner, "no")) || (await hasOwnFiles()))) await git.sh('rm -rf "./$1"', [path]);
    else
      git.turn.attempt.report.warn(
        `${quoted(path)} is no longer a submodule, but has changes or ignored files, so its folder stays`,
      );
  }
}

/** As in a fresh clone, one that cannot be had is left empty, with a warning. Says whether it is there. */
async function bringIn(
  git: ComputerGit,
  link: IndexedSubmodule,
  name: string,
  source: SubmoduleSource,
): Promise<boolean> {
  const leaveEmpty = (why: string): false => {
    git.turn.attempt.report.warn(`The submodule ${quoted(link.path)} is left empty: ${why}`);
    return false;
  };
  if ("refusal" in source) return leaveEmpty(source.refusal);
  await create(git, link, name, source.url);
  try {
    await fetchInto(link, source.url);
    return true;
  } catch (error) {
    if (!hasCode(error, "source_unavailable")) throw error;
    const gitDir = await link.git.gitDir();
    await git.sh('rm -rf "$1" "./$2/.git"', [gitDir, link.path]);
    return leaveEmpty(error.message);
  }
}

/** Checks each submodule out at the commit that the index has for it, fetching what it lacks. */
export async function updateSubmodules(git: ComputerGit, update: SubmoduleUpdate): Promise<void> {
  const { refusalOfNew, force = false, nesting = 0 } = update;
  await removeFormer(git, update);
  const links = nesting < MAX_SUBMODULE_DEPTH ? await submodulesOf(git) : [];
  const declarations = await declarationsIn(git, links.length > 0 ? update.declaredIn : []);
  for (const link of links) {
    const { path, commit, git: inner, isCheckedOut } = link;
    const declared = declarations.get(path);
    if (isCheckedOut ? !force && (await inner.commitOf("HEAD")) === commit : declared?.update === "none") continue;
    const source = await sourceOf(git, declared, update);
    if (!isCheckedOut && !(await bringIn(git, link, declared?.name ?? path, source))) continue;
    if (!(await inner.commitOf(commit))) {
      // Its files would be those of another commit than the session's.
      if ("refusal" in source)
        throw new TurnholdError(
          "source_unavailable",
          `The submodule ${quoted(path)} cannot be updated: ${source.refusal}. Mend its URL, or allow it.`,
        );
      await fetchInto(link, source.url);
    }
    const before = await submodulesOf(inner);
    await switchTo(inner, commit, ["--detach", force ? "--force" : "--no-overwrite-ignore"]);
    const url = "url" in source ? source.url : undefined;
    await updateSubmodules(inner, { url, declaredIn: [commit], refusalOfNew, before, force, nesting: nesting + 1 });
  }
}
