// Which of a release's names its manual showed. They are recorded with the release, so the check needs no git history.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { nameOf } from "./breaks.js";

const SHOWN = join(import.meta.dirname, "shown");

const isManual = (path) => /\.(md|[cm]?[jt]sx?)$/.test(path) && !/(^|\/)(node_modules\/|\.)/.test(path);

function manualFiles(root) {
  const inside = (folder) => readdirSync(join(root, folder), { recursive: true }).map((path) => join(folder, path));
  const folders = readdirSync(root).filter((name) => name === "docs" || name === "examples");
  return ["README.md", ...folders.flatMap(inside).filter(isManual)];
}

/** In prose, "Commit" may only begin a sentence. A word counts there if it cannot be English, such as ClaudeAgent. */
const CODE_IN_MARKDOWN = /```[\s\S]*?```|`[^`]+`|\w*(?:[a-z\d][A-Z]|_)\w*/g;

function codeWords(root) {
  const code = manualFiles(root).flatMap((path) => {
    const text = readFileSync(join(root, path), "utf8");
    return path.endsWith(".md") ? (text.match(CODE_IN_MARKDOWN) ?? []) : text;
  });
  const text = code.join(" ");
  // A command's name may have hyphens.
  return new Set([/\w+/g, /[\w-]+/g].flatMap((word) => text.match(word) ?? []));
}

/** The names in a release's snapshots that the manual in this folder shows. */
export function shownNames(release, root) {
  const words = codeWords(root);
  const namesIn = (snapshot) =>
    release.read(snapshot).flatMap(([entry]) => (entry.startsWith("#") ? [] : nameOf(entry)));
  const named = ["types", "commands", "errors"].flatMap(namesIn).filter((name) => words.has(name.split(" ").at(-1)));
  // The manual gives /docs as the reference for the HTTP API, and that shows every route.
  return [...new Set([...named, ...namesIn("routes")])];
}

export const readShown = ({ version }) =>
  readFileSync(join(SHOWN, `${version}.txt`), "utf8")
    .trim()
    .split("\n");

export function writeShown({ version }, names) {
  mkdirSync(SHOWN, { recursive: true });
  writeFileSync(join(SHOWN, `${version}.txt`), `${names.join("\n")}\n`);
}
