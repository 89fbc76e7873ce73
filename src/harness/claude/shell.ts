import { matchesPattern } from "../../core/name-pattern.js";
import { SERVICE_TOOLS } from "../service-tools.js";
import { HOST_TOOL_PREFIX, TOOL_SERVER } from "../tool-server.js";
import type { ClaudeSettings } from "./settings.js";

export const SHELL_TOOL = "Bash";

const START = HOST_TOOL_PREFIX + SERVICE_TOOLS.start;

/** The tool that a permission rule is about: `Bash` for `Bash(git push:*)`. */
const toolOf = (rule: string): string => rule.replace(/\(.*/s, "").trim();

/** Whether a permission rule is about every command. */
export const coversShell = (rule: string): boolean => matchesPattern(rule.replace(/\(\*?\)$/, ""), SHELL_TOOL);

/** The first rule, such as `Bash(git push:*)`, that is about this line or one of its commands. */
export function ruleOnCommand(rules: readonly string[], line: string): string | undefined {
  const commands = [line, ...line.split(/[;&|\n`()]/)].map((command) =>
    command
      .trim()
      .replace(/\s+/g, " ")
      .replace(/^(?:(?:\w+=\S*|exec|env|nohup) )+/, ""),
  );
  return rules.find((rule) => {
    if (toolOf(rule) !== SHELL_TOOL) return false;
    const pattern = rule.slice(rule.indexOf("(") + 1, -1).replace(/:\*$/, " *");
    return commands.some((command) => matchesPattern(pattern, command) || matchesPattern(pattern, `${command} `));
  });
}

/** Claude Code's rules on commands do not see a service's, so any limit on the shell rules services out. */
export function mayStartServices(settings: ClaudeSettings): boolean {
  const { permissionMode = "bypassPermissions", tools, allowedTools = [], disallowedTools = [] } = settings;
  // They reach Claude Code as one list, which it splits again.
  const denied = disallowedTools.flatMap((rules) => rules.replace(/\(.*?\)/gs, "").split(/[\s,]+/)).map(toolOf);
  const isDenied = (name: string): boolean => denied.some((pattern) => matchesPattern(pattern, name));
  if (permissionMode === "plan" || [START, `mcp__${TOOL_SERVER}`, SERVICE_TOOLS.start].some(isDenied)) return false;
  if (allowedTools.includes(START)) return true;
  if (tools?.includes(SHELL_TOOL) === false || isDenied(SHELL_TOOL)) return false;
  return permissionMode === "bypassPermissions" || allowedTools.some((rule) => /^Bash(\(\*\))?$/.test(rule));
}
