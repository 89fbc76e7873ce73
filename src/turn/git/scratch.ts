import { fromLatin1 } from "../../guest/protocol/entries.js";
import { type ComputerGit, gitFailed } from "./computer-git.js";
import { GitRefusal } from "./errors.js";

/** $1 is the scratch folder, $2 the real `.git`, $3 its hash function. Reads the refs. */
const CREATE = String.raw`rm -rf "$1"; mkdir -p "$1/tree" "$1/git/refs" "$1/git/info" "$1/git/objects"; cd "$1/git"
cat > packed-refs
echo 'ref: refs/scratch/unborn' > HEAD
printf '[core]\nrepositoryFormatVersion = 1\nsparseCheckout = true\nlogAllRefUpdates = false\n[extensions]\nobjectFormat = %s\n' "$3" > config
echo .gitattributes > info/sparse-checkout
[ ! -f "$2/shallow" ] || cp "$2/shallow" .`;

// Packs before their indexes, and both before the list of commits whose parents are missing.
const KEEP_OBJECTS = `cd "$1/git"
for folder in objects/?? objects/pack; do
  [ -z "$(ls "$folder" 2> /dev/null)" ] || { mkdir -p "$2/$folder"; find "$folder" -type f -exec sh -c 'mv -f "$@" "$0"' "$2/$folder" {} +; }
done
if [ -s shallow ]; then cp shallow "$2/shallow"; else rm -f "$2/shallow"; fi`;

const FRESH_TREE = 'cd "$1"; rm -rf git/index git/MERGE_* tree; mkdir tree';

export const trackingRef = (branch: string): string => `refs/remotes/origin/${branch}`;

export interface TreeMerge {
  /** Absent if there are conflicts. */
  tree?: string;
  conflicts: string[];
}

/** The paths that an index has in conflict, each once. */
export async function unmergedPaths(git: ComputerGit): Promise<string[]> {
  return [...new Set((await git.list(["ls-files", "--unmerged", "-z"])).map((entry) => entry.replace(/^.*?\t/, "")))];
}

/**
 * A repository for one run, which reads the real one's objects and refs but none of the agent's settings. Fetches, pushes
 * and merges happen here, so no setting can redirect one or start a program, and until `keepObjects` nothing has changed.
 */
export class ScratchRepository {
  readonly git: ComputerGit;
  /** The real repository and its work tree. */
  readonly real: ComputerGit;
  /** The same, with this one's objects and an index of its own. */
  readonly staging: ComputerGit;
  readonly realGitDir: string;
  readonly gitDir: string;
  readonly #dir: string;

  private constructor(real: ComputerGit, realGitDir: string) {
    // On the file system of the real objects, to which its own are moved.
    this.#dir = `${realGitDir}/turnhold-scratch`;
    this.gitDir = `${this.#dir}/git`;
    this.real = real;
    this.realGitDir = realGitDir;
    const objects = {
      GIT_OBJECT_DIRECTORY: `${this.gitDir}/objects`,
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(`${realGitDir}/objects`),
    };
    const own = { GIT_DIR: this.gitDir, GIT_CONFIG_GLOBAL: "/dev/null", GIT_LFS_SKIP_SMUDGE: "1" };
    this.git = real.with({ dir: `${this.#dir}/tree`, env: { ...objects, ...own, PATH: real.imagePath } });
    this.staging = real.with({ env: { ...objects, GIT_INDEX_FILE: `${this.#dir}/index` } });
  }

  /** It is gone once `work` has ended, unless that leaves the computer to be destroyed. */
  static async during<Result>(
    real: ComputerGit,
    work: (scratch: ScratchRepository) => Promise<Result>,
  ): Promise<Result> {
    const format = await real.ask(["rev-parse", "--show-object-format"]);
    if (!format) {
      const remedy = "Rewind the session to a turn that had it, or start a new one.";
      throw new GitRefusal("git_failed", `Git finds no repository in ${real.dir}: .git is gone or damaged. ${remedy}`);
    }
    const scratch = new ScratchRepository(real, await real.gitDir());
    const refs = await real.list(["for-each-ref", "--format=%(objectname) %(refname)"]);
    const head = await real.commitOf("HEAD");
    const lines = [...refs, ...(head ? [`${head} refs/scratch/head`] : [])].map((line) => `${line}\n`);
    await real.sh(CREATE, [scratch.#dir, scratch.realGitDir, format], lines.join(""));
    const remove = (): Promise<string> => real.sh('rm -rf "$1"', [scratch.#dir]);
    const result = await work(scratch).catch(async (error: unknown) => {
      if (error instanceof GitRefusal) await remove();
      throw error;
    });
    await remove();
    return result;
  }

  /** Moves all that was fetched or made here to the real repository. No ref of that moves. */
  async keepObjects(): Promise<void> {
    await this.real.sh(KEEP_OBJECTS, [this.#dir, this.realGitDir]);
  }

  /** Notes in the real repository what a branch has on the server. A ref in its way is of a branch that is gone. */
  async track(branch: string, commit: string, how: string): Promise<void> {
    const ref = trackingRef(branch);
    const known = (await this.real.list(["for-each-ref", "--format=%(refname)", "refs/remotes/origin"])).map(
      fromLatin1,
    );
    for (const other of known.filter((name) => name.startsWith(`${ref}/`) || ref.startsWith(`${name}/`)))
      await this.real.run(["update-ref", "--no-deref", "-d", other]);
    await this.real.run(["update-ref", "--create-reflog", "-m", how, ref, commit]);
  }

  /** Gives the real repository the tags that came with a fetch and lead into the history of these commits. */
  async keepTags(tips: string[]): Promise<void> {
    const format = "--format=create %(refname) %(objectname)";
    const had = new Set(await this.real.list(["for-each-ref", "--format=%(refname)", "refs/tags"]));
    const all = await this.git.list(["for-each-ref", format, ...tips.map((tip) => `--merged=${tip}`), "refs/tags"]);
    const lines = all.filter((line) => !had.has(line.split(" ")[1] as string)).map((line) => `${line}\n`);
    // A tag whose name cannot stand beside one of the agent's is not worth the run.
    if (lines.length > 0) await this.real.attempt(["update-ref", "--stdin"], { input: lines.join("") });
  }

  /** Merges two commits, neither of which contains the other. Only files in conflict are written. */
  async merge(ours: string, theirs: string, { favourOurs = false } = {}): Promise<TreeMerge> {
    const { git } = this;
    await this.real.sh(FRESH_TREE, [this.#dir]);
    await git.run(["update-ref", "--no-deref", "HEAD", ours]);
    await git.run(["read-tree", "-m", "-u", ours]);
    const flags = ["--quiet", "--no-commit", "--no-ff", "--no-verify-signatures", "--allow-unrelated-histories"];
    const { ok, complaint } = await git.attempt(["merge", ...flags, ...(favourOurs ? ["-Xours"] : []), theirs]);
    const conflicts = ok ? [] : await unmergedPaths(git);
    if (!ok && conflicts.length === 0) throw gitFailed("git merge", complaint);
    if (!ok && !favourOurs) return { conflicts };
    // What -Xours leaves: a file that one side has deleted, say.
    if (!ok) await git.run(["reset", "--quiet", ...PATHS_FROM_INPUT], literally(conflicts));
    return { tree: await git.run(["write-tree"]), conflicts: [] };
  }
}

export const PATHS_FROM_INPUT = ["--pathspec-from-file=-", "--pathspec-file-nul"];

const literally = (paths: string[]): { input: string } => ({
  input: paths.map((path) => `:(literal)${path}\0`).join(""),
});
