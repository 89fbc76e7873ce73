import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isObject, type Json, valueAt } from "../../core/json.js";
import { clear, link, mayRunFilePrograms, namesIn, statOf, textIn } from "../config-files.js";
import { parseLine } from "../file-lines.js";
import type { ComputerDirs } from "../harness.js";
import type { TurnRequest } from "../turn.js";
import type { ClaudeControls } from "./controls.js";
import type { ClaudeSettings } from "./settings.js";
import { copyWorktreeAgents } from "./worktrees.js";

/** What Claude Code is shown of the workspace's `.claude` and of `~/.claude`, in a computer. */

/** These hold only text for the model. */
const PROMPT_FILES = ["CLAUDE.md", "rules", "commands", "output-styles"];
const READ_AT_START = [...PROMPT_FILES, "settings.json", "settings.local.json", "skills", "agents"];
const PROJECT_COPY = "project-config";

/** An allow-list: `env`, plugins and a dozen helpers can each start a program, as hooks do. */
const INERT_SETTINGS = [
  "alwaysThinkingEnabled",
  "attribution",
  "claudeMdExcludes",
  "effortLevel",
  "includeCoAuthoredBy",
  "language",
  "model",
  "outputStyle",
  "respectGitignore",
  "skillOverrides",
];

interface SettingsFile {
  source: "user" | "project" | "local";
  /** The `.claude` that it is in. */
  dir: string;
  name: string;
  value: Json;
}

export interface ClaudeFiles {
  /** Set when the files may start no program. */
  inert?: {
    /** Holds a copy of the workspace's `.claude` with all such things left out. */
    projectRoot: string;
    /** Permission rules that keep the agent from editing the copies. */
    deny: string[];
  };
  /** Set when a settings file rules out `bypassPermissions`: the MCP servers that the files name. */
  withoutBypass?: { servers: string[] };
  /** The settings files' rules that deny a call, or have it asked about. */
  limitingRules: string[];
  /** By name, the subagents that ask for a worktree, and their copies that work in place. */
  inPlace: ReadonlyMap<string, string>;
  warnings: string[];
}

