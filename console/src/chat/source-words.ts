import type { RunSummary } from "../../../src/client/index.js";

/** In a run's metadata: the repository or the archive that the console gave it to start from. */
export const SOURCE_FIELD = "console_source";

/** What a turn is doing while the agent has not said anything yet, if it has files to bring in first. */
export function preparationOf({ metadata }: RunSummary): string | undefined {
  const source = metadata[SOURCE_FIELD];
  return typeof source === "string" ? `Bringing in ${source}, and starting the agent…` : undefined;
}

/** Git's usual complaints about a repository, as a cause and a remedy. */
export function repositoryWords(message: string): [cause: string, remedy: string] | undefined {
  const [, url, complaint = ""] = /^(https?:\S+) could not be read \((.*)/s.exec(message) ?? [];
  const [, ref] = /(?:couldn't find remote ref|not our ref) ([^\s)]+)/.exec(complaint) ?? [];
  const again = "Check it, and give the repository again with your next message.";
  if (ref) return [`${url} has no branch, tag or commit “${ref}”.`, again];
  if (/not found|could not read Username|Authentication failed|error: 40[134]/i.test(complaint))
    return [`There is no repository at ${url}, or this server has no access to it.`, again];
  if (/Could not resolve|Failed to connect|Could not connect|timed out/i.test(complaint))
    return [`The server could not reach ${url}.`, "Check the address, or try again in a while."];
  return undefined;
}
