import { realpathSync } from "node:fs";
import { HARNESSES } from "../../harness/definitions.js";
import { native } from "./paths.js";

/**
 * The harnesses that run turns keep their logins in /runtime. These are what they leave in HOME when a set-up command
 * or the agent runs one by hand: logins, copies of the environment, and keys of running sessions.
 */
const SECRET_NAMES = Object.values(HARNESSES).flatMap(({ homeSecrets }) => Object.entries(homeSecrets));
const MIXED_FILES = Object.values(HARNESSES).flatMap(({ homeLogins }) => homeLogins?.files ?? []);
const LOGIN_KEYS = Object.values(HARNESSES).flatMap(({ homeLogins }) => homeLogins?.keys ?? []);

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
  for (const [folder, names] of SECRET_NAMES) {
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
    // It was cut short, so the harness could read nothing of it either.
    return Buffer.from("{}");
  }
}
