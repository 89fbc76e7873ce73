import { TurnholdError } from "../../core/errors.js";
import { isObject, type Json } from "../../core/json.js";
import type { RequestedCall, ToolOutcome, ToolSpec } from "../../core/turn.js";
import { OUTSIDE_TURN } from "../host-calls.js";
import { NO_SERVICE_IN_SUBAGENT, runsCommands } from "../service-tools.js";
import { HOST_TOOL_PREFIX, listedTool, type ToolServer } from "../tool-server.js";
import type { TurnHost, TurnRequest } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { Activity } from "./activity.js";
import type { CodexAsking } from "./asking.js";
import { ASYNC_QUESTION, DECIDE_TOOL } from "./gate-hook.js";
import { type HookScope, namedCall } from "./hook-calls.js";
import type { Item } from "./protocol.js";
import { developerMessage } from "./thread.js";

/** Tools that only wait, look something up or talk. A hook joins a tool's namespace and name with nothing between. */
const HARMLESS =
  /^(update_plan|list_mcp_resource(s|_templates)|clock(curr_time|sleep)|collaboration(?!spawn_agent$)\w+|list_agent_models|(message_user)?(request_user_input|send_message_to_user)(_async)?)$/;

const ACTING_ITEMS = new Set<Item["type"]>(["commandExecution", "fileChange", "mcpToolCall"]);

const CHANGES_THINGS = /^(apply_patch$|mcp__)/;
const ONLY_READING = "This call was not run: while you plan, you may read but not change anything.";

/** Why a call must not run, or else what the model is to be told with it. */
interface Ruling {
  refusal?: string | undefined;
  note?: string | undefined;
}

interface Served extends HookScope {
  activity: Activity;
  asking: CodexAsking;
  host: TurnHost;
  report: TurnReport;
}

interface Turn extends Served {
  /** The calls that the hook let through. */
  passed: Set<string>;
  /** Those that the host allowed, and that Codex has shown no item for. */
  unseen: Set<string>;
  waiting: Set<Promise<unknown>>;
  subagentHasAsked: boolean;
}

/** What the tool server does for Codex: it answers the hook with the host's verdicts, and runs host tools. */
export class CodexGate implements ToolServer {
  readonly tools: readonly Json[];
  readonly #specs: readonly ToolSpec[];
  readonly #approvals: boolean;
  readonly #questions: boolean;
  readonly #readOnly: boolean;
  #turn: Turn | undefined;

  constructor({ approvals = false, questions = false, readOnly = false, hostTools = [] }: TurnRequest) {
    this.#questions = questions;
    this.#readOnly = readOnly;
    this.#approvals = approvals;
    this.#specs = hostTools;
    this.tools = hostTools.map(listedTool);
  }

  get subagentHasAsked(): boolean {
    return this.#turn?.subagentHasAsked ?? false;
  }

  begin(served: Served): void {
    this.#turn = { ...served, passed: new Set(), unseen: new Set(), waiting: new Set(), subagentHasAsked: false };
  }

  /** The last line of defence: work that went round the hook ends the turn. */
  observe(item: Item): void {
    this.#turn?.unseen.delete(item.id);
    const isGated = this.#approvals || this.#readOnly;
    if (!isGated || !ACTING_ITEMS.has(item.type) || this.#turn?.passed.has(item.id)) return;
    throw new TurnholdError(
      "policy_unsupported",
      `Codex began a call (${item.type}) without asking for approval, so the turn was stopped. Use the pinned Codex.`,
    );
  }

  async end(): Promise<void> {
    const turn = this.#turn;
    this.#turn = undefined;
    for (const id of turn?.unseen ?? []) await turn?.report.toolCompleted(id, "Codex reported no result.", false);
  }

  async call(name: string, args: Json, meta: Json): Promise<ToolOutcome> {
    const turn = this.#turn;
    if (!turn) return { result: OUTSIDE_TURN, isError: true };
    const threadId = typeof meta.threadId === "string" ? meta.threadId : turn.threadId;
    turn.subagentHasAsked ||= threadId !== turn.threadId;
    if (name === DECIDE_TOOL) {
      const asked = { id: String(args.id), name: String(args.name), args: isObject(args.args) ? args.args : {} };
      const { refusal, note } = await this.#answerHook(turn, threadId, asked);
      if (refusal === undefined) turn.passed.add(asked.id);
      const context = note && { hookSpecificOutput: { hookEventName: "PreToolUse", additionalContext: note } };
      const output = refusal === undefined ? context || {} : { decision: "block", reason: refusal };
      return { result: JSON.stringify(output), isError: false };
    }
    return this.#holding(turn, threadId, () =>
      this.#callHostTool(turn, threadId, { id: String(meta.callId), name, args }),
    );
  }

