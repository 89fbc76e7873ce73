import type { HookInput, HookJSONOutput, McpServerConfig, Options, SDKMessage } from "@anthropic-ai/claude-agent-sdk";
import { TurnholdError } from "../../core/errors.js";
import { isObject } from "../../core/json.js";
import type { RequestedCall, ToolOutcome, ToolSpec } from "../../core/turn.js";
import { ANSWER_TIMEOUT_SECONDS, OUTSIDE_TURN } from "../host-calls.js";
import { anthropicToolSchema } from "../schemas/anthropic.js";
import { HOST_TOOL_PREFIX, listedTool, plainName, replyTo, TOOL_SERVER, type ToolServer } from "../tool-server.js";
import type { TurnHost, TurnRequest, Verdict } from "../turn.js";
import { OUTPUT_TOOL } from "./events.js";

const NOT_IN_SUBAGENT =
  "This call was not run: it needs a person's approval, which a subagent cannot wait for. " +
  "Tell the main agent to make the call itself.";

const BEHIND_DEFERRED =
  "This call was not run: an earlier call was waiting for approval. Make it again if you still need it.";

const NO_TIMEOUT = { timeout: ANSWER_TIMEOUT_SECONDS * 1000, disableAutoBackground: true };

interface Transport {
  onmessage?: (message: Record<string, unknown>) => void;
  send(message: object): Promise<void>;
}

function answer(permissionDecision: "allow" | "deny" | "defer", permissionDecisionReason?: string): HookJSONOutput {
  return { hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision, permissionDecisionReason } };
}

function objectionTo(verdict: Verdict, toDefer: HookJSONOutput): HookJSONOutput | undefined {
  if (verdict.type === "allow") return undefined;
  return verdict.type === "deny" ? answer("deny", verdict.reason.toWellFormed()) : toDefer;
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
  readonly #tools: readonly ToolSpec[];
  /** A resumed process may ask before the turn knows whether the question is its own. */
  #host: Promise<TurnHost | undefined> = Promise.resolve(undefined);
  /** By call, why it was not made. Claude Code's own result puts that as the error of a hook. */
  readonly refusals = new Map<string, string>();
  readonly #hooked = new Set<string>();
  #lastAnswer: Promise<unknown> = Promise.resolve();
  /** One of the calls of the model's latest reply is deferred. */
  #isStopping = false;

  constructor({ approvals = false, hostTools = [] }: TurnRequest) {
    this.#approvals = approvals;
    this.#tools = hostTools;
  }

  /** The SDK names its servers too late for a deferred call, whose tool Claude Code looks for as it starts. */
  get args(): string[] {
    const mcpServers = { [TOOL_SERVER]: { type: "sdk", name: TOOL_SERVER, ...NO_TIMEOUT } };
    return this.#tools.length === 0 ? [] : [`--mcp-config=${JSON.stringify({ mcpServers })}`];
  }

  /** The last line of defence: a call that went round the hook ends the turn. */
  observe(message: SDKMessage): void {
    if (!this.#approvals || message.type !== "user" || typeof message.message.content === "string") return;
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
    // A resumed transcript may end in a deferred call, which Claude Code would run unless a hook objects.
    if (!this.#approvals && this.#tools.length === 0 && !options.resume) return options;
    const hook = {
      hooks: [(input: HookInput) => this.#check(input).then((output) => this.#noted(input, output))],
      timeout: ANSWER_TIMEOUT_SECONDS,
      onFailure: "block" as const,
    };
    const hooks = { ...options.hooks, PreToolUse: [...(options.hooks?.PreToolUse ?? []), hook] };
    // Should Claude Code refuse to defer a call and go on, its next reply starts afresh.
    const nextReply = async ({ agent_id }: HookInput): Promise<HookJSONOutput> => {
      if (!agent_id) this.#isStopping = false;
      return {};
    };
    if (this.#approvals) hooks.PostToolBatch = [...(hooks.PostToolBatch ?? []), { hooks: [nextReply] }];
    if (this.#tools.length === 0) return { ...options, hooks };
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
      hooks,
      mcpServers: { ...options.mcpServers, [TOOL_SERVER]: server },
      allowedTools: [...(options.allowedTools ?? []), ...this.#tools.map(({ name }) => HOST_TOOL_PREFIX + name)],
      env: { ...options.env, CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT: "0" },
    };
  }

  #noted(input: HookInput, output: HookJSONOutput): HookJSONOutput {
    const said = "hookSpecificOutput" in output ? output.hookSpecificOutput : undefined;
    const reason = said?.hookEventName === "PreToolUse" && said.permissionDecisionReason;
    if (reason && "tool_use_id" in input) this.refusals.set(input.tool_use_id, reason);
    return output;
  }

  async #check(input: HookInput): Promise<HookJSONOutput> {
    if (input.hook_event_name !== "PreToolUse") return {};
    if (this.#approvals) this.#hooked.add(input.tool_use_id);
    if (input.tool_name === OUTPUT_TOOL) return {};
    const host = await this.#host;
    if (!host) return answer("defer");
    const { tool_use_id: id, tool_name: name, tool_input: args } = input;
    const call = { id, name: plainName(name), args: isObject(args) ? args : {} };
    // The host's yes lifts only its own gate. For Claude Code's tools, the permission mode still has its say.
    const yes = call.name === name ? {} : answer("allow");
    if (!this.#approvals) return yes;
    if (input.agent_id) return objectionTo(await host.decide(call), answer("deny", NOT_IN_SUBAGENT)) ?? yes;
    // One by one, since Claude Code would run the calls after a deferred one ahead of it, and can defer only one.
    const objection = this.#lastAnswer.then(async () => {
      if (this.#isStopping) return answer("deny", BEHIND_DEFERRED);
      const verdict = await host.decide(call);
      this.#isStopping = verdict.type === "defer";
      if (this.#isStopping) this.deferred = call;
      return objectionTo(verdict, answer("defer"));
    });
    this.#lastAnswer = objection;
    return (await objection) ?? yes;
  }

  async #run(call: RequestedCall): Promise<ToolOutcome> {
    return (await this.#host)?.callTool(call) ?? { result: OUTSIDE_TURN, isError: true };
  }
}
