import type { ShownCall } from "./block.js";

/** The agent's three tools for services. */
const TITLES = new Map([
  ["start_service", "Start service"],
  ["stop_service", "Stop service"],
  ["read_service_log", "Read service log"],
]);

/** Undefined for any other call. */
export function serviceCallOf({ tool_name, tool_args }: ShownCall): { title: string; summary: string } | undefined {
  const title = TITLES.get(tool_name);
  const { name, port, command } = tool_args;
  if (!title || typeof name !== "string") return undefined;
  const where = typeof port === "number" ? ` on port ${port}` : "";
  return { title, summary: `${name}${where}${typeof command === "string" ? `: ${command}` : ""}` };
}

/** The service that a call has started, if it has a page to show. */
export function previewedBy({
  tool_name,
  tool_args: { name, port },
  result,
  tool_call_error,
}: ShownCall): string | undefined {
  const hasStarted = tool_name === "start_service" && result !== null && !tool_call_error;
  return hasStarted && typeof name === "string" && typeof port === "number" ? name : undefined;
}
