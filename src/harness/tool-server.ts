import { TurnholdError } from "../core/errors.js";
import { isObject, type Json, objectAt } from "../core/json.js";
import type { ToolOutcome, ToolSpec } from "../core/turn.js";

/**
 * The MCP server through which both harnesses reach host tools. It is four methods, and the MCP SDK would bring zod
 * into every guest's start.
 */

export const TOOL_SERVER = "turnhold";

/** What both harnesses put before a host tool's name. */
export const HOST_TOOL_PREFIX = `mcp__${TOOL_SERVER}__`;

const PROTOCOL_VERSION = "2025-06-18";

export interface ToolServer {
  tools: readonly Json[];
  call(name: string, args: Json, meta: Json): Promise<ToolOutcome>;
}

/** A tool's name as events and the host know it. */
export function plainName(name: string): string {
  return name.startsWith(HOST_TOOL_PREFIX) ? name.slice(HOST_TOOL_PREFIX.length) : name;
}

export function listedTool({ name, description, inputSchema: { $schema: _dialect, ...schema } }: ToolSpec): Json {
  return { name, description, inputSchema: { type: "object", ...schema } };
}

/** Another server's tools must not pass for host tools. */
export function checkServerNames(names: readonly string[]): void {
  const taken = names.find((name) => `mcp__${name.replace(/\W/g, "_")}__`.startsWith(HOST_TOOL_PREFIX));
  if (taken) throw new TurnholdError("invalid_settings", `The MCP server name "${taken}" is reserved. Choose another.`);
}

async function resultOf(server: ToolServer, method: unknown, params: Json): Promise<Json | undefined> {
  switch (method) {
    case "initialize":
      return {
        protocolVersion: PROTOCOL_VERSION,
        capabilities: { tools: {} },
        serverInfo: { name: TOOL_SERVER, version: "1" },
      };
    case "ping":
      return {};
    case "tools/list":
      return { tools: server.tools };
    case "tools/call": {
      const [args = {}, meta = {}] = [objectAt(params, "arguments"), objectAt(params, "_meta")];
      const { result, isError } = await server.call(String(params.name), args, meta);
      return { content: [{ type: "text", text: result.toWellFormed() }], isError };
    }
    default:
      return undefined;
  }
}

/** The reply to one JSON-RPC message. A notification has none. */
export async function replyTo(server: ToolServer, { id, method, params }: Json): Promise<Json | undefined> {
  if (id === undefined || method === undefined) return undefined;
  const result = await resultOf(server, method, isObject(params) ? params : {});
  return { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "No such method." } }) };
}