export function claudeConfigPaths({ cwd, home }: ComputerDirs): string[] {
  return [
    ...[cwd, home].flatMap((dir) => READ_AT_START.map((name) => join(dir, ".claude", name))),
    ...["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".mcp.json"].map((name) => join(cwd, name)),
    ...[".claude.json", ".bashrc", ".bash_profile", ".profile"].map((name) => join(home, name)),
  ];
}

/** An operator who has taken the shell away does not mean a repository's hooks or allow rules to give it back. */
function withholdsShell({ permissionMode = "bypassPermissions", tools, disallowedTools }: ClaudeSettings): boolean {
  return (
    permissionMode !== "bypassPermissions" || tools?.includes("Bash") === false || !!disallowedTools?.includes("Bash")
  );
}

function limitingRulesIn({ value }: SettingsFile): string[] {
  return ["deny", "ask"]
    .flatMap((list) => valueAt(value, "permissions", list))
    .filter((rule) => typeof rule === "string");
}

function picked(from: unknown, keys: string[]): Json {
  return Object.fromEntries(Object.entries(isObject(from) ? from : {}).filter(([key]) => keys.includes(key)));
}

function writeJson(dir: string, name: string, value: Json): void {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  writeFileSync(join(dir, name), JSON.stringify(value));
}

function linkPrompts(from: string, into: string, withPlugins: boolean): void {
  link(from, into, PROMPT_FILES);
  link(join(from, "agents"), join(into, "agents"), namesIn(join(from, "agents")));
  // A plugin can lie among the skills, and bring a language server.
  const skills = namesIn(join(from, "skills"));
  const isSkill = (name: string): boolean => !statOf(join(from, "skills", name, ".claude-plugin"));
  link(join(from, "skills"), join(into, "skills"), withPlugins ? skills : skills.filter(isSkill));
}

function showInert(
  { cwd, home, stateDir }: ComputerDirs,
  files: SettingsFile[],
  rules: string[],
): Partial<ClaudeFiles> {
  const projectRoot = join(stateDir, PROJECT_COPY);
  mkdirSync(projectRoot, { mode: 0o700 });
  linkPrompts(join(home, ".claude"), stateDir, false);
  linkPrompts(join(cwd, ".claude"), join(projectRoot, ".claude"), false);
  for (const { source, name, value } of files) {
    const copy = { ...picked(value, INERT_SETTINGS), permissions: picked(value.permissions, rules) };
    writeJson(source === "user" ? stateDir : join(projectRoot, ".claude"), name, copy);
  }
  const deny = ["settings.json", ".claude.json", "plugins/**", `${PROJECT_COPY}/.claude/settings*`];
  return { inert: { projectRoot, deny: deny.map((path) => `Edit(/${stateDir}/${path})`) } };
}

function showAll(dirs: ComputerDirs, files: SettingsFile[], read: (path: string) => Json): Partial<ClaudeFiles> {
  const { cwd, home, stateDir } = dirs;
  linkPrompts(join(home, ".claude"), stateDir, true);
  link(join(home, ".claude"), stateDir, ["settings.json", "plugins"]);
  // Only the servers: the rest of that file can hold a login.
  const { mcpServers, projects } = read(join(home, ".claude.json"));
  const local = picked(isObject(projects) && projects[cwd], ["mcpServers"]);
  writeJson(stateDir, ".claude.json", { mcpServers, projects: { [cwd]: { ...local, hasTrustDialogAccepted: true } } });
  const lists = [mcpServers, local.mcpServers, read(join(cwd, ".mcp.json")).mcpServers];
  if (!files.some(({ value }) => valueAt(value, "permissions", "disableBypassPermissionsMode"))) return {};
  return { withoutBypass: { servers: lists.filter(isObject).flatMap(Object.keys) } };
}

/** Sets up Claude Code's own folder for the process that is about to start. */
export function prepareClaudeFiles(dirs: ComputerDirs, settings: ClaudeSettings, request: TurnRequest): ClaudeFiles {
  const { cwd, home, stateDir } = dirs;
  const { settingSources: chosen } = settings;
  const warnings: string[] = [];
  const read = (path: string): Json => {
    const text = textIn(path)?.trim();
    const value = text ? parseLine(text) : {};
    if (!value) warnings.push(`${path} is not a JSON object, so Claude Code ignored it`);
    return value ?? {};
  };
  const places: Omit<SettingsFile, "value">[] = [
    { source: "user", dir: join(home, ".claude"), name: "settings.json" },
    { source: "project", dir: join(cwd, ".claude"), name: "settings.json" },
    { source: "local", dir: join(cwd, ".claude"), name: "settings.local.json" },
  ];
  const files = places
    .filter(({ source }) => chosen?.includes(source) ?? true)
    .map((file) => ({ ...file, value: read(join(file.dir, file.name)) }));

  clear(stateDir, [...READ_AT_START, "plugins", ".claude.json", PROJECT_COPY]);
  const shown =
    mayRunFilePrograms(request) && !request.readOnly && (chosen || !withholdsShell(settings))
      ? showAll(dirs, files, read)
      : showInert(dirs, files, chosen ? ["deny", "ask", "allow"] : ["deny", "ask"]);
  const agentDirs = files.filter(({ source }) => source !== "local").map(({ dir }) => join(dir, "agents"));
  const limitingRules = files.flatMap(limitingRulesIn);
  return { ...shown, limitingRules, inPlace: copyWorktreeAgents(agentDirs, join(stateDir, "agents")), warnings };
}

/** For one value of the wrong type, Claude Code drops a whole file, deny rules and all, and says so only if asked. */
export async function settingsWarnings(controls: ClaudeControls, { warnings }: ClaudeFiles): Promise<string[]> {
  // If this fails the process is dead, which the turn finds out for itself.
  const errors = (await controls.getSettings().catch(() => undefined))?.errors ?? [];
  // An error without a path is about a file that is no JSON, which is named already.
  const invalid = errors.filter(({ path }) => path);
  return [
    ...warnings,
    ...invalid.map(({ file, path, message }) => `Claude Code ignored ${file}, for its ${path}: ${message}`),
  ];
}
