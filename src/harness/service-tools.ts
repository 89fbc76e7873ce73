import type { ToolSpec } from "../core/turn.js";

/** What the adapters know of the host's tools for services. */

export const SERVICE_TOOLS = { start: "start_service", stop: "stop_service", log: "read_service_log" } as const;

export const runsCommands = (tools: readonly ToolSpec[] | undefined, name: string): boolean =>
  tools?.some((tool) => tool.name === name && tool.runsCommands) ?? false;

export const offersServices = ({ hostTools }: { hostTools?: ToolSpec[] }): boolean =>
  runsCommands(hostTools, SERVICE_TOOLS.start);

/** A subagent may have been denied the shell, which nobody here can tell. */
export const NO_SERVICE_IN_SUBAGENT =
  "This call was not run: only the main agent can start a service. Tell it the command and the port.";
