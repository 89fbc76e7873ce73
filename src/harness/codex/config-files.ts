import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { clear, link, namesIn, statOf, textIn } from "../config-files.js";
import type { ComputerDirs } from "../harness.js";

/** What Codex is shown of the workspace's `.codex` and of `~/.codex`, in a computer. */

const INSTRUCTIONS = ["AGENTS.md", "AGENTS.override.md"];
/** Each can name a program to start. A subagent's role is a config.toml of its own. */
const PROGRAM_FILES = ["config.toml", "hooks.json", "agents"];
const READ_AT_START = [...INSTRUCTIONS, ...PROGRAM_FILES, "skills", "rules"];

export interface CodexFiles {
  /** The workspace is a trusted project, and its hooks and those of HOME need no review. */
  trusted: boolean;
  /** It is trusted, and there is a file that may name a hook or an MCP server. */
  mayNamePrograms: boolean;
}

export function codexConfigPaths({ cwd, home }: ComputerDirs): string[] {
  return [
    ...[cwd, home].flatMap((dir) => [
      ...READ_AT_START.map((name) => join(dir, ".codex", name)),
      join(dir, ".agents/skills"),
    ]),
    ...INSTRUCTIONS.map((name) => join(cwd, name)),
  ];
}

/** Sets up Codex's own folder for the process that is about to start. */
export function prepareCodexFiles({ cwd, home, stateDir }: ComputerDirs, trusted: boolean): CodexFiles {
  const [user, project] = [join(home, ".codex"), join(cwd, ".codex")];
  clear(stateDir, READ_AT_START);
  link(user, stateDir, [...INSTRUCTIONS, "skills", ...(trusted ? PROGRAM_FILES : [])]);
  // Codex reads no rules from a project that it does not trust, and a rule that forbids a command must hold anyway.
  // It also passes over a rules file that is a link.
  const rules = (trusted ? [user] : [user, project])
    .flatMap((dir) => namesIn(join(dir, "rules")).map((name) => join(dir, "rules", name)))
    .filter((path) => path.endsWith(".rules"));
  if (rules.length > 0) mkdirSync(join(stateDir, "rules"));
  for (const [index, path] of rules.entries())
    writeFileSync(join(stateDir, "rules", `${index}.rules`), textIn(path) ?? "");
  const present = [user, project].some((dir) => PROGRAM_FILES.some((name) => statOf(join(dir, name))));
  return { trusted, mayNamePrograms: trusted && present };
}
