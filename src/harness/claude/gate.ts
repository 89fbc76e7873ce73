import type {
  HookInput,
  HookJSONOutput,
  McpServerConfig,
  Options,
  PreToolUseHookInput,
  PreToolUseHookSpecificOutput,
  SDKMessage,
} from "@anthropic-ai/claude-agent-sdk";
import { TurnholdError } from "../../core/errors.js";
import { isObject } from "../../core/json.js";
import type { RequestedCall, ToolOutcome, ToolSpec } from "../../core/turn.js";
import { ANSWER_TIMEOUT_SECONDS, type HostCall, OUTSIDE_TURN } from "../host-calls.js";
import { anthropicToolSchema } from "../schemas/anthropic.js";
import { NO_SERVICE_IN_SUBAGENT, runsCommands } from "../service-tools.js";
import { HOST_TOOL_PREFIX, listedTool, plainName, replyTo, TOOL_SERVER, type ToolServer } from "../tool-server.js";
import type { TurnHost, TurnRequest, Verdict } from "../turn.js";
import type { ClaudeControls } from "./controls.js";
import { OUTPUT_TOOL } from "./events.js";
import { NOBODY_TO_ASK, PermissionPrompts } from "./permission-prompts.js";
import { answeredInput, QUESTION_TOOL } from "./questions.js";
import { ONLY_READING, readOnlyRefusal } from "./read-only.js";
import { ruleOnCommand } from "./shell.js";

const NOT_IN_SUBAGENT =
  "This call was not run: it needs a person's approval, which a subagent cannot wait for. " +
  "Tell the main agent to make the call itself.";

const BEHIND_DEFERRED =
  "This call was not run: an earlier call was waiting for approval. Make it again if you still need it.";

const UNANSWERED = "The user gave no answer. Do not assume one.";

const NO_TIMEOUT = { timeout: ANSWER_TIMEOUT_SECONDS * 1000, disableAutoBackground: true };

interface Transport {
  onmessage?: (message: Record<string, unknown>) => void;
  send(message: object): Promise<void>;
}

type Decision = Omit<PreToolUseHookSpecificOutput, "hookEventName">;

const ALLOW: Decision = { permissionDecision: "allow" };
const DEFER: Decision = { permissionDecision: "defer" };

function deny(reason: string): Decision {
  return { permissionDecision: "deny", permissionDecisionReason: reason.toWellFormed() };
}

/** `yes` is what lets the call run. */
function decisionOn(call: RequestedCall, verdict: Verdict, yes: Decision): Decision {
  if (verdict.type !== "allow") return verdict.type === "deny" ? deny(verdict.reason) : DEFER;
  const additionalContext = verdict.note?.toWellFormed();
  if (call.name !== QUESTION_TOOL) return { ...yes, additionalContext };
  const updatedInput = answeredInput(call, verdict.answers);
  return { ...(updatedInput ? { ...ALLOW, updatedInput } : deny(UNANSWERED)), additionalContext };
}

function inProcess(server: ToolServer): McpServerConfig {
  // All that the SDK asks of a server is to connect.
  const connect = async (transport: Transport): Promise<void> => {
    transport.onmessage = (message) => {
      replyTo(server, message)
        .then((reply) => reply && transport.send(reply))
        // The process has gone, which the turn finds out for itself.
        .catch(() => {});
    };
  };
  return { type: "sdk", name: TOOL_SERVER, ...NO_TIMEOUT, instance: { connect } } as unknown as McpServerConfig;
}

/** Puts Claude Code's tool calls to the host: for a verdict through a hook, and host tools through an MCP server. */
export class ClaudeGate {
  /** The call that the turn was told to stop at. */
  deferred: RequestedCall | undefined;
  readonly #approvals: boolean;
  readonly #questions: boolean;
  readonly #readOnly: boolean;
  readonly #tools: readonly ToolSpec[];
  readonly #limitingRules: readonly string[];
  readonly #controls: () => ClaudeControls;
  readonly #prompts = new PermissionPrompts();
  /** By call, the subagent that made it; and by subagent, the call that started it. */
  readonly #callers = new Map<string, string>();
  readonly #startedBy = new Map<string, string>();
  /** A resumed process may ask before the turn knows whether the question is its own. */
  #host: Promise<TurnHost | undefined> = Promise.resolve(undefined);
  /** By call, why it was not made. Claude Code's own result puts that as the error of a hook. */
  readonly refusals = new Map<string, string>();
  readonly #hooked = new Set<string>();
  #lastAnswer: Promise<unknown> = Promise.resolve();
  /** One of the calls of the model's latest reply is deferred. */
  #isStopping = false;

  constructor(
    { approvals = false, questions = false, readOnly = false, hostTools = [] }: TurnRequest,
    controls: () => ClaudeControls,
    limitingRules: readonly string[] = [],
  ) {
    this.#limitingRules = limitingRules;
    this.#approvals = approvals;
    this.#questions = questions;
    this.#readOnly = readOnly;
    this.#controls = controls;
    this.#tools = hostTools;
  }

  /** The SDK names its servers too late for a deferred call, whose tool Claude Code looks for as it starts. */
  get args(): string[] {
    const mcpServers = { [TOOL_SERVER]: { type: "sdk", name: TOOL_SERVER, ...NO_TIMEOUT } };
    return this.#tools.length === 0 ? [] : [`--mcp-config=${JSON.stringify({ mcpServers })}`];
  }

