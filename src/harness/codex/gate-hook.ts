import { TurnholdError } from "../../core/errors.js";
import { ANSWER_TIMEOUT_SECONDS } from "../host-calls.js";
import { TOOL_SERVER } from "../tool-server.js";
import type { AppServer } from "./app-server.js";
import type { Hook } from "./protocol.js";

/**
 * Codex's own approval requests leave out the commands that it thinks safe, and a rules file can silence the rest. A
 * PreToolUse hook sees every call. This one calls the tool server, and blocks the call if that fails.
 */

/** Not listed, so no model can call it, and no host tool can have a name with a dot. */
export const DECIDE_TOOL = "turnhold.decide";

const field = (name: string): string => `"\${${name}}"`;

/** Matches the name that a hook is given for the tool that asks the user without waiting. */
export const ASYNC_QUESTION = /request_user_input_async$/;

/** The calls that the hook sees. */
export type Hooked = "all" | "asyncQuestions";

/** The hooks besides ours that must not run. */
export type OtherHooks = "all" | "project" | undefined;

/** In TOML. */
export function gateHook(hooked: Hooked): string {
  const matcher = hooked === "all" ? "" : `matcher="${ASYNC_QUESTION.source}",`;
  return (
    `[{${matcher}hooks=[{type="mcp_tool",server="${TOOL_SERVER}",tool="${DECIDE_TOOL}",timeout=${ANSWER_TIMEOUT_SECONDS},onFailure="block",` +
    `input={id=${field("tool_use_id")},name=${field("tool_name")},args=${field("tool_input")}}}]}]`
  );
}

export function gateFeatures(hooked: Hooked): Record<string, boolean> {
  // No hook sees write_stdin. Without a terminal, a command's input is closed, so there is nothing to write to.
  return { "features.hooks": true, ...(hooked === "all" && { "features.unified_exec_tty": false }) };
}

async function listHooks(server: AppServer, scope: object): Promise<Hook[]> {
  return (await server.call("hooks/list", scope)).data.flatMap(({ hooks }) => hooks);
}

function findHook(hooks: Hook[]): Hook {
  const hook = hooks.find(({ source, tool }) => source === "sessionFlags" && tool === DECIDE_TOOL);
  if (hook) return hook;
  throw new TurnholdError(
    "policy_unsupported",
    "Codex will not run the hook that approvals, questions and plans need. Remove hooks.PreToolUse from the " +
      "agent's config, and check that no managed policy of this machine forbids hooks.",
  );
}

/** The `hooks.state` that enables and trusts our hook, and no other. It outranks every file. */
export async function trustGateHook(server: AppServer, without: OtherHooks): Promise<Record<string, unknown>> {
  const hooks = await listHooks(server, {});
  const { key, currentHash } = findHook(hooks);
  const off = hooks.filter(({ source }) => without === "all" || source === without);
  return {
    ...Object.fromEntries(off.map((hook) => [hook.key, { enabled: false }])),
    [key]: { enabled: true, trusted_hash: currentHash },
  };
}

/** Codex skips a hook that it does not trust, and says nothing. */
export async function checkGateHook(server: AppServer, threadId: string): Promise<void> {
  const hooks = await listHooks(server, { threadId });
  findHook(hooks.filter(({ enabled, trustStatus }) => enabled && trustStatus === "trusted"));
}
