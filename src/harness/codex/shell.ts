import { valueAt } from "../../core/json.js";
import type { CodexSettings } from "./settings.js";

export const SHELL_TOOL = "exec_command";

/** A service runs outside Codex's own sandbox and past its reviewer, so either rules services out. */
export function mayStartServices({ sandboxMode = "full-access", approvalMode, config = {} }: CodexSettings): boolean {
  const hasShell = config["features.shell_tool"] !== false && valueAt(config, "features", "shell_tool") !== false;
  return hasShell && sandboxMode === "full-access" && approvalMode === undefined;
}
