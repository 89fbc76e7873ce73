import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import type * as Sdk from "@anthropic-ai/claude-agent-sdk";
import { messageOf, modelError, TurnholdError } from "../../protocol/errors.js";
import { HARNESS_PACKAGES } from "../../protocol/installation.js";
import type { TurnHost, TurnRequest, TurnResult, Usage } from "../../protocol/turn.js";
import { NO_USAGE } from "../../protocol/usage.js";
import { HarnessProcess } from "../harness-process.js";
import { type Conversation, conversationMissing } from "../live-harness.js";
import { type TurnReport, usageBeyond } from "../turn-report.js";
import { ClaudeEvents, totalUsage } from "./events.js";
import { failureOf, limitReached } from "./failure.js";
import { ClaudeGate } from "./gate.js";
import { withTurnHooks } from "./hooks.js";
import { promptContent } from "./prompt.js";

/** Tools whose effect lives in the process, and would set a warm turn apart from a cold one. */
const LINGERING_TOOLS = new Set(["ScheduleWakeup", "CronCreate", "Monitor", "EnterWorktree", "EnterPlanMode"]);

interface Totals {
  usage: Usage;
  costUsd: number;
}

const NO_TOTALS: Totals = { usage: NO_USAGE, costUsd: 0 };

/** One Claude Code process, fed one prompt at a time. */
export class ClaudeConversation implements Conversation {
  readonly process: HarnessProcess;
  readonly #query: Sdk.Query;
  readonly #prompts = new PassThrough({ objectMode: true });
  readonly #gate: ClaudeGate;
  readonly #budgetUsd: number | undefined;
  /** Claude Code's running totals when this turn began. A resumed conversation may bring some along. */
  #before: Promise<Totals>;
  #init: Sdk.SDKSystemMessage | undefined;
  #answering = false;
  #lingering = false;

  constructor(sdk: Pick<typeof Sdk, "query">, options: Sdk.Options, request: TurnRequest) {
    const secret = request.access.secret?.value;
    this.#gate = new ClaudeGate(request);
    let process: HarnessProcess | undefined;
    this.#budgetUsd = options.maxBudgetUsd;
    const isOverBudget = async (): Promise<boolean> => this.#overBudget(await this.#before, await this.#totals());
    try {
      this.#query = sdk.query({
        prompt: this.#prompts,
        options: this.#gate.addTo({
          ...options,
          // Claude Code's own budget covers the life of the process, so a warm turn would get less than a cold one.
          maxBudgetUsd: undefined,
          hooks: withTurnHooks(
            options.hooks,
            request.deferred !== undefined,
            this.#budgetUsd === undefined ? undefined : isOverBudget,
          ),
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
      });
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
  }

  async turn(request: TurnRequest, report: TurnReport, host: TurnHost): Promise<TurnResult> {
    await this.#open(request, host);
    const before = await this.#before;
    const uuid = request.deferred ? undefined : await this.#prompt(request);
    const events = new ClaudeEvents(report);
    let cause: Sdk.SDKAssistantMessageError | undefined;
    for (;;) {
      const message = await this.#next();
      this.#watch(message);
      this.#gate.observe(message);
      await events.add(message);
      if (message.type === "assistant" && !message.parent_tool_use_id) cause = message.error;
      if (message.type !== "result" || !answers(message, uuid)) continue;

      this.#answering = false;
      const after = { usage: totalUsage(message.modelUsage), costUsd: message.total_cost_usd };
      this.#before = Promise.resolve(after);
      await events.completeUsage(usageBeyond(after.usage, before.usage));
      const failure = failureOf(message, cause, request);
      if (failure) throw failure;
      if (this.#overBudget(before, after)) throw limitReached("maxBudgetUsd");
      return this.#resultOf(message, request);
    }
  }

  async interrupt(): Promise<void> {
    if (!this.#answering) throw new Error("No turn has begun.");
    await this.#query.interrupt();
  }

  async settle(): Promise<boolean> {
    return !this.#lingering;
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
    if (!deferred && init?.resumes_deferred_tool) while ((await this.#next()).type !== "result");
    this.#gate.serve(this.#before.then(() => host));
  }

  /** Sends the prompt, and returns its id. */
  async #prompt(request: TurnRequest): Promise<string> {
    const uuid = randomUUID();
    const [verbatim, content] = await Promise.all([this.#isBuiltinCommand(request), promptContent(request)]);
    this.#prompts.write({
      type: "user",
      uuid,
      parent_tool_use_id: null,
      message: { role: "user", content },
      ...(verbatim && { client_composed: true }),
    } satisfies Sdk.SDKUserMessage);
    return uuid;
  }

  async #next(): Promise<Sdk.SDKMessage> {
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
      const { content } = message.message;
      this.#lingering ||= content.some((block) => block.type === "tool_use" && LINGERING_TOOLS.has(block.name));
    }
    if (message.type !== "system") return;
    if (message.subtype === "init") {
      this.#init = message;
      this.#answering = true;
    } else if (message.subtype === "background_tasks_changed") {
      // Even a task that has ended may have left a notification in the queue.
      this.#lingering ||= message.tasks.length > 0;
    } else if (message.subtype === "api_retry" && (message.error_status === 401 || message.error_status === 403)) {
      throw modelError(message.error_status, message.error);
    }
  }

  #resultOf(result: Sdk.SDKResultMessage, { nativeId }: TurnRequest): TurnResult {
    if (nativeId && result.session_id !== nativeId) {
      throw conversationMissing(nativeId, "Claude Code left it for a new one");
    }
    const answer = result.subtype === "success" ? result : undefined;
    const deferred = answer?.deferred_tool_use && this.#gate.deferred;
    if (deferred?.id !== answer?.deferred_tool_use?.id) {
      throw new TurnholdError("harness_failed", "A hook other than turnhold's deferred a tool call. Remove that hook.");
    }
    return {
      content: answer?.result ?? "",
      ...(answer?.structured_output !== undefined && { output: answer.structured_output }),
      nativeId: result.session_id,
      harnessVersion: this.#init?.claude_code_version ?? HARNESS_PACKAGES.claude.version,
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

/** A failure to start answers no prompt in particular, but ends this one. A turn that is taken up has no prompt. */
function answers(result: Sdk.SDKResultMessage, uuid: string | undefined): boolean {
  if (uuid === undefined) return result.origin?.kind !== "task-notification";
  if (result.user_message_uuid === uuid || result.user_message_uuids?.includes(uuid)) return true;
  return result.subtype !== "success" && !result.user_message_uuid && !result.origin;
}
