import { type CodexSettings, codexHostSchema, codexSettingsSchema } from "../../harness/codex/settings.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import { HarnessAgent } from "./harness-agent.js";
import { type HarnessAgentOptions, type HarnessOptions, parseHarnessOptions, refuse } from "./options.js";

/**
 * @example
 * const options: CodexAgentOptions = { id: "reviewer", db, sandbox, reasoningEffort: "high" };
 */
export interface CodexAgentOptions<Output = unknown>
  extends Omit<HarnessAgentOptions<Output>, "sandbox">,
    CodexSettings {
  /** Gives each session an isolated computer. A string here is the deprecated spelling of `sandboxMode`. */
  sandbox?: Sandbox | NonNullable<CodexSettings["sandboxMode"]>;
  /** Host only. Another Codex binary than the pinned one. */
  codexBin?: string;
  /** Host only. Codex keeps no transcript, so each turn starts a new conversation. */
  ephemeral?: boolean;
  /** Host only. Parameters of the app server's `thread/start` and `thread/resume`. */
  threadOptions?: Record<string, unknown>;
  /** Host only. Parameters of its `turn/start`. */
  turnOptions?: Record<string, unknown>;
  /** Host only. Parameters of its `initialize`. */
  clientOptions?: Record<string, unknown>;
}

const SUBJECT = "CodexAgent";

function withSandboxMode<Output>(options: CodexAgentOptions<Output>): CodexAgentOptions<Output> {
  const { sandbox, sandboxMode } = options;
  if (typeof sandbox !== "string") return options;
  if (sandboxMode !== undefined && sandboxMode !== sandbox) {
    refuse(SUBJECT, `sandbox: "${sandbox}" and sandboxMode: "${sandboxMode}" disagree. Keep only sandboxMode.`);
  }
  process.emitWarning(
    `CodexAgent({ sandbox: "${sandbox}" }) is deprecated, and gives no isolated computer. Use sandboxMode.`,
    {
      type: "DeprecationWarning",
      code: "TURNHOLD_CODEX_SANDBOX_STRING",
    },
  );
  return { ...options, sandbox: undefined, sandboxMode: sandbox };
}

function checkForSandbox({ common, settings }: HarnessOptions<CodexSettings, unknown>): void {
  if (!common.sandbox) return;
  if (settings.config && "cwd" in settings.config) {
    refuse(SUBJECT, "config.cwd: host only. In a sandbox, Codex works in /workspace.");
  }
  if (settings.modelProvider && common.credentials === "relay") {
    refuse(SUBJECT, 'modelProvider: would bypass the relay. Set baseUrl instead, or credentials: "direct".');
  }
}

/**
 * Codex, through `codex app-server`.
 *
 * @example
 * const reviewer = new CodexAgent({ id: "reviewer", db, sandbox: new DockerSandbox(), reasoningEffort: "high" });
 * for await (const event of reviewer.stream("Review the change", { sessionId: "s2" })) console.log(event.type);
 */
export class CodexAgent<Output = unknown> extends HarnessAgent<Output> {
  constructor(options: CodexAgentOptions<Output> = {}) {
    const parsed = parseHarnessOptions(SUBJECT, withSandboxMode(options), {
      settings: codexSettingsSchema,
      native: codexHostSchema,
    });
    checkForSandbox(parsed);
    super({ ...parsed, settings: { kind: "codex", ...parsed.settings }, ownBinary: Boolean(options.codexBin) });
  }
}
