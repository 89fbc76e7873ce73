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

/** In TOML. */
export const GATE_HOOK =
  `[{hooks=[{type="mcp_tool",server="${TOOL_SERVER}",tool="${DECIDE_TOOL}",timeout=${ANSWER_TIMEOUT_SECONDS},onFailure="block",` +
  `input={id=${field("tool_use_id")},name=${field("tool_name")},args=${field("tool_input")}}}]}]`;

export const GATE_FEATURES = {
  "features.hooks": true,
  // No hook sees write_stdin. Without a terminal, a command's input is closed, so there is nothing to write to.
  "features.unified_exec_tty": false,
};

async function findHook(server: AppServer, scope: object, accepts: (hook: Hook) => boolean): Promise<Hook> {
  const { data } = await server.call("hooks/list", scope);
  const hook = data
    .flatMap(({ hooks }) => hooks)
    .find((hook) => hook.source === "sessionFlags" && hook.tool === DECIDE_TOOL && accepts(hook));
  if (hook) return hook;
  throw new TurnholdError(
    "policy_unsupported",
    "Codex will not run the hook that approvals need. Remove hooks.PreToolUse from the agent's config, and check " +
      "that no managed policy of this machine forbids hooks.",
  );
}

/** The `hooks.state` that enables and trusts our hook, and no other. It outranks every file. */
export async function trustGateHook(server: AppServer): Promise<Record<string, unknown>> {
  const { key, currentHash } = await findHook(server, {}, () => true);
  return { [key]: { enabled: true, trusted_hash: currentHash } };
}

/** Codex skips a hook that it does not trust, and says nothing. */
export async function checkGateHook(server: AppServer, threadId: string): Promise<void> {
  await findHook(server, { threadId }, ({ enabled, trustStatus }) => enabled && trustStatus === "trusted");
}
