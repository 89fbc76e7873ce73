import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import { accessTo } from "../../src/turn/repository-access.js";
import { repositoryEntries } from "../../src/workspace/sources/repository.js";
import { scratchDir } from "./agents.js";

export function shellWith(HOME) {
  const env = { PATH: process.env.PATH, HOME, GIT_CONFIG_NOSYSTEM: "1", GIT_EDITOR: "true" };
  return (cwd, script, input?) =>
    execFileSync("sh", ["-c", script], { cwd, env, input, encoding: "utf8", stdio: "pipe" });
}

/** Writes what a computer would be sent into a folder, which spares starting one. Gives a shell there, with an empty HOME. */
export async function unpacked(entries) {
  const dir = scratchDir();
  const placeOf = (path) => Buffer.from(`${dir}/${path}`, "latin1");
  for await (const { type, path, mode, mtimeMs, target, content } of entries) {
    mkdirSync(placeOf(type === "folder" ? path : dirname(path)), { recursive: true });
    if (type === "link") symlinkSync(Buffer.from(target, "latin1"), placeOf(path));
    if (type === "file") writeFileSync(placeOf(path), await buffer(content), { mode });
    if (type === "file" && mtimeMs) utimesSync(placeOf(path), new Date(mtimeMs), new Date(mtimeMs));
  }
  return (script) => shellWith(scratchDir())(dir, script);
}

/** Fetches as a run would, under these `workspaces` options. Gives a shell in the result, and all that was reported. */
export async function fetched(url, { gitToken, allowRepository, limits, ...options } = {}) {
  const { signal = new AbortController().signal } = options;
  const access = accessTo(url, { gitToken: async (asked) => gitToken?.(asked), allowRepository, signal });
  const seen = { warnings: [], progress: [], checkout: undefined };
  const entries = repositoryEntries(
    { url },
    access,
    { maxBytes: 8 << 20, maxEntries: 2000, ...limits },
    {
      onWarning: (text) => seen.warnings.push(text),
      onProgress: (progress) => seen.progress.push(progress),
      onCheckout: (checkout) => (seen.checkout = checkout),
      ...options,
    },
  );
  return { sh: await unpacked(entries), ...seen };
}

/**
 * Runs a script in a new folder, where `repo NAME` makes a repository with the file `NAME.txt` and enters it, `save`
 * commits, and `link PATH URL [NAME]` declares a submodule at the HEAD of the repository `lib`. Gives that folder.
 */
export function repositories(script) {
  const root = scratchDir();
  shellWith(root)(
    root,
    `set -e
    printf '%s\\n' '[user] name = Test' 'email = test@example.com' '[protocol "file"] allow = always' \\
      '[maintenance] auto = false' '[init] templateDir =' > .gitconfig
    save() { git add -A; git commit -q --allow-empty -m Work; }
    repo() { cd; git init -qb trunk $FORMAT $1; cd $1; echo $1 > $1.txt; save; }
    link() { mkdir -p "./$1"; git update-index --add --cacheinfo "160000,$(git -C ~/lib rev-parse HEAD),$1"
      git config -f .gitmodules "submodule.\${3:-$1}.path" "$1"; git config -f .gitmodules -- "submodule.\${3:-$1}.url" "$2"; }
    ${script}`,
  );
  return root;
}
