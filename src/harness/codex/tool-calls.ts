import { isObject } from "../../core/json.js";
import { plainName } from "../tool-server.js";
import { textOf } from "../turn-text.js";
import type { Item } from "./protocol.js";

export interface CodexToolCall {
  name: string;
  args: Record<string, unknown>;
  /** Meaningful once the item has completed. */
  result: string;
  isError: boolean;
}

/**
 * An item as a tool call, if it is one. The JavaScript `exec` tool has no item; the calls that it makes have. A message
 * to a subagent is one only if it `isParent` of what the subagent does.
 */
export function toolCallOf(item: Item, isParent: boolean): CodexToolCall | undefined {
  const isError = item.status === "failed" || item.status === "declined";
  const call = (name: string, args: unknown, result: string): CodexToolCall => ({
    name,
    args: isObject(args) ? args : {},
    result: result || (isError ? `The call ${item.status === "failed" ? "failed" : "was declined"}.` : ""),
    isError,
  });
  switch (item.type) {
    case "commandExecution": {
      const exit = item.exitCode ? `Exit code ${item.exitCode}\n` : "";
      return call("exec_command", { command: item.command, cwd: item.cwd }, exit + (item.aggregatedOutput ?? ""));
    }
    case "fileChange": {
      const changes = item.changes.map(({ path, kind, diff }) => ({ path, kind: kind.type, diff }));
      return call(
        "apply_patch",
        { changes },
        isError ? "" : changes.map(({ kind, path }) => `${kind} ${path}`).join("\n"),
      );
    }
    case "mcpToolCall": {
      const structured = item.result?.structuredContent;
      const result = textOf(item.result?.content) || (structured ? JSON.stringify(structured) : "");
      return call(plainName(`mcp__${item.server}__${item.tool}`), item.arguments, item.error?.message ?? result);
    }
    case "dynamicToolCall":
      return call(item.tool, item.arguments, textOf(item.contentItems));
    case "collabAgentToolCall":
      return call(item.tool, { prompt: item.prompt }, JSON.stringify(item.agentsStates));
    case "subAgentActivity":
      if (item.kind === "started") return call("spawn_agent", { agent: item.agentPath }, "Started.");
      return isParent ? call("followup_task", { agent: item.agentPath }, "Sent.") : undefined;
    case "webSearch": {
      // It has no status. A search that Codex made itself, not one inside a reply, has results unless it failed.
      const hasFailed = item.results === null && /^(exec-|call_)/.test(item.id);
      const search = call("web_search", { query: item.query }, item.query);
      return hasFailed ? { ...search, result: "The search failed.", isError: true } : search;
    }
    case "imageView":
      return call("view_image", { path: item.path }, "[image]");
    case "imageGeneration":
      return call("image_generation", { prompt: item.revisedPrompt }, item.savedPath ?? "[image]");
    default:
      return undefined;
  }
}
