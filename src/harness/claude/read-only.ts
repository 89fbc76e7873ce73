import type { HookCallback, Options, PreToolUseHookInput } from "@anthropic-ai/claude-agent-sdk";
import { valueAt } from "../../core/json.js";
import type { ClaudeControls } from "./controls.js";
import { QUESTION_TOOL } from "./questions.js";
import { ownSettings, settingsInForce } from "./settings-files.js";
import { TASK_TOOLS } from "./todos.js";

/**
 * A turn that may only read. Claude Code's plan mode will not do: it runs any command that a rule allows, and has the
 * model write its plan to a file. So the turn runs in the default mode with no allow rule in force, where Claude Code
 * runs only the commands that it knows to be read-only, and a hook refuses every tool that is not listed here.
 */

const WEB_TOOLS = ["WebFetch", "WebSearch"];
const READING_TOOLS = new Set([
  ...["Read", "Glob", "Grep", "Bash", "TaskStop", "ToolSearch", "Skill", "Agent", "ListAgents", "TodoWrite"],
  ...[QUESTION_TOOL, ...TASK_TOOLS, ...WEB_TOOLS],
]);

export const ONLY_READING =
  "This call was not run: until your plan is approved, you may only read. Use the reading tools and plain read-only " +
  "commands such as ls, cat, grep and git log, and put the rest in the plan.";

const NO_SHELL =
  "This call was not run: until your plan is approved, you may only read, and the permissions here cannot hold a " +
  "command to that. Use the Read tool.";

function withoutAllow(hook: HookCallback): HookCallback {
  return async (...args) => {
    const output = await hook(...args);
    const allows =
      valueAt(output, "hookSpecificOutput", "permissionDecision") === "allow" ||
      valueAt(output, "decision") === "approve";
    return allows ? {} : output;
  };
}

/** What narrows the agent's permissions stays, and what widens them goes. */
export function readOnlyOptions(options: Options): Options {
  const own = ownSettings(options);
  const rules = (list: string): string[] =>
    settingsInForce(options)
      .flatMap((settings) => valueAt(settings, "permissions", list))
      .filter((rule) => typeof rule === "string");
  const bypasses = options.permissionMode === "bypassPermissions";
  const { PermissionRequest: _allowing, PreToolUse: checking = [], ...hooks } = options.hooks ?? {};
  return {
    ...options,
    permissionMode: "default",
    canUseTool: undefined,
    permissionPromptToolName: undefined,
    allowedTools: bypasses ? WEB_TOOLS : options.allowedTools?.filter((rule) => WEB_TOOLS.includes(rule)),
    disallowedTools: [...(options.disallowedTools ?? []), "Edit", "Write", "NotebookEdit"],
    additionalDirectories: bypasses ? ["/"] : options.additionalDirectories,
    mcpServers: {},
    strictMcpConfig: true,
    hooks: { ...hooks, PreToolUse: checking.map((each) => ({ ...each, hooks: each.hooks.map(withoutAllow) })) },
    sandbox: options.sandbox && { ...options.sandbox, autoAllowBashIfSandboxed: false },
    settings: { ...own, disableAllHooks: true, sandbox: { ...own.sandbox, autoAllowBashIfSandboxed: false } },
    managedSettings: {
      ...options.managedSettings,
      // This voids the rules of every file and skill, so those that forbid something are given again.
      allowManagedPermissionRulesOnly: true,
      permissions: {
        ...options.managedSettings?.permissions,
        deny: [...(options.managedSettings?.permissions?.deny ?? []), ...rules("deny"), ...rules("ask")],
      },
    },
  };
}

/** Why one of Claude Code's own tools, or an MCP server's, may not be called in such a turn. */
export async function readOnlyRefusal(
  { tool_name: name, permission_mode: mode, agent_id: subagent }: PreToolUseHookInput,
  controls: Pick<ClaudeControls, "listPermissionRules">,
): Promise<string | undefined> {
  if (!READING_TOOLS.has(name)) return ONLY_READING;
  if (name !== "Bash") return undefined;
  // A subagent can have a mode of its own, and an administrator's settings replace ours.
  const { rules, managedOnly } = (await controls.listPermissionRules()).state;
  const allowed = rules.some((each) => each.behavior === "allow" && !each.notInEffect && /^(Bash|\*)/.test(each.rule));
  const asks = mode === "default" || mode === "dontAsk";
  return asks && !allowed && (managedOnly || !subagent) ? undefined : NO_SHELL;
}
