import { fromLatin1 } from "../../guest/protocol/entries.js";
import { committedConfig } from "./committed-config.js";
import { type Git, linesOf } from "./git.js";
import type { Config } from "./git-config.js";

/** A commit of another repository in a tree. */
export interface Gitlink {
  path: string;
  commit: string;
}

/** What `.gitmodules` says of one. Nothing in it has been checked. */
export interface Declaration {
  name: string;
  url?: string;
  update?: string;
  shallow?: string;
}

export async function listGitlinks(git: Git): Promise<Gitlink[]> {
  return linesOf(await git("ls-files", "-z", "--stage"), "\0").flatMap((line) => {
    const [, commit, path = ""] = /^160000 (\w+) 0\t(.+)$/s.exec(line) ?? [];
    return commit ? { path: fromLatin1(path), commit } : [];
  });
}

export async function readDeclarations(git: Git): Promise<Map<string, Declaration>> {
  return declarationsOf(await committedConfig(git, ".gitmodules"));
}

/** By path. As for git, the last of several values counts, and a path at which the tree has no gitlink means nothing. */
export function declarationsOf(gitmodules: Config): Map<string, Declaration> {
  const byName = new Map<string, Declaration & { path?: string }>();
  for (const [key, value] of gitmodules) {
    const [, name, field = ""] = /^submodule\.(.+)\.(path|url|update|shallow)$/s.exec(key) ?? [];
    if (name !== undefined) byName.set(name, { name, ...byName.get(name), [field]: value });
  }
  return new Map([...byName.values()].map((declaration) => [declaration.path ?? "", declaration]));
}

/**
 * Whether a name or a path stays below the folder that it is joined to, and reads the same in git's own files. U+FFFD
 * stands for bytes that are not UTF-8.
 */
export function isPlainPath(path: string): boolean {
  const isPlainName = (name: string): boolean => !/^(\.{0,2}|\.git)$|\s$/i.test(name) && Buffer.byteLength(name) <= 255;
  return path.length <= 1024 && !/^-|[\p{Cc}\p{Cf}\\\uFFFD]/u.test(path) && path.split("/").every(isPlainName);
}

/** Whether one's repository would lie in the other's, and could be its hooks. The host's file system may fold case. */
export function namesOverlap(a: string, b: string): boolean {
  const [x = "", y = ""] = [a, b].map((name) => `${name.normalize("NFKD").toUpperCase().toLowerCase()}/`);
  return x.startsWith(y) || y.startsWith(x);
}
