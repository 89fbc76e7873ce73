import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { namesIn, statOf, textIn } from "../config-files.js";

/**
 * A worktree starts from a commit, so it lacks what earlier turns did, and an edit in it is in no diff of the session.
 * In a computer, Claude Code and its subagents therefore work in place.
 */

export const WORKTREE_TOOLS = ["EnterWorktree", "ExitWorktree"];

const FRONT_MATTER = /^---\s*\n[\s\S]*?\n---/;
const NAME = /^name:[ \t]*["']?([^"'\s]+).*$/m;
const ISOLATION = /^isolation:.*\r?\n/m;
const MAX_DEPTH = 4;

function definitionsIn(dir: string, depth = 0): string[] {
  return namesIn(dir).flatMap((name) => {
    const path = join(dir, name);
    if (name.endsWith(".md")) return textIn(path) ?? [];
    return depth < MAX_DEPTH && statOf(path)?.isDirectory() ? definitionsIn(path, depth + 1) : [];
  });
}

/**
 * No option overrides the `isolation` of a subagent's file, and the workspace's files outrank all others. So each such
 * subagent is copied without that line, under a new name. Later folders win. Returns the new names by the old.
 */
export function copyWorktreeAgents(dirs: string[], into: string): Map<string, string> {
  const definitions = new Map<string, { head: string; body: string }>();
  for (const text of dirs.flatMap((dir) => definitionsIn(dir))) {
    const head = FRONT_MATTER.exec(text)?.[0] ?? "";
    const name = NAME.exec(head)?.[1];
    if (name) definitions.set(name, { head, body: text.slice(head.length) });
  }
  const copies = new Map<string, string>();
  for (const [name, { head, body }] of definitions) {
    if (!ISOLATION.test(head)) continue;
    const copy = `${name}-in-place`;
    const text = head.replace(ISOLATION, "").replace(NAME, () => `name: ${JSON.stringify(copy)}`) + body;
    mkdirSync(into, { recursive: true, mode: 0o700 });
    writeFileSync(join(mkdtempSync(join(into, "in-place-")), "agent.md"), text);
    copies.set(name, copy);
  }
  return copies;
}
