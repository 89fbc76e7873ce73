import { callUser } from "../../core/abort.js";
import { TurnholdError } from "../../core/errors.js";
import { type GitIdentity, gitIdentitySchema } from "../../core/git-identity.js";
import { idSchema } from "../../core/ids.js";
import { parse } from "../../core/parse.js";
import type { RunContext } from "../../core/run.js";
import type { HarnessDefinition } from "../../harness/definition.js";
import type { ModelAccess } from "../../harness/turn.js";

/** A value, or a function that chooses it for each turn, on the process that runs the turn. */
export type PerRun<Value> = Value | ((context: RunContext) => Value | undefined | Promise<Value | undefined>);

async function choose(
  name: string,
  source: PerRun<string> | undefined,
  context: RunContext,
): Promise<string | undefined> {
  if (typeof source !== "function") return source;
  const failed = `The agent's ${name} function failed`;
  const chosen = await callUser(() => source(context), context.signal, "credentials_missing", failed);
  if (typeof chosen === "string" && chosen.trim()) return chosen;
  throw new TurnholdError(
    "credentials_missing",
    `The agent's ${name} function gave nothing for this run, and the operator's is never used instead. Return a string.`,
  );
}

/** @internal Neither check repeats the value, which is or may hold a secret. */
export function isBaseUrl(text: string): boolean {
  return URL.canParse(text) && /^https?:$/.test(new URL(text).protocol);
}

function secretOf(harness: HarnessDefinition, key: string, variable?: string): NonNullable<ModelAccess["secret"]> {
  // A key read from a file often ends in a newline.
  const value = key.trim();
  if (!/^[\x21-\x7e]+$/.test(value)) {
    throw new TurnholdError(
      "credentials_missing",
      "The API key holds spaces or other characters that no key has. Copy it again.",
    );
  }
  return { type: harness.isOauthToken?.(value, variable) ? "oauthToken" : "apiKey", value };
}

/** @internal Chooses a turn's key and URL. What the agent leaves unset comes from `env`. Nothing here is stored. */
export async function resolveAccess(
  harness: HarnessDefinition,
  sources: Partial<Record<"apiKey" | "baseUrl", PerRun<string> | undefined>>,
  context: RunContext,
  env: NodeJS.ProcessEnv,
): Promise<ModelAccess> {
  const [key, chosenUrl] = await Promise.all([
    choose("apiKey", sources.apiKey, context),
    choose("baseUrl", sources.baseUrl, context),
  ]);
  const baseUrl = (chosenUrl ?? env[harness.urlVariable])?.trim() || undefined;
  if (baseUrl && !isBaseUrl(baseUrl)) {
    const source = chosenUrl ? "The agent's baseUrl" : harness.urlVariable;
    throw new TurnholdError("invalid_settings", `${source} must be a URL that begins with https:// or http://`);
  }
  if (key) return { secret: secretOf(harness, key), baseUrl };
  const variable = harness.keyVariables.find((name) => env[name]?.trim());
  return { secret: variable ? secretOf(harness, env[variable] ?? "", variable) : undefined, baseUrl };
}

/** @internal Undefined for a repository that needs no token. */
export async function resolveGitToken(
  source: ((url: string, context: RunContext) => string | undefined | Promise<string | undefined>) | undefined,
  url: string,
  context: RunContext,
): Promise<string | undefined> {
  const failed = "The agent's workspaces.gitToken function failed";
  const token = await callUser(() => source?.(url, context), context.signal, "credentials_missing", failed);
  return token?.trim() || undefined;
}

/** @internal Undefined leaves the computer's default. */
export async function resolveGitIdentity(
  source: PerRun<GitIdentity> | undefined,
  context: RunContext,
): Promise<GitIdentity | undefined> {
  if (typeof source !== "function") return source;
  const subject = "The agent's gitIdentity function";
  const chosen = await callUser(() => source(context), context.signal, "invalid_settings", `${subject} failed`);
  return parse(gitIdentitySchema.optional(), chosen, "invalid_settings", `${subject} must return { name, email }`);
}

/** @internal Undefined for the run's user. */
export async function resolveCacheScope(
  source: ((context: RunContext) => string | undefined | Promise<string | undefined>) | undefined,
  context: RunContext,
): Promise<string | undefined> {
  const subject = "The agent's workspaces.cacheScope function";
  const chosen = await callUser(() => source?.(context), context.signal, "invalid_settings", `${subject} failed`);
  return parse(idSchema.optional(), chosen, "invalid_settings", `${subject} must return a name or undefined`);
}
