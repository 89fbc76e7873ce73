import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Options, Settings } from "@anthropic-ai/claude-agent-sdk";
import { type Json, parseObject, valueAt } from "../../core/json.js";
import { textIn } from "../config-files.js";

/** The settings that are given as an option, which outrank every file. */
export function ownSettings({ settings = {}, cwd = "." }: Options): Settings {
  if (typeof settings !== "string") return settings;
  return JSON.parse(settings.trimStart().startsWith("{") ? settings : readFileSync(resolve(cwd, settings), "utf8"));
}

/** All the settings that a process with these options reads, but for an administrator's. The first outranks the rest. */
export function settingsInForce(options: Options): Json[] {
  const { env = {}, cwd = ".", projectConfigRoot = cwd, settingSources = [] } = options;
  const paths = {
    local: join(projectConfigRoot, ".claude", "settings.local.json"),
    project: join(projectConfigRoot, ".claude", "settings.json"),
    user: join(env.CLAUDE_CONFIG_DIR ?? join(env.HOME ?? homedir(), ".claude"), "settings.json"),
  };
  const files = (["local", "project", "user"] as const)
    .filter((source) => settingSources.includes(source))
    .map((source) => parseObject(textIn(paths[source]) ?? "") ?? {});
  return [ownSettings(options), ...files];
}

/** The model that a new conversation would get. A resumed one that is told none keeps the model of its last reply. */
export function defaultModel(options: Options): string | undefined {
  const settings = settingsInForce(options);
  // The main agent's definition may name one.
  if (options.agent || settings.some(({ agent }) => agent)) return undefined;
  const variables = options.env?.CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST ? [options] : [...settings, options];
  const named = [
    ...variables.map((each) => valueAt(each, "env", "ANTHROPIC_MODEL")),
    ...settings.map(({ model }) => model),
  ];
  return named.find((model): model is string => typeof model === "string" && model !== "") ?? "default";
}
