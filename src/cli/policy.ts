import type { HarnessAgentOptions } from "../agents/harness/options.js";
import { TurnholdError } from "../core/errors.js";
import type { GitIdentity } from "../core/git-identity.js";
import { flagOf } from "./flags.js";
import { type SecretFlags, secretsOf } from "./secrets.js";
import { note } from "./terminal.js";

/** The flags that say what an agent may do. */
export interface PolicyFlags extends SecretFlags {
  /** False: `--no-require-approval`. */
  requireApproval?: string[] | false;
  maxTokens?: number;
  gitIdentity?: string;
  setupAllowHost?: string[];
  allowRepo?: string[];
  allowPush?: string[];
}

/** At a `/`, so that `https://example.com/acme` does not also allow `https://example.com/acme-evil`. */
const isBelow = (url: string, prefix: string): boolean =>
  url === prefix || url.startsWith(prefix.endsWith("/") ? prefix : `${prefix}/`);

/** The library's `gitToken`, from the environment. A variable outlives the command that it was set for, so it must say whose it is. */
export function gitTokenIn(env: NodeJS.ProcessEnv): (url: string) => string | undefined {
  const { TURNHOLD_GIT_TOKEN: token, TURNHOLD_GIT_TOKEN_URL: given = "" } = env;
  if (!token) return () => undefined;
  const scope = URL.canParse(given) ? new URL(given) : undefined;
  if (!scope || !/^https?:$/.test(scope.protocol) || scope.href !== scope.origin + scope.pathname) {
    throw new TurnholdError(
      "invalid_settings",
      "TURNHOLD_GIT_TOKEN is set, but not where it may be sent. Set TURNHOLD_GIT_TOKEN_URL to a plain https or http URL, such as https://git.example.com/acme.",
    );
  }
  return (url) => {
    if (isBelow(url, scope.href)) return token;
    if (/^https?:/.test(url)) note(`Fetching ${url} without the token: it is not below TURNHOLD_GIT_TOKEN_URL.`);
    return undefined;
  };
}

function parseGitIdentity(text: string): GitIdentity {
  const [, name, email] = /^([^<>]*)<([^<>]*)>\s*$/.exec(text) ?? [];
  if (name?.trim() && email?.trim()) return { name: name.trim(), email: email.trim() };
  throw new TurnholdError(
    "invalid_settings",
    '--git-identity needs a name and an address, such as "Ada <ada@example.com>".',
  );
}

/** A pattern names branches unless it begins with `refs/`. As in a refspec, `*` stands for any text, slashes too. */
function refPattern(text: string): RegExp {
  if (!/^[^\p{Cc}\s:~^?[\\]+$/u.test(text) || text.endsWith("/")) {
    const message = `--allow-push takes a branch's name or a pattern with *, such as "bot/*", and not "${text}".`;
    throw new TurnholdError("invalid_settings", message);
  }
  const whole = text.startsWith("refs/") ? text : `refs/heads/${text}`;
  return new RegExp(`^${whole.replace(/[$()+.\]{|}]/g, "\\$&").replace(/\*+/g, ".*")}$`, "s");
}

export function policyOf(flags: PolicyFlags & { sandbox?: string }, maxAgeSeconds?: number): HarnessAgentOptions {
  const { requireApproval, maxTokens, setupAllowHost, allowRepo } = flags;
  const needsSandbox = (["allowPush", "secret", "setupSecret"] as const).find((name) => flags[name]);
  if (needsSandbox && flags.sandbox === "none")
    throw new TurnholdError("invalid_settings", `${flagOf(needsSandbox)} has no effect with --sandbox none.`);
  const pushable = flags.allowPush?.map(refPattern);
  const secrets = secretsOf(flags, process.env);
  const workspaces = {
    maxAgeSeconds,
    allowPush: pushable && ((_url: string, ref: string) => pushable.some((pattern) => pattern.test(ref))),
    allowRepository: allowRepo && ((url: string) => allowRepo.some((prefix) => isBelow(url, prefix))),
    gitToken: gitTokenIn(process.env),
    setupNetwork: setupAllowHost && { allow: setupAllowHost },
  };
  // Without a sandbox, the agent refuses by name what would have no effect.
  const unused = flags.sandbox === "none" && !allowRepo && !setupAllowHost;
  const gitIdentity = flags.gitIdentity === undefined ? undefined : parseGitIdentity(flags.gitIdentity);
  return {
    requireApproval: requireApproval || undefined,
    maxTokens,
    gitIdentity,
    secrets: secrets.length > 0 ? secrets : undefined,
    workspaces: unused ? undefined : workspaces,
  };
}
