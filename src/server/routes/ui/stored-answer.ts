import type { PendingApproval, Run, RunEvent } from "../../../core/run.js";
import { UNLIMITED } from "../../../db/batches.js";
import type { Sql } from "../../../db/sql.js";
import { eventsOf } from "../../../queue/event-pages.js";
import { OutputQuota } from "../../../queue/progress.js";
import { runReader } from "../../../queue/records.js";
import { withSteers } from "../../../wire/messages.js";
import { withoutRetracted } from "../../../wire/retraction.js";
import type {
  ChatPart,
  DetailChunk,
  DetailPart,
  ReasoningPart,
  RetractionPart,
  ToolState,
} from "../../../wire/ui-message.js";
import { chatCall, outcomeOf, UNFINISHED_CALL } from "./calls.js";
import { DetailWriter, interruptsText, steerPart } from "./details.js";

/** The parts of an answer that is at rest. */

type TextPiece = { type: "text"; text: string };
type CallPiece = { type: "call"; call: PendingApproval };
type Piece = TextPiece | CallPiece | RetractionPart | ReasoningPart | DetailPart;

function stateOf(run: Run, call: PendingApproval): ToolState & { providerExecuted?: false } {
  const { id, result, isError, questions } = call;
  if (run.status === "PAUSED" && run.pendingApprovals?.some((waiting) => waiting.id === id))
    return questions
      ? { state: "input-available", providerExecuted: false }
      : { state: "approval-requested", approval: { id } };
  const answer = run.approvals?.findLast(({ callId }) => callId === id);
  const reason = answer?.note;
  const outcome = answer && outcomeOf(call, answer);
  if (outcome && "errorText" in outcome) return { state: "output-error", ...outcome };
  if (answer?.approved === false) return { state: "output-denied", approval: { id, approved: false, reason } };
  const approval = answer && !questions ? ({ id, approved: true, reason } as const) : undefined;
  if (outcome) return { state: "output-available", ...outcome, approval };
  if (result !== undefined && !isError) return { state: "output-available", output: result, approval };
  if (result === undefined && run.status === "PAUSED") return { state: "input-available" };
  return { state: "output-error", errorText: result ?? UNFINISHED_CALL, approval };
}

/**
 * A run's events in their order, without what an abandoned attempt or reply gave, and with no more of the outputs than
 * the run keeps.
 */
class Pieces {
  readonly #details = new DetailWriter();
  readonly #byId = new Map<string, ReasoningPart | DetailPart>();
  #all: Piece[] = [];
  #text: TextPiece | undefined;
  #quota = new OutputQuota();
  /** How many came before the last answer to a pause, which a retry goes back to. */
  #kept = 0;

  get standing(): Piece[] {
    return withoutRetracted(this.#all);
  }

  add(event: RunEvent): void {
    if (interruptsText(event)) this.#text = undefined;
    for (const chunk of this.#details.write(event)) this.#apply(chunk);
    switch (event.type) {
      case "RunContent":
        if (!this.#text) {
          this.#text = { type: "text", text: "" };
          this.#all.push(this.#text);
        }
        this.#text.text += event.content;
        break;
      case "RunContentRetracted":
        this.#push({ type: "data-retraction", data: event });
        break;
      case "ToolCallStarted":
        this.#put(event.tool);
        break;
      case "ToolCallCompleted":
        this.#put({ ...event.tool, result: this.#quota.keep(event.tool.result) });
        break;
      case "RunPaused":
        for (const call of event.tools) this.#put(call);
        break;
      case "RunContinued":
        this.#kept = this.#all.length;
        this.#text = undefined;
        break;
      case "RunRetried":
        this.#all.length = this.#kept;
        this.#text = undefined;
        this.#quota = new OutputQuota();
        break;
      case "RunResumed":
        this.#resume(event);
    }
  }

  #push(piece: Piece): void {
    this.#all.push(piece);
    this.#text = undefined;
  }

  #put(call: PendingApproval): void {
    const known = this.#all.findLast((piece): piece is CallPiece => piece.type === "call" && piece.call.id === call.id);
    // Only the pause says that it asks questions.
    if (known) known.call = { questions: known.call.questions, ...call };
    else this.#push({ type: "call", call });
  }

  #apply(chunk: DetailChunk): void {
    const known = this.#byId.get(chunk.id);
    if (chunk.type === "reasoning-end") return;
    if (chunk.type === "reasoning-delta") {
      if (known?.type === "reasoning") known.text += chunk.delta;
      return;
    }
    const part =
      chunk.type === "reasoning-start" ? ({ ...chunk, type: "reasoning", text: "", state: "done" } as const) : chunk;
    if (known) Object.assign(known, part);
    else {
      this.#byId.set(part.id, part);
      this.#all.push(part);
    }
  }

  #resume({ voidFrom, voidToolCalls }: Extract<RunEvent, { type: "RunResumed" }>): void {
    const { voidParts, restored } = this.#details.voidFrom(voidFrom);
    for (const part of restored) this.#apply(part);
    const [calls, parts] = [new Set(voidToolCalls), new Set(voidParts)];
    const holds = (piece: Piece): boolean =>
      piece.type === "call" ? !calls.has(piece.call.id) : !("id" in piece && parts.has(piece.id));
    this.#kept = this.#all.slice(0, this.#kept).filter(holds).length;
    this.#all = this.#all.filter(holds);
  }
}

/** Undefined if there are no events. */
async function piecesTold(sql: Sql, run: Run): Promise<Piece[] | undefined> {
  let pieces: Pieces | undefined;
  for await (const event of eventsOf(sql, run, UNLIMITED, (event) => [event])) {
    pieces ??= new Pieces();
    pieces.add(event);
  }
  return pieces?.standing;
}

/** Past their retention, the run itself still has its calls, its steering messages and its to-do list. */
async function piecesKept(sql: Sql, { runId, todos, ...run }: Run): Promise<Piece[]> {
  const [whole] = await runReader(sql).read([runId]);
  const calls = whole?.tools.map((call): Piece[] => [{ type: "call", call }]) ?? [];
  const list: Piece[] = todos ? [{ type: "data-todos", id: "todos", data: { todos } }] : [];
  return [...list, ...withSteers(run, calls, (steer) => steerPart(steer.steerId, steer))];
}

export async function storedAnswer(sql: Sql, run: Run): Promise<ChatPart[]> {
  const told = await piecesTold(sql, run);
  const pieces = told ?? (await piecesKept(sql, run));
  const last = pieces.findLast(({ type }) => type === "text" || type === "call");
  const isUnsaid = !told || (run.status === "COMPLETED" && !run.stopReason && last?.type !== "text");
  if (isUnsaid && run.content) pieces.push({ type: "text", text: run.content });
  return pieces.flatMap((piece, at): ChatPart[] => {
    if (piece.type === "data-retraction") return [];
    if (piece.type === "text") return [{ type: "step-start" }, { ...piece, state: "done" }];
    const part: ChatPart =
      piece.type === "call"
        ? { type: "dynamic-tool", ...chatCall(piece.call), providerExecuted: true, ...stateOf(run, piece.call) }
        : piece;
    return at === 0 ? [{ type: "step-start" }, part] : [part];
  });
}
