import { setTimeout as sleep } from "node:timers/promises";
import type { Answers } from "../../core/questions.js";
import type { RequestedCall } from "../../core/turn.js";
import type { TurnHost } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { Activity } from "./activity.js";
import type { AppServer } from "./app-server.js";
import { OpenCalls } from "./open-calls.js";
import type { QuestionRequest } from "./protocol.js";
import { answerNote, asWaitingQuestion, QUESTION_TOOL, questionsIn, toolReply } from "./questions.js";
import { sizeOf } from "./rollout.js";
import { developerMessage, type Thread } from "./thread.js";

/** Before a pause: how long other calls may take to end, and the model to end the reply that asks. */
const SIBLING_GRACE_MS = 2000;
const REPLY_GRACE_MS = 30_000;
const POLL_MS = 10;

const NO_QUESTION = "No question was put to the user, since none had a text.";
const NO_ANSWER = "The user did not answer.";

interface Scope {
  server: AppServer;
  thread: Thread;
  activity: Activity;
  host: TurnHost;
  report: TurnReport;
}

interface Settled {
  /** The answers, or why there are none. */
  outcome: Answers | string;
  notes: string[];
}

/** Puts the model's questions of one turn to the host, and gives the model what comes of them. */
export class CodexAsking {
  /** The question at which the turn has to end. Codex is left waiting, since it would record any stop as an abort. */
  deferred: RequestedCall | undefined;
  /** An answer came after Codex's turn had ended, so only another turn has the model read it. */
  answeredLate = false;
  readonly #scope: Scope;
  readonly #calls: OpenCalls;
  readonly #asked = new Set<string>();
  #waiting = 0;
  #last: Promise<unknown> = Promise.resolve();

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#calls = new OpenCalls(scope.thread.path, sizeOf(scope.thread.path));
  }

  get isWaiting(): boolean {
    return this.#waiting > 0;
  }

  hasAsked(id: string): boolean {
    return this.#asked.has(id);
  }

  /** Answers Codex's request in its own time. */
  serve(requestId: number | string, { itemId, questions }: QuestionRequest): void {
    const { server, thread, activity } = this.#scope;
    const asked = questions.map(({ id, header, question, options }) => ({ id, header, question, options }));
    const call = { id: itemId, name: QUESTION_TOOL, args: { questions: asked } };
    this.#ask(call, async ({ outcome, notes }) => {
      const isLate = activity.turnOf(thread.id) === undefined;
      // A script may print nothing of what it gets, and one that expects an answer fails on a refusal.
      const mayGoUnseen = isLate || itemId.startsWith("exec-");
      await this.#inject([...(mayGoUnseen ? [answerNote(call, outcome)] : []), ...notes].map(developerMessage));
      this.answeredLate ||= isLate;
      server.send({ id: requestId, result: toolReply(call, outcome) });
    }).catch((error: unknown) => server.fail(error));
  }

  /**
   * `request_user_input_async` returns at once, and the model would go on with a guess. So its hook waits for the
   * answer. Returns why the call must not go on, if it must not.
   */
  async holdAsync(asked: RequestedCall): Promise<string | undefined> {
    const call = asWaitingQuestion(asked);
    const { outcome } = await this.#ask(call, async ({ outcome, notes }) => {
      if (typeof outcome !== "string") await this.#inject([answerNote(call, outcome), ...notes].map(developerMessage));
    });
    return typeof outcome === "string" ? outcome : undefined;
  }

  /** In a new process, before its first turn: gives the conversation the outputs that the pause left it without. */
  async takeUp(call: RequestedCall): Promise<void> {
    const settled = await this.#decide(call);
    if (!settled) {
      this.deferred = call;
      return;
    }
    const { outcome, notes } = settled;
    const calls = new OpenCalls(this.#scope.thread.path);
    await calls.advance();
    const told = calls.has(call.id) ? notes : [answerNote(call, outcome), ...notes];
    await this.#inject([...calls.outputs(call.id, resultOf(call, outcome)), ...told.map(developerMessage)]);
    await this.#complete(call, outcome);
  }

  /** One at a time, since a turn pauses at one call. A question that is deferred never settles. */
  #ask(call: RequestedCall, deliver: (settled: Settled) => Promise<void>): Promise<Settled> {
    const { server } = this.#scope;
    this.#asked.add(call.id);
    this.#waiting++;
    const done = this.#last.then(async () => {
      const settled = questionsIn(call) ? await this.#decide(call) : { outcome: NO_QUESTION, notes: [] };
      if (!settled) return this.#pauseAt(call);
      await this.#complete(call, settled.outcome);
      await deliver(settled);
      this.#waiting--;
      server.wakeReader();
      return settled;
    });
    this.#last = done;
    return done;
  }

  async #decide(call: RequestedCall): Promise<Settled | undefined> {
    const verdict = await this.#scope.host.decide(call);
    if (verdict.type === "defer") return undefined;
    if (verdict.type === "deny") return { outcome: verdict.reason.trim() || NO_ANSWER, notes: [] };
    return { outcome: verdict.answers ?? NO_ANSWER, notes: verdict.note ? [verdict.note] : [] };
  }

  async #pauseAt(call: RequestedCall): Promise<never> {
    const { server, activity } = this.#scope;
    const calls = this.#calls;
    for (const since = performance.now(); server.process.pid !== undefined; await sleep(POLL_MS)) {
      await calls.advance();
      const waited = performance.now() - since;
      const awaitsSibling = waited < SIBLING_GRACE_MS && (activity.hasCalls || calls.hasBefore(call.id));
      if (!awaitsSibling && (calls.replyHasEnded || waited > REPLY_GRACE_MS)) break;
    }
    this.deferred = call;
    server.wakeReader();
    return new Promise(() => {});
  }

  #complete(call: RequestedCall, outcome: Settled["outcome"]): Promise<void> {
    return this.#scope.report.toolCompleted(call.id, resultOf(call, outcome), typeof outcome === "string");
  }

  async #inject(items: readonly object[]): Promise<void> {
    const { server, thread } = this.#scope;
    if (items.length > 0) await server.call("thread/inject_items", { threadId: thread.id, items });
  }
}

function resultOf(call: RequestedCall, outcome: Settled["outcome"]): string {
  return typeof outcome === "string" ? outcome : JSON.stringify(toolReply(call, outcome));
}
