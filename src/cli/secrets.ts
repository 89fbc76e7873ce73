import { TurnholdError } from "../core/errors.js";
import type { SecretRule } from "../core/secret-rule.js";

/** Each is `<host>[/path]=[<header>:]<VARIABLE>`. */
export interface SecretFlags {
  secret?: string[];
  setupSecret?: string[];
}

const FORM = /^(?:https?:\/\/)?([^/=]+)(\/[^=]*)?=(?:([\w-]+):)?([A-Za-z_]\w*)$/;

function headersOf(header: string | undefined, value: string): Record<string, string> {
  if (header === undefined) return { authorization: `Bearer ${value}` };
  if (header.toLowerCase() === "basic") return { authorization: `Basic ${Buffer.from(value).toString("base64")}` };
  return { [header]: value };
}

/** No error repeats what follows the host: the shell may have put the secret itself there. */
function ruleOf(flag: string, text: string, env: NodeJS.ProcessEnv): SecretRule {
  const refusal = (problem: string): TurnholdError =>
    new TurnholdError(
      "invalid_settings",
      `${flag} ${problem}. Give the variable's name, with no $, and not its value: ${flag} npm.example.com=NPM_TOKEN`,
    );
  const [, host, path, header, variable] = FORM.exec(text) ?? [];
  if (!host || !variable || host.includes("@")) throw refusal("takes a host and an environment variable");
  const value = Object.hasOwn(env, variable) ? env[variable]?.trim() : undefined;
  if (!value) throw refusal(`names a variable for ${host} that is empty or not exported`);
  const headers = headersOf(header, value);
  return { host, paths: path && path !== "/" ? [path] : undefined, headers: () => headers };
}

/** The library's `secrets`. A command line is visible to other users, so it only says which variable has each value. */
export function secretsOf({ secret = [], setupSecret = [] }: SecretFlags, env: NodeJS.ProcessEnv): SecretRule[] {
  // Sorted, because environments are shared only among agents whose rules are the same.
  return [
    ...setupSecret.toSorted().map((text) => ({ ...ruleOf("--setup-secret", text, env), during: "setup" as const })),
    ...secret.toSorted().map((text) => ruleOf("--secret", text, env)),
  ];
}
