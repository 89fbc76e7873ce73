import type { RequestedCall } from "../../core/turn.js";
import type { AppServer } from "./app-server.js";

export interface HookScope {
  server: AppServer;
  threadId: string;
  /** The names of the MCP servers that the agent was given. */
  mcpServers: readonly string[];
}

const spelled = (name: string): string => name.replace(/\W/g, "_");

/** An MCP tool's name, which reaches the hook as a JavaScript identifier. Codex adds a hash where two would clash. */
async function mcpName(name: string, { server, threadId, mcpServers }: HookScope): Promise<string | undefined> {
  const candidates = mcpServers.filter((candidate) => name.startsWith(`mcp__${spelled(candidate)}_`));
  if (candidates.length === 0) return name;
  const lists = await Promise.all(
    candidates.map((serverName) =>
      server.call("mcpServerStatus/list", { threadId, serverName, detail: "toolsAndAuthOnly" }),
    ),
  );
  const matches = lists
    .flatMap(({ data }) => data)
    .flatMap((status) => Object.keys(status.tools).map((tool) => `mcp__${status.name}__${tool}`))
    .filter((exact) => spelled(exact) === name);
  return matches.length === 1 ? matches[0] : undefined;
}

/** A call as the hook was told it, under the name that events and approval rules use. Undefined if that is in doubt. */
export async function namedCall(
  { id, name, args }: RequestedCall,
  scope: HookScope,
): Promise<RequestedCall | undefined> {
  if (name === "Bash") return { id, name: "exec_command", args };
  if (name === "apply_patch") return { id, name, args: { patch: args.command } };
  if (name === "collaborationspawn_agent") return { id, name: "spawn_agent", args };
  const exact = name.startsWith("mcp__") ? await mcpName(name, scope) : name;
  return exact === undefined ? undefined : { id, name: exact, args };
}
