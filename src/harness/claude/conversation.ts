import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type * as Sdk from "@anthropic-ai/claude-agent-sdk";
import { messageOf, modelError, TurnholdError } from "../../core/errors.js";
import type { Usage } from "../../core/turn.js";
import { NO_USAGE } from "../../core/usage.js";
import { HarnessProcess } from "../harness-process.js";
import { conversationMissing, type LiveConversation, serverMissing } from "../live-harness.js";
import { TOOL_SERVER } from "../tool-server.js";
import type { ConversationInfo, SteerInput, TurnHost, TurnRequest, TurnResult } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { Work } from "../unfinished-work.js";
import { usageBeyond } from "../usage.js";
import { BackgroundTasks } from "./background-tasks.js";
import { type ClaudeFiles, settingsWarnings } from "./config-files.js";
import type { ClaudeControls } from "./controls.js";
import { fallbackIn, totalUsage } from "./events.js";
import { ClaudeGate } from "./gate.js";
import { withTurnHooks } from "./hooks.js";
import { CLAUDE_PACKAGE } from "./package.js";
import { type PromptContent, promptContent } from "./prompt.js";
import type { ClaudeSettings } from "./settings.js";
import { ClaudeSteers, type Outgoing } from "./steers.js";
import type { TodoList } from "./todos.js";
import { type ClaudeLink, ClaudeTurn } from "./turn.js";

/** Tools whose effect lives in the process, and would set a warm turn apart from a cold one. */
const LINGERING_TOOLS = new Set(["CronCreate", "EnterWorktree", "EnterPlanMode"]);

interface Totals {
  usage: Usage;
  costUsd: number;
}

const NO_TOTALS: Totals = { usage: NO_USAGE, costUsd: 0 };

/** One Claude Code process, fed one prompt at a time. */
export class ClaudeConversation implements LiveConversation {
  readonly process: HarnessProcess;
  lastMessageId: string | undefined;
  readonly #query: ClaudeControls;
  readonly #prompts = new PassThrough({ objectMode: true });
  readonly #gate: ClaudeGate;
  readonly #tasks = new BackgroundTasks();
  readonly #todos = new Map<string, TodoList>();
  readonly #resumedId: string | undefined;
  readonly #budgetUsd: number | undefined;
  readonly #maxTurns: number | undefined;
  readonly #fileWarnings: Promise<string[]>;
  /** A read that a wait gave up on. */
  #pending: Promise<Sdk.SDKMessage> | undefined;
  /** Claude Code's running totals when this turn began. A resumed conversation may bring some along. */
  #before: Promise<Totals>;
  #totalsSoFar: Totals | undefined;
  #init: Sdk.SDKSystemMessage | undefined;
  #lingering = false;
  /** The latest turn's. */
  #steers: ClaudeSteers | undefined;