  get #checksAll(): boolean {
    return this.#approvals || this.#readOnly;
  }

  observe(message: SDKMessage): void {
    this.#prompts.observe(message);
    if (message.type === "system" && message.subtype === "task_started" && message.tool_use_id)
      this.#startedBy.set(message.task_id, message.tool_use_id);
    // The last line of defence: a call that went round the hook ends the turn.
    if (!this.#checksAll || message.type !== "user" || typeof message.message.content === "string") return;
    for (const block of message.message.content) {
      if (block.type !== "tool_result" || this.#hooked.has(block.tool_use_id) || block.is_error) continue;
      throw new TurnholdError(
        "policy_unsupported",
        "Claude Code ran a call without asking for approval, so the turn was stopped. Check that nothing disables its hooks.",
      );
    }
  }

  /** Without a host, no call runs. */
  serve(host: Promise<TurnHost | undefined>): void {
    this.#host = host;
  }

  addTo(options: Options): Options {
    const gated = this.#withTools(this.#withHooks(options));
    if (this.#readOnly) return this.#prompts.addTo(gated, ONLY_READING);
    return this.#questions ? this.#prompts.addTo(gated, NOBODY_TO_ASK) : gated;
  }

  #withHooks(options: Options): Options {
    // A resumed transcript may end in a deferred call, which Claude Code would run unless a hook objects.
    if (!this.#checksAll && !this.#questions && this.#tools.length === 0 && !options.resume) return options;
    // No allow rule holds in a turn that only reads, so the hook stands in for those that are left.
    const allowed = this.#readOnly ? (options.allowedTools ?? []) : [];
    const check = async (input: HookInput): Promise<HookJSONOutput> => {
      if (input.hook_event_name !== "PreToolUse") return {};
      const decision = await this.#check(input, allowed.includes(input.tool_name));
      if (decision.permissionDecisionReason) this.refusals.set(input.tool_use_id, decision.permissionDecisionReason);
      return { hookSpecificOutput: { hookEventName: "PreToolUse", ...decision } };
    };
    const hook = {
      hooks: [check],
      timeout: ANSWER_TIMEOUT_SECONDS,
      onFailure: "block" as const,
    };
    const hooks = { ...options.hooks, PreToolUse: [...(options.hooks?.PreToolUse ?? []), hook] };
    // Should Claude Code refuse to defer a call and go on, its next reply starts afresh.
    const nextReply = async ({ agent_id }: HookInput): Promise<HookJSONOutput> => {
      if (!agent_id) this.#isStopping = false;
      return {};
    };
    hooks.PostToolBatch = [...(hooks.PostToolBatch ?? []), { hooks: [nextReply] }];
    return { ...options, hooks };
  }

  #withTools(options: Options): Options {
    if (this.#tools.length === 0) return options;
    const tools = this.#tools.map((tool) => ({
      ...listedTool({ ...tool, inputSchema: anthropicToolSchema(tool.inputSchema) }),
      // Claude Code runs only such tools side by side. The model is not shown the hint.
      annotations: { readOnlyHint: true },
      _meta: { "anthropic/alwaysLoad": true },
    }));
    const server = inProcess({
      tools,
      call: (name, args, meta) => this.#run({ id: String(meta["claudecode/toolUseId"]), name, args }),
    });
    return {
      ...options,
      mcpServers: { ...options.mcpServers, [TOOL_SERVER]: server },
      allowedTools: [...(options.allowedTools ?? []), ...this.#tools.map(({ name }) => HOST_TOOL_PREFIX + name)],
      env: { ...options.env, CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT: "0" },
    };
  }

  async #check(input: PreToolUseHookInput, isAllowed: boolean): Promise<Decision> {
    const { tool_use_id: id, tool_name: name, tool_input: args, agent_id: subagent } = input;
    if (this.#checksAll) this.#hooked.add(id);
    if (name === OUTPUT_TOOL) return {};
    const host = await this.#host;
    if (!host) return DEFER;
    if (subagent) this.#callers.set(id, subagent);
    const call = { id, name: plainName(name), args: isObject(args) ? args : {} };
    const isHostTool = call.name !== name;
    if (isHostTool && runsCommands(this.#tools, call.name)) {
      if (subagent) return deny(NO_SERVICE_IN_SUBAGENT);
      // Claude Code holds only its own shell tool to these.
      const rule = ruleOnCommand(this.#limitingRules, String(call.args.command));
      if (rule) return deny(`The permission rule ${rule} of a settings file does not allow this command.`);
    }
    const refusal = this.#readOnly && !isHostTool && (await readOnlyRefusal(input, this.#controls()));
    if (refusal) return deny(refusal);
    // The host's yes lifts only its own gate. For Claude Code's tools, the permission mode still has its say.
    const yes = isHostTool || isAllowed ? ALLOW : {};
    const decide = async (): Promise<Decision> =>
      this.#approvals || name === QUESTION_TOOL ? decisionOn(call, await host.decide(this.#placed(call)), yes) : yes;
    if (subagent) return decide().then((decision) => (decision === DEFER ? deny(NOT_IN_SUBAGENT) : decision));
    // One by one, since Claude Code would run the calls after a deferred one ahead of it, and can defer only one.
    const decided = this.#lastAnswer.then(async () => {
      if (this.#isStopping) return deny(BEHIND_DEFERRED);
      const decision = await decide();
      this.#isStopping = decision === DEFER;
      if (this.#isStopping) this.deferred = call;
      return decision;
    });
    this.#lastAnswer = decided;
    return decided;
  }

  #placed(call: RequestedCall): HostCall {
    return { ...call, parentCallId: () => this.#startedBy.get(this.#callers.get(call.id) ?? "") };
  }

  async #run(call: RequestedCall): Promise<ToolOutcome> {
    return (await this.#host)?.callTool(this.#placed(call)) ?? { result: OUTSIDE_TURN, isError: true };
  }
}
