import { mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { hasCode, messageOf } from "../../core/errors.js";
import { readSubmoduleUrl, refusalOfTransport, repositoryAddress } from "../../core/repository-url.js";
import { toLatin1 } from "../../guest/protocol/entries.js";
import { clone } from "./clone.js";
import { tooLarge } from "./entries.js";
import { accessForPart, type Clone, type FetchJob, quotedName } from "./fetch-job.js";
import { gitIn } from "./git.js";
import { addTextConfig } from "./git-config.js";
import {
  type Declaration,
  type Gitlink,
  isPlainPath,
  listGitlinks,
  namesOverlap,
  readDeclarations,
} from "./gitmodules.js";
import { folderTest, type TreeSize, treeSize } from "./walk.js";

/** Those that are refused count too, since each is a question to the operator's rule. */
export const MAX_SUBMODULES = 256;
export const MAX_SUBMODULE_DEPTH = 8;

/** Each further submodule on such a server would wait as long again. */
const NO_ANSWER = /Failed to connect|Could not resolve host|timed out|Operation too slow/i;

export interface Submodule extends Clone {
  /** Where its `.git` is to go, below its superproject's. */
  gitDir: string;
}

interface Superproject extends Submodule {
  level: number;
  /** Of its submodules that have been fetched. */
  names: string[];
}

class SubmoduleFetch {
  readonly fetched: Superproject[] = [];
  readonly #job: FetchJob;
  readonly #top: Clone;
  readonly #depth: number | undefined;
  readonly #silentOrigins = new Set<string>();
  #size: TreeSize | undefined;
  #tried = 0;
  untried = 0;

  constructor(top: Clone, depth: number | undefined, job: FetchJob) {
    this.#top = top;
    this.#depth = depth;
    this.#job = job;
  }

  async fetchOwn(parent: Superproject): Promise<void> {
    const git = gitIn(parent.dir, this.#job.signal);
    const links = await listGitlinks(git);
    if (links.length === 0) return;
    const declarations = await readDeclarations(git).catch((error: unknown) => {
      const subject = `The submodules in ${quotedName(join(parent.path, ".gitmodules"))} are`;
      return this.#leaveEmpty(subject, `that file cannot be read (${messageOf(error)})`);
    });
    if (!declarations) return;
    for (const link of links) {
      const declaration = declarations.get(link.path);
      if (declaration?.update === "none") continue;
      if (++this.#tried > MAX_SUBMODULES) this.untried++;
      else {
        await this.#fetch(parent, link, declaration).catch((error: unknown) => {
          if (hasCode(error, "checkpoint_too_large")) throw error;
          this.#leaveEmpty(`The submodule ${quotedName(join(parent.path, link.path))} is`, messageOf(error));
        });
      }
    }
  }

  #leaveEmpty(subject: string, cause: string): undefined {
    this.#job.signal?.throwIfAborted();
    this.#job.onWarning(`${subject} left empty: ${cause.replace(/\.$/, "")}.`);
  }

  /** Throws the reason for which it is left empty. */
  async #fetch(parent: Superproject, link: Gitlink, declaration: Declaration | undefined): Promise<void> {
    if (!declaration?.url) throw new Error(".gitmodules gives no URL for it");
    const { name, url: written, shallow = "" } = declaration;
    await checkPlace(parent, name, link.path);
    const url = await this.#allowedUrl(written, parent.url);
    const [dir, path] = [join(parent.dir, link.path), join(parent.path, link.path)];
    await this.#clone({ dir, url, path }, link.commit, /^(true|yes|on|1)$/i.test(shallow) ? 1 : this.#depth);
    await addTextConfig(parent.dir, { [`submodule.${name}.active`]: "true", [`submodule.${name}.url`]: url });
    parent.names.push(name);
    const gitDir = join(parent.gitDir, "modules", name);
    this.fetched.push({ dir, url, path, gitDir, level: parent.level + 1, names: [] });
  }

  async #allowedUrl(written: string, parent: string): Promise<string> {
    const { url, problem } = readSubmoduleUrl(written, parent);
    // It is not quoted, since it may hold a password.
    if (url === undefined) throw new Error(`its URL ${problem}`);
    const refusal = refusalOfTransport(url, parent) ?? (await this.#job.access.refusalOfSubmodule(url));
    if (refusal) throw new Error(`${url} is refused, since ${refusal}`);
    return url;
  }

  async #clone({ dir, url, path }: Clone, commit: string, depth: number | undefined): Promise<void> {
    const { limits, onProgress } = this.#job;
    const { origin } = repositoryAddress(url);
    if (this.#silentOrigins.has(origin)) throw new Error(`${origin} did not answer for an earlier submodule`);
    this.#size ??= await treeSize(this.#top.dir);
    const size = this.#size;
    const label = `Submodule ${quotedName(path)}`;
    const job: FetchJob = {
      ...this.#job,
      access: accessForPart(this.#job),
      limits: { ...limits, maxBytes: limits.maxBytes - size.bytes, maxEntries: limits.maxEntries - size.entries },
      onProgress: (progress) => onProgress({ ...progress, message: `${label}: ${progress.message}` }),
    };
    onProgress({ stage: "fetch", message: label });
    try {
      await clone(dir, { url, ref: commit, depth }, job, { searchBranches: true });
    } catch (error) {
      if (hasCode(error, "checkpoint_too_large")) {
        const both = `maxBytes is ${limits.maxBytes}, and maxEntries ${limits.maxEntries}`;
        throw tooLarge(`The repository, with its submodule ${quotedName(path)},`, both);
      }
      await rm(dir, { recursive: true, force: true });
      await mkdir(dir);
      if (NO_ANSWER.test(messageOf(error))) this.#silentOrigins.add(origin);
      throw new Error(`${url} could not be read (${messageOf(error)})`);
    }
    const added = await treeSize(dir);
    this.#size = { bytes: size.bytes + added.bytes, entries: size.entries + added.entries };
  }
}

