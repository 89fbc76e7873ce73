import type { HarnessAgentOptions } from "../components/harness-options.js";

/** The flags that say what an agent may do. */
export interface PolicyFlags {
  requireApproval?: string[];
  maxTokens?: number;
  setupAllowHost?: string[];
  allowRepo?: string[];
}

/** At a `/`, so that `https://example.com/acme` does not also allow `https://example.com/acme-evil`. */
const isBelow = (url: string, prefix: string): boolean =>
  url === prefix || url.startsWith(prefix.endsWith("/") ? prefix : `${prefix}/`);

export function policyOf(flags: PolicyFlags & { sandbox?: string }): HarnessAgentOptions {
  const { requireApproval, maxTokens, setupAllowHost, allowRepo } = flags;
  const workspaces = {
    allowRepository: allowRepo && ((url: string) => allowRepo.some((prefix) => isBelow(url, prefix))),
    gitToken: () => process.env.TURNHOLD_GIT_TOKEN,
    setupNetwork: setupAllowHost && { allow: setupAllowHost },
  };
  // Without a sandbox, the agent refuses by name what would have no effect.
  const unused = flags.sandbox === "none" && !allowRepo && !setupAllowHost;
  return { requireApproval, maxTokens, workspaces: unused ? undefined : workspaces };
}
