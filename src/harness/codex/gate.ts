import { TurnholdError } from "../../core/errors.js";
import { isObject, type Json } from "../../core/json.js";
import type { RequestedCall, ToolOutcome } from "../../core/turn.js";
import { OUTSIDE_TURN } from "../host-calls.js";
import { HOST_TOOL_PREFIX, listedTool, type ToolServer } from "../tool-server.js";
import type { TurnHost, TurnRequest } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import { DECIDE_TOOL } from "./gate-hook.js";
import { type HookScope, namedCall } from "./hook-calls.js";
import type { Item } from "./protocol.js";

/** Tools that only wait, look something up or talk. A hook joins a tool's namespace and name with nothing between. */
const HARMLESS =
  /^(update_plan|list_mcp_resource(s|_templates)|clock(curr_time|sleep)|collaboration(?!spawn_agent$)\w+|list_agent_models|(message_user)?(request_user_input|send_message_to_user)(_async)?)$/;

const ACTING_ITEMS = new Set<Item["type"]>(["commandExecution", "fileChange", "mcpToolCall"]);

interface Served extends HookScope {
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
  readonly #approvals: boolean;
  #turn: Turn | undefined;

  constructor({ approvals = false, hostTools = [] }: TurnRequest) {
    this.#approvals = approvals;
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
    if (!this.#approvals || !ACTING_ITEMS.has(item.type) || this.#turn?.passed.has(item.id)) return;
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
      const reason = await this.#answerHook(turn, threadId, asked);
      if (reason === undefined) turn.passed.add(asked.id);
      return { result: JSON.stringify(reason === undefined ? {} : { decision: "block", reason }), isError: false };
    }
    const call = { id: String(meta.callId), name, args };
    return this.#holding(turn, threadId, async () => {
      const reason = this.#approvals ? await refusalOf(turn.host, call) : undefined;
      return reason === undefined ? turn.host.callTool(call) : { result: reason, isError: true };
    });
  }

  /** Returns why the call must not run, if it must not. */
  async #answerHook(turn: Turn, threadId: string, asked: RequestedCall): Promise<string | undefined> {
    // Decided when the call itself arrives, which has the tool's exact name.
    if (asked.name.startsWith(HOST_TOOL_PREFIX)) return undefined;
    if (HARMLESS.test(asked.name)) {
      // Or a model would poll for a subagent that waits for a person, and in the end give up on it.
      await Promise.all(turn.waiting);
      return undefined;
    }
    return this.#holding(turn, threadId, async () => {
      const call = await namedCall(asked, turn);
      if (!call)
        return `The tool ${asked.name} cannot be told from another of a similar name, so it cannot be approved.`;
      const reason = await refusalOf(turn.host, call);
      if (reason === undefined) turn.unseen.add(call.id);
      else await turn.report.toolCompleted(call.id, reason, true);
      return reason;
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

async function refusalOf(host: TurnHost, call: RequestedCall): Promise<string | undefined> {
  const verdict = await host.decide(call);
  if (verdict.type === "allow") return undefined;
  return (verdict.type === "deny" && verdict.reason.trim().toWellFormed()) || "The call was not approved.";
}