  constructor(sdk: Pick<typeof Sdk, "query">, options: Sdk.Options, request: TurnRequest, files?: ClaudeFiles) {
    const secret = request.access.secret?.value;
    this.#gate = new ClaudeGate(request, () => this.#query, files?.limitingRules);
    let process: HarnessProcess | undefined;
    this.#resumedId = request.nativeId;
    this.#budgetUsd = options.maxBudgetUsd;
    this.#maxTurns = options.maxTurns;
    const isOverBudget = async (): Promise<boolean> => this.#overBudget(await this.#before, await this.#totals());
    try {
      this.#query = sdk.query({
        prompt: this.#prompts,
        options: this.#gate.addTo({
          ...options,
          // Claude Code's own budget covers the life of the process, so a warm turn would get less than a cold one.
          maxBudgetUsd: undefined,
          hooks: withTurnHooks(options, {
            files,
            readOnly: request.readOnly ?? false,
            isOverBudget: this.#budgetUsd === undefined ? undefined : isOverBudget,
            atStep: async (input) => this.#steers?.atStep(input) ?? {},
            todos: this.#todos,
          }),
          spawnClaudeCodeProcess: ({ command, args, cwd, env }) => {
            process = new HarnessProcess("Claude Code", {
              command,
              args: [...args, ...this.#gate.args],
              cwd,
              env,
              secret,
            });
            if (options.stderr) process.child.stderr.on("data", options.stderr);
            return process.child;
          },
        }),
      }) as ClaudeControls;
    } catch (cause) {
      void process?.kill();
      throw new TurnholdError("invalid_settings", `The Claude Agent SDK refused its options: ${messageOf(cause)}`, {
        cause,
      });
    }
    if (!process) {
      this.#query.close();
      throw new TurnholdError("invalid_settings", "Claude Code did not start. Remove sessionStore from the options.");
    }
    this.process = process;
    process.child.once("close", () => this.#prompts.end());
    // If this fails the process is dead, which the turn finds out for itself.
    this.#before = options.resume ? this.#totals().catch(() => NO_TOTALS) : Promise.resolve(NO_TOTALS);
    this.#fileWarnings = files ? settingsWarnings(this.#query, files) : Promise.resolve([]);
  }

  get info(): ConversationInfo | undefined {
    // A deferred call runs before Claude Code has introduced itself.
    const { session_id: nativeId = this.#resumedId, claude_code_version: version, model } = this.#init ?? {};
    return nativeId ? { nativeId, harnessVersion: version ?? CLAUDE_PACKAGE.version, model } : undefined;
  }

  running(): Work[] {
    return [...this.#tasks.running.filter(({ isHook }) => !isHook), ...this.#tasks.subagents];
  }

  async turn(request: TurnRequest<ClaudeSettings>, report: TurnReport, host: TurnHost): Promise<ClaudeTurn> {
    if (this.#totalsSoFar) this.#before = Promise.resolve(this.#totalsSoFar);
    const steers = new ClaudeSteers(request, report, (content, fields) => this.#send(content, fields));
    this.#steers = steers;
    await steers.add(request.steers ?? []);
    await this.#open(request, host);
    const turn = new ClaudeTurn(this.#linkFor(request, await this.#before, steers), request, report);
    const isHeld = !request.deferred && steers.areWaiting;
    const id = request.deferred ? undefined : await this.#prompt(request, isHeld ? { shouldQuery: false } : {});
    await turn.answer(id, isHeld);
    for (const warning of await this.#fileWarnings) await report.warn(warning);
    for (const { name, status } of this.#init?.mcp_servers ?? []) {
      if (status === "failed" || status === "needs-auth") await report.warn(serverMissing(name));
    }
    return turn;
  }

  async steer(steers: SteerInput[]): Promise<void> {
    await this.#steers?.add(steers);
  }

  async interrupt(): Promise<void> {
    if (this.#steers) this.#steers.isClosed = true;
    if (!this.#tasks.isAnswering) throw new Error("No turn has begun.");
    await this.#query.interrupt({ cancelQueued: true });
  }

  async settle(): Promise<boolean> {
    if (this.#lingering || this.#steers?.areRecalled || !this.#tasks.isQuiet) return false;
    // A server that has crashed stays dead for the life of the process.
    const started =
      this.#init?.mcp_servers.filter(({ name, status }) => status !== "failed" && name !== TOOL_SERVER) ?? [];
    const now = started.length > 0 ? await this.#query.mcpServerStatus() : [];
    return !now.some(({ name, status }) => status === "failed" && started.some((server) => server.name === name));
  }

  #linkFor(request: TurnRequest, before: Totals, steers: ClaudeSteers): ClaudeLink {
    return {
      tasks: this.#tasks,
      maxTurns: this.#maxTurns,
      steers,
      next: (ms) => this.#within(ms, steers),
      refusals: this.#gate.refusals,
      todos: this.#todos,
      controls: this.#query,
      sendNote: (content) => this.#send(content, { client_composed: true }),
      count: async (result, events) => {
        const after = { usage: totalUsage(result.modelUsage), costUsd: result.total_cost_usd };
        this.#totalsSoFar = after;
        await events.completeUsage(usageBeyond(after.usage, before.usage));
        return this.#overBudget(before, after);
      },
      resultOf: (result) => this.#resultOf(result, request),
    };
  }

  /** A process whose transcript ends in a deferred call takes that up by itself, whatever this turn is for. */
  async #open({ nativeId, deferred }: TurnRequest, host: TurnHost): Promise<void> {
    const isFirst = this.#init === undefined;
    // The totals are read before the call can run, and so before the model is asked again.
    this.#gate.serve(this.#before.then(() => (deferred ? host : undefined)));
    // If this fails the process is dead, which the turn finds out for itself.
    const init = isFirst && nativeId ? await this.#query.initializationResult().catch(() => undefined) : undefined;
    if (deferred && !init?.resumes_deferred_tool && (init || !isFirst || !nativeId)) {
      throw conversationMissing(nativeId ?? "", "its transcript does not end in the call that waits for approval");
    }
    // That call's turn was given up, so the gate defers it again, which gives a result and calls no model.
    if (!deferred && init?.resumes_deferred_tool) while ((await this.#read()).type !== "result");
    this.#gate.serve(this.#before.then(() => host));
  }

  /** Sends the prompt, and returns its id. */
  async #prompt(request: TurnRequest<ClaudeSettings>, fields: Outgoing): Promise<string> {
    const { resumed, note } = request;
    if (resumed && note) return this.#send(note, { ...fields, client_composed: true });
    const [verbatim, content] = await Promise.all([this.#isBuiltinCommand(request), promptContent(request)]);
    return this.#send(content, { ...fields, ...(verbatim && { client_composed: true }) });
  }

  #send(content: PromptContent, { uuid = randomUUID(), ...fields }: Outgoing): string {
    const message = { role: "user", content } as const;
    this.#prompts.write({
      type: "user",
      uuid,
      parent_tool_use_id: null,
      message,
      ...fields,
    } satisfies Sdk.SDKUserMessage);
    return uuid;
  }

  async #within(ms: number | undefined, steers: ClaudeSteers): Promise<Sdk.SDKMessage | undefined> {
    this.#pending ??= this.#read();
    const timer = ms === undefined ? undefined : new AbortController();
    const message = await (timer
      ? Promise.race([this.#pending, sleep(ms, undefined, timer), steers.arrival(timer.signal)]).finally(() =>
          timer.abort(),
        )
      : this.#pending);
    if (!message) return undefined;
    this.#pending = undefined;
    this.#watch(message);
    this.#tasks.observe(message);
    this.#gate.observe(message);
    return message;
  }

  async #read(): Promise<Sdk.SDKMessage> {
    const next = await this.#query.next().catch(() => undefined);
    if (next && !next.done) return next.value;
    const failure = await this.process.failure();
    const schemaFault = /--json-schema is not a valid JSON Schema: (.*)/.exec(failure.message)?.[1];
    if (!schemaFault) throw failure;
    throw new TurnholdError(
      "invalid_request",
      `Claude Code cannot use the output schema (${schemaFault}). Simplify it.`,
    );
  }

  #watch(message: Sdk.SDKMessage): void {
    if (message.type === "assistant") {
      if (!message.parent_tool_use_id) this.lastMessageId = message.uuid;
      const { content } = message.message;
      this.#lingering ||= content.some((block) => block.type === "tool_use" && LINGERING_TOOLS.has(block.name));
    }
    if (message.type !== "system") return;
    const fallback = fallbackIn(message);
    if (fallback && this.#init) this.#init = { ...this.#init, model: fallback };
    if (message.subtype === "init") this.#init = message;
    else if (message.subtype === "api_retry" && (message.error_status === 401 || message.error_status === 403)) {
      throw modelError(message.error_status, message.error);
    }
  }

  #resultOf(result: Sdk.SDKResultSuccess, { nativeId }: TurnRequest): Omit<TurnResult, "content"> {
    if (nativeId && result.session_id !== nativeId) {
      throw conversationMissing(nativeId, "Claude Code left it for a new one");
    }
    const deferred = result.deferred_tool_use && this.#gate.deferred;
    if (deferred?.id !== result.deferred_tool_use?.id) {
      throw new TurnholdError("harness_failed", "A hook other than turnhold's deferred a tool call. Remove that hook.");
    }
    return {
      nativeId: result.session_id,
      harnessVersion: this.#init?.claude_code_version ?? CLAUDE_PACKAGE.version,
      model: this.#init?.model,
      ...(deferred && { deferred }),
    };
  }

  /**
   * Claude Code's own commands, such as /clear and /model, would change the conversation or the process behind the
   * session's back, so they reach the model as plain text. Skills and /compact are safe to run.
   */
  async #isBuiltinCommand({ prompt, nativeId, attachments }: TurnRequest): Promise<boolean> {
    const name = /^\s*\/(\S*)/.exec(prompt)?.[1];
    if (name === undefined || (name === "compact" && nativeId && !attachments?.length)) return false;
    const commands = await this.#query.supportedCommands().catch(() => []);
    return !commands.some((command) => command.name === name && !command.builtin);
  }

  async #totals(): Promise<Totals> {
    const { session } = await this.#query.usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET({
      skipBehaviors: true,
    });
    return { usage: totalUsage(session.model_usage), costUsd: session.total_cost_usd };
  }

  #overBudget(before: Totals, now: Totals): boolean {
    return this.#budgetUsd !== undefined && now.costUsd - before.costUsd >= this.#budgetUsd;
  }
}
