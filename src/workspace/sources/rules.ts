import { lstatSync } from "node:fs";
import { join } from "node:path";
import { matchGlob, parseGlob } from "../diff/glob.js";
import { globalFile } from "./git-config.js";
import { placeIn, readOptional } from "./new-repository.js";
import type { WorkTree } from "./work-tree.js";

/** What is left of a pattern's parts after a folder's names. `**` leaves more than one possibility. */
function remainders(parts: string[], names: string[]): string[][] {
  const [part, ...rest] = parts;
  if (part === undefined) return [];
  if (names.length === 0) return [parts];
  if (part === "**") return [...remainders(rest, names), ...remainders(parts, names.slice(1))];
  const glob = parseGlob(part);
  return glob && matchGlob(glob, names.slice(0, 1), 0, () => {}) ? remainders(rest, names.slice(1)) : [];
}

/** The patterns that say from within a folder what `pattern` says from `names` above it. */
function fromWithin(pattern: string, names: string[]): string[] {
  // A stranger may have written it, so a run of spaces is read once, and a run of `**` counts as one.
  const [, negation, body = "", slash] = /^(!?)(.*?)((?:\/|(?<! )) *)$/s.exec(pattern) ?? [];
  if (names.length === 0 || !body.includes("/")) return [pattern];
  const parts = body
    .replace(/^\//, "")
    .split("/")
    .filter((part, at, all) => part !== "**" || all[at - 1] !== "**");
  return remainders(parts, names).map((rest) => `${negation}/${rest.join("/")}${slash}`);
}

function ignoresFromWithin(text: string, names: string[]): string[] {
  return rulesIn(text).flatMap((line) => fromWithin(line, names));
}

function attributesFromWithin(text: string, names: string[]): string[] {
  return rulesIn(text).flatMap((line) => {
    const [, quoted, bare = "", attributes] = /^\s*(?:"((?:[^"\\]|\\.)*)"|(\S*))(.*)$/s.exec(line) ?? [];
    const quote = quoted === undefined ? "" : '"';
    return fromWithin(quoted ?? bare, names).map((pattern) => `${quote}${pattern}${quote}${attributes}`);
  });
}

const rulesIn = (text: string): string[] =>
  text
    .replace(/^\xef\xbb\xbf/, "")
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "" && !line.startsWith("#"));

export interface OuterRules {
  ignores: string;
  /** Those that the folder's own `.gitattributes` override. */
  attributes: string;
  /** Those that override them. */
  infoAttributes: string;
}

/** The rules that bear on a folder from outside it: the user's, the repository's own, and those of the folders above. */
export async function outerRules({ config, top, commonDir, prefix }: WorkTree): Promise<OuterRules> {
  const names = prefix.split("/").slice(0, -1);
  type Source = [file: string | Buffer, below: string[]];
  const above = (name: string): Source[] =>
    names
      .map((_, depth): Source => [placeIn(top, [...names.slice(0, depth), name].join("/")), names.slice(depth)])
      // Git follows no link to these, and one in a stranger's repository could lead to any file of this host.
      .filter(([file]) => lstatSync(file, { throwIfNoEntry: false })?.isFile());
  // In each list, a later file overrides an earlier one.
  const gather = async (translate: typeof ignoresFromWithin, sources: Source[]): Promise<string> => {
    const lines = await Promise.all(sources.map(async ([file, below]) => translate(await readOptional(file), below)));
    return lines.flatMap((some) => some.map((line) => `${line}\n`)).join("");
  };
  return {
    ignores: await gather(ignoresFromWithin, [
      [globalFile(config, top, "ignore"), names],
      [join(commonDir, "info/exclude"), names],
      ...above(".gitignore"),
    ]),
    attributes: await gather(attributesFromWithin, [
      [globalFile(config, top, "attributes"), names],
      ...above(".gitattributes"),
    ]),
    infoAttributes: await gather(attributesFromWithin, [[join(commonDir, "info/attributes"), names]]),
  };
}