  async #callHostTool(turn: Turn, threadId: string, call: RequestedCall): Promise<ToolOutcome> {
    await reportStart(turn, threadId, call);
    if (threadId !== turn.threadId && runsCommands(this.#specs, call.name))
      return { result: NO_SERVICE_IN_SUBAGENT, isError: true };
    const { refusal, note }: Ruling = this.#approvals ? await rulingOn(turn, threadId, call) : {};
    if (refusal !== undefined) return { result: refusal, isError: true };
    const outcome = await turn.host.callTool(call);
    if (!note) return outcome;
    await turn.report.toolCompleted(call.id, outcome.result, outcome.isError);
    return { ...outcome, result: `${outcome.result}\n\n${note}` };
  }

  async #answerHook(turn: Turn, threadId: string, asked: RequestedCall): Promise<Ruling> {
    // Decided when the call itself arrives, which has the tool's exact name.
    if (asked.name.startsWith(HOST_TOOL_PREFIX)) return {};
    if (HARMLESS.test(asked.name)) {
      // Or a model would poll for a subagent that waits for a person, and in the end give up on it.
      await Promise.all(turn.waiting);
      if (!this.#questions || !ASYNC_QUESTION.test(asked.name)) return {};
      return { refusal: await this.#holding(turn, threadId, () => turn.asking.holdAsync(asked)) };
    }
    const isBarred = this.#readOnly && CHANGES_THINGS.test(asked.name);
    if (!isBarred && !this.#approvals) return {};
    return this.#holding(turn, threadId, async () => {
      const call = await namedCall(asked, turn);
      if (!call) {
        return {
          refusal: `The tool ${asked.name} cannot be told from another of a similar name, so it cannot be approved.`,
        };
      }
      await reportStart(turn, threadId, call);
      const ruling = isBarred ? { refusal: ONLY_READING } : await rulingOn(turn, threadId, call);
      if (ruling.refusal === undefined) turn.unseen.add(call.id);
      else await turn.report.toolCompleted(call.id, ruling.refusal, true);
      return ruling;
    });
  }

  /** Stops Codex's clocks meanwhile. A script would else hand control back to the model after a few seconds. */
  async #holding<T>({ server, waiting }: Turn, threadId: string, work: () => Promise<T>): Promise<T> {
    await server.call("thread/increment_elicitation", { threadId });
    // The port can overtake the notifications, whose events come first.
    const done = server.drained().then(work);
    waiting.add(done);
    try {
      return await done;
    } finally {
      waiting.delete(done);
      await server.call("thread/decrement_elicitation", { threadId });
    }
  }
}

function reportStart({ report, activity }: Turn, threadId: string, { id, name, args }: RequestedCall): Promise<void> {
  return report.toolStarted(id, name, args, activity.parentCallOf(threadId));
}

/** The main thread is told a note here. Codex lets no client write to a subagent's, so that note is handed back. */
async function rulingOn(turn: Turn, threadId: string, call: RequestedCall): Promise<Ruling> {
  const verdict = await turn.host.decide(call);
  if (verdict.type !== "allow") {
    return {
      refusal: (verdict.type === "deny" && verdict.reason.trim().toWellFormed()) || "The call was not approved.",
    };
  }
  if (!verdict.note || threadId !== turn.threadId) return { note: verdict.note?.toWellFormed() };
  await turn.server.call("thread/inject_items", { threadId, items: [developerMessage(verdict.note)] });
  return {};
}
