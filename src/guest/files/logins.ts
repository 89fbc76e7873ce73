import { realpathSync } from "node:fs";
import { native } from "./paths.js";

/**
 * The harnesses that run turns keep their logins in /runtime. These are what they leave in HOME when a set-up command
 * or the agent runs one by hand: logins, copies of the environment, and keys of running sessions.
 */
const SECRET_NAMES: Record<string, RegExp> = {
  "": /^\.claude\.json\./,
  "/.claude": /^(\.credentials\.json.*|\.claude\.json\..*|backups|shell-snapshots|session-env|sessions|ide|daemon)$/,
  "/.codex": /^(auth\.json.*|\.credentials\.json.*|secrets|shell_snapshots)$/,
  "/.config/anthropic": /^credentials$/,
  // What MCP servers printed.
  "/.cache": /^claude-cli-nodejs$/,
};

/** These hold a login among settings that must be kept, such as MCP servers. */
const MIXED_FILES = [".claude.json", ".claude/.claude.json", ".claude/.config.json"];
const LOGIN_KEYS = ["primaryApiKey", "customApiKeyResponses", "oauthAccount"];

export interface Logins {
  /** By the folder's path, the names in it that no checkpoint holds. */
  omitted: Map<string, RegExp[]>;
  /** The paths of files that pass through {@link withoutLogin}. */
  mixed: Set<string>;
}

/** As it is, if it is absent or a mode hides it: a scan widens modes, and would come to it. */
function realPathOf(path: string): string {
  try {
    return realpathSync.native(native(path), "latin1");
  } catch {
    return path;
  }
}

/** Where they are now. Links are followed, since `~/.claude` is often one into a folder of dotfiles. */
export function findLogins(home: string): Logins {
  const omitted = new Map<string, RegExp[]>();
  for (const [folder, names] of Object.entries(SECRET_NAMES)) {
    const path = realPathOf(home + folder);
    omitted.set(path, [...(omitted.get(path) ?? []), names]);
  }
  return { omitted, mixed: new Set(MIXED_FILES.map((file) => realPathOf(`${home}/${file}`))) };
}

/** Undefined if it holds no login. */
export function withoutLogin(file: Buffer): Buffer | undefined {
  if (!LOGIN_KEYS.some((key) => file.includes(`"${key}"`))) return undefined;
  try {
    const config: Record<string, unknown> = JSON.parse(file.toString());
    for (const key of LOGIN_KEYS) delete config[key];
    return Buffer.from(JSON.stringify(config, null, 2));
  } catch {
    // It was cut short, so Claude Code could read nothing of it either.
    return Buffer.from("{}");
  }
}