async function checkPlace({ dir, level, names }: Superproject, name: string, path: string): Promise<void> {
  if (level >= MAX_SUBMODULE_DEPTH)
    throw new Error(`submodules are fetched at most ${MAX_SUBMODULE_DEPTH} levels deep`);
  if (!isPlainPath(name)) throw new Error(`its name ${quotedName(name)} is not a plain relative path`);
  const other = names.find((it) => namesOverlap(it, name));
  if (other) throw new Error(`its name ${quotedName(name)} overlaps that of ${quotedName(other)}`);
  // A tree can hold a link and a folder of one name, or of names that this host does not tell apart.
  const isFolder = isPlainPath(path) && (await folderTest(dir)(toLatin1(path)));
  if (!isFolder || (await readdir(join(dir, path))).length > 0)
    throw new Error("its path is not a plain one to an empty folder");
}

/**
 * Checks out the submodules of `top`, and theirs, each as a repository of its own. `git submodule` is not used: it would
 * act on `.gitmodules` unchecked. Each comes after its superproject.
 */
export async function fetchSubmodules(top: Clone, depth: number | undefined, job: FetchJob): Promise<Submodule[]> {
  const fetch = new SubmoduleFetch(top, depth, job);
  await fetch.fetchOwn({ ...top, gitDir: join(top.dir, ".git"), level: 0, names: [] });
  // The list grows meanwhile, so a level is finished before the next takes of what is allowed.
  for (const submodule of fetch.fetched) await fetch.fetchOwn(submodule);
  if (fetch.untried > 0)
    job.onWarning(`At most ${MAX_SUBMODULES} submodules are fetched. Left empty: ${fetch.untried} more.`);
  return fetch.fetched;
}

/** Moves each repository into its superproject's, where `git submodule update` would have put it. */
export async function absorbSubmodules(submodules: Submodule[]): Promise<void> {
  for (const { dir, gitDir } of submodules) {
    await addTextConfig(dir, { "core.worktree": relative(gitDir, dir) });
    await mkdir(dirname(gitDir), { recursive: true });
    await rename(join(dir, ".git"), gitDir);
    await writeFile(join(dir, ".git"), `gitdir: ${relative(dir, gitDir)}\n`, { flag: "wx" });
  }
}
