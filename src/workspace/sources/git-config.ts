import { appendFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fromLatin1, toLatin1 } from "../../guest/protocol/entries.js";
import { gitIn, linesOf } from "./git.js";

/** Keys and values, in Latin-1. A key may come several times, and the last one counts. */
export type Config = [key: string, value: string][];

export const settingOf = (config: Config, key: string): string | undefined =>
  config.findLast(([name]) => name === key)?.[1];

/** All that the user's own git reads in `dir`. Listing it runs none of the programs that it names. */
export async function readConfig(dir: string, signal: AbortSignal | undefined): Promise<Config> {
  const { GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = process.env;
  const own = { GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM, GIT_CONFIG_COUNT: "0" };
  return parseConfig(await gitIn(dir, signal, {}, own)("-c", "safe.directory=*", "config", "--list", "-z"));
}

/** What `git config --list -z` printed. */
export function parseConfig(listed: Buffer): Config {
  return linesOf(listed, "\0").map((line) => {
    const cut = line.indexOf("\n");
    return cut < 0 ? [line, "true"] : [line.slice(0, cut), line.slice(cut + 1)];
  });
}

/** The user's own list of what git ignores everywhere, which is where many keep `.env`, or of attributes. */
export function globalFile(config: Config, top: string, name: "ignore" | "attributes"): string {
  const named = settingOf(config, name === "ignore" ? "core.excludesfile" : "core.attributesfile");
  if (named === undefined) return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git", name);
  return named ? resolve(top, fromLatin1(named).replace(/^~(?=\/)/, homedir)) : "/dev/null";
}

/** The settings that decide what counts as changed. None holds a path, a program or a secret. */
const HARMLESS = new RegExp(
  `^(${[
    "core\\.(autocrlf|eol|safecrlf|filemode|symlinks|quotepath|whitespace|checkroundtripencoding)",
    "status\\.(showuntrackedfiles|renames|renamelimit|aheadbehind)",
    "diff\\.(renames|renamelimit|ignoresubmodules)",
    "submodule\\..+\\.ignore",
  ].join("|")})$`,
);

/** Undefined for a path of this host, and for any form in which a secret could not be told from the rest. */
function withoutCredentials(url: string): string | undefined {
  if (/^(git@)?\w[\w.-]+:[\w.~/][\w.~/+-]*$/.test(url) && !url.includes("://")) return url;
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  // An @ in the path is what is left of a password that has a slash in it.
  if (!parsed || !/^(https?|ssh|git):$/.test(parsed.protocol) || url.split("@").length > (parsed.username ? 2 : 1))
    return undefined;
  const user = parsed.protocol === "ssh:" && parsed.username === "git" ? "git@" : "";
  return `${parsed.protocol}//${user}${parsed.host}${parsed.pathname}`;
}

/** What a copy of a repository may keep of its configuration. `branches` are those that it has. */
export function portableConfig(config: Config, branches: Set<string>): Config {
  // The name of a remote may itself be a URL.
  const isRemote = (name: string): boolean => /^[^:@]+$/.test(name);
  return config.flatMap(([key, value]): Config => {
    const [, section, name = "", field] = /^(\w+)\.(.+)\.(\w+)$/s.exec(key) ?? [];
    const kind = `${section}.${field}`;
    if (kind === "submodule.url") return [[`submodule.${name}.active`, "true"]];
    if (kind === "remote.url") {
      const url = isRemote(name) && withoutCredentials(value);
      return url ? [[key, url]] : [];
    }
    const isKept =
      HARMLESS.test(key) ||
      (kind === "remote.fetch" && isRemote(name)) ||
      (branches.has(`refs/heads/${name}`) &&
        (kind === "branch.merge" || (kind === "branch.remote" && isRemote(value))));
    return isKept ? [[key, value]] : [];
  });
}

/** Adds to the configuration of the repository in `dir`, in one write and not a process for each setting. */
export async function addConfig(dir: string, config: Config): Promise<void> {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  let [text, open] = ["", ""];
  for (const [key, value] of config) {
    const [first, last] = [key.indexOf("."), key.lastIndexOf(".")];
    const header = `[${key.slice(0, first)}${first < last ? ` ${quoted(key.slice(first + 1, last))}` : ""}]\n`;
    text += `${header === open ? "" : header}\t${key.slice(last + 1)} = ${quoted(value)}\n`;
    open = header;
  }
  await appendFile(join(dir, ".git", "config"), text, "latin1");
}

/** The same for keys and values that are text, and not Latin-1. */
export function addTextConfig(dir: string, settings: Record<string, string>): Promise<void> {
  return addConfig(
    dir,
    Object.entries(settings).map(([key, value]) => [toLatin1(key), toLatin1(value)]),
  );
}
