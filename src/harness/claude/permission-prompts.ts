import { setTimeout as sleep } from "node:timers/promises";
import type { CanUseTool, HookCallback, Options, SDKMessage } from "@anthropic-ai/claude-agent-sdk";

export const NOBODY_TO_ASK =
  "This call was not run: it needs a permission that this agent does not have, and nobody can be asked for it. " +
  "Do not try it again. Do what you can without it, and tell the user what is left.";

/** How long a `PermissionRequest` hook may take to be announced, and its answer to take effect. */
const HOOK_GRACE_MS = 100;

/**
 * Denies each call that Claude Code would ask a person about, as it does by itself when it has nobody to ask. But then
 * it offers no `AskUserQuestion`, and tells the model that the denial holds for the rest of the session.
 */
export class PermissionPrompts {
  readonly #runningHooks = new Set<unknown>();

  observe(message: SDKMessage): void {
    if (message.type !== "system") return;
    if (message.subtype === "hook_response") this.#runningHooks.delete(message.hook_id);
    else if (message.subtype === "hook_started" && message.hook_event === "PermissionRequest")
      this.#runningHooks.add(message.hook_id);
  }

  addTo(options: Options, message: string): Options {
    const { permissionMode, allowedTools = [], hooks } = options;
    if (options.canUseTool || options.permissionPromptToolName) return options;
    // Claude Code asks its hooks at the same time, and takes the first answer.
    const canUseTool: CanUseTool = async (_name, _input, { signal }) => {
      for (let quiet = 0; quiet < 2 && !signal.aborted; quiet = this.#runningHooks.size > 0 ? 0 : quiet + 1) {
        await sleep(HOOK_GRACE_MS, undefined, { ref: false });
      }
      return { behavior: "deny", message };
    };
    const own = hooks?.PermissionRequest?.map((each) => ({ ...each, hooks: each.hooks.map(this.#watched) }));
    return {
      ...options,
      canUseTool,
      permissionPrompts: "host",
      hooks: { ...hooks, ...(own && { PermissionRequest: own }) },
      // Given these as options, the SDK prints a warning that `canUseTool` does not see every call.
      permissionMode: undefined,
      allowedTools: undefined,
      extraArgs: {
        ...options.extraArgs,
        "permission-mode": permissionMode ?? "default",
        ...(allowedTools.length > 0 && { allowedTools: allowedTools.join(",") }),
      },
    };
  }

  readonly #watched =
    (hook: HookCallback): HookCallback =>
    (...args) => {
      const answer = hook(...args);
      this.#runningHooks.add(answer);
      return Promise.resolve(answer).finally(() => this.#runningHooks.delete(answer));
    };
}
