import { TurnholdError } from "../../protocol/errors.js";
import type { TurnHost, TurnRequest, TurnResult, Usage } from "../../protocol/turn.js";
import { attachmentNote, inspectAttachments } from "../attachments.js";
import type { HarnessProcess } from "../harness-process.js";
import type { Conversation } from "../live-harness.js";
import { type TurnReport, usageBeyond } from "../turn-report.js";
import { type AppServer, Refusal } from "./app-server.js";
import { CodexEvents, usageOf } from "./events.js";
import { failureOf, isHopeless, isWorthRetrying } from "./failure.js";
import type { CodexGate } from "./gate.js";
import type { Notification, Turn } from "./protocol.js";
import { parseAnswer, strictSchema } from "./strict-schema.js";
import { type Opening, openThread, type Thread } from "./thread.js";

/** How long background commands may take to end, before the whole process goes instead. */
const CLEAN_GRACE_MS = 2000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 16_000;

/** Images go by path: one sent as data would come back in a notification, as a line of many megabytes. */
async function inputOf(prompt: string, attachments: string[]): Promise<object[]> {
  const files = await inspectAttachments(attachments);
  const images = files.filter(({ mediaType }) => mediaType?.startsWith("image/"));
  const texts = files.length > 0 ? [attachmentNote(files, images), prompt] : [prompt];
  return [
    ...images.map(({ path }) => ({ type: "localImage", path })),
    ...texts.map((text) => ({ type: "text", text })),
  ];
}

/** One `codex app-server` process with one thread, and the subagents' threads that it may start. */
export class CodexConversation implements Conversation {
  readonly process: HarnessProcess;
  readonly #server: AppServer;
  readonly #gate: CodexGate;
  readonly #opening: Opening;
  readonly #turnOptions: Record<string, unknown>;
  #thread: Thread | undefined;
  /** The turn that each thread is running. */
  readonly #turns = new Map<string, string>();
  /** Each thread's running total. */
  readonly #totals = new Map<string, Usage>();
  readonly #commands = new Set<string>();
  /** Subagents and scripts outlive their turn, and only the end of the process is sure to stop them. */
  #lingering = false;

  constructor(server: AppServer, gate: CodexGate, opening: Opening, turnOptions: Record<string, unknown>) {
    this.process = server.process;
    this.#server = server;
    this.#gate = gate;
    this.#opening = opening;
    this.#turnOptions = turnOptions;
  }

  async turn(request: TurnRequest, report: TurnReport, host: TurnHost): Promise<TurnResult> {
    const { prompt, nativeId, outputSchema, attachments = [] } = request;
    if (request.deferred) throw new TurnholdError("internal_error", "Codex cannot take up a deferred call.");
    const schema = outputSchema && { outputSchema: strictSchema(outputSchema) };
    this.#thread ??= await openThread(this.#server, this.#opening);
    const { id: threadId, model, harnessVersion } = this.#thread;
    const events = new CodexEvents(report, this.#thread);
    const params = { ...this.#turnOptions, ...schema, threadId };
    const compacts = nativeId !== undefined && prompt.trim() === "/compact" && attachments.length === 0;
    this.#gate.begin({ server: this.#server, threadId, host, report, mcpServers: this.#opening.setup.mcpServers });

    // A turn with no input carries on from the history, so a retry says and runs nothing twice.
    for (let input = await inputOf(prompt, attachments); ; input = []) {
      if (compacts) await this.#server.call("thread/compact/start", { threadId });
      const turnId = compacts ? undefined : await this.#start({ ...params, input });
      const { status, error } = await this.#follow(turnId, events);
      await events.complete();
      this.#lingering ||= events.scriptYielded;
      if (status === "completed") break;
      if (!error) throw new TurnholdError("harness_failed", `Codex ended the turn as ${status}. Try it again.`);
      if (!isWorthRetrying(error) || events.retries >= this.#opening.setup.retries) throw failureOf(error);
      await this.#pause(Math.min(FIRST_RETRY_MS * 2 ** events.retries++, LONGEST_RETRY_MS));
    }
    await this.#gate.end();
    const output = outputSchema && parseAnswer(events.answer, outputSchema);
    return {
      content: events.answer,
      ...(output !== undefined && { output }),
      nativeId: threadId,
      harnessVersion,
      model,
    };
  }

  async interrupt(): Promise<void> {
    const threadId = this.#thread?.id;
    const turnId = threadId && this.#turns.get(threadId);
    if (!turnId) throw new Error("No turn has begun.");
    await this.#server.call("turn/interrupt", { threadId, turnId });
  }

  async settle(): Promise<boolean> {
    if (this.#lingering) return false;
    if (this.#commands.size === 0) return true;
    const timer = setTimeout(() => void this.process.kill(), CLEAN_GRACE_MS);
    try {
      await this.#server.call("thread/backgroundTerminals/clean", { threadId: this.#thread?.id });
      while (this.#commands.size > 0) this.#track(await this.#server.next());
      return true;
    } finally {
      clearTimeout(timer);
    }
  }

  async #start(params: object): Promise<string> {
    try {
      return (await this.#server.call("turn/start", params)).turn.id;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new TurnholdError("invalid_request", `Codex refused the turn: ${error.reason}`);
    }
  }

  /** Ends early if the process does, which is how an abort reaches it. */
  #pause(ms: number): Promise<void> {
    const { child } = this.process;
    return new Promise((resolve) => {
      const done = (): void => {
        clearTimeout(timer);
        child.off("close", done);
        resolve();
      };
      const timer = setTimeout(done, this.process.pid === undefined ? 0 : ms);
      child.on("close", done);
    });
  }

  /** Reports notifications until the turn ends. A compaction's turn has no id that we know. */
  async #follow(turnId: string | undefined, events: CodexEvents): Promise<Turn> {
    let ended: Turn | undefined;
    for (;;) {
      const notification = await this.#server.next();
      this.#track(notification);
      const { method, params } = notification;
      const isOwn = params.threadId === this.#thread?.id;
      // Not so for the total that a resume replays, or a command that an earlier turn left running.
      const isCurrent = "turnId" in params && this.#turns.get(params.threadId) === params.turnId;
      if (method === "turn/completed") {
        if (isOwn && params.turn.id === (turnId ?? params.turn.id)) {
          ended = params.turn;
          // Ending now would withdraw a subagent's question to a person, or cut short the call that they approved.
          if (ended.status !== "completed" || !this.#gate.subagentHasAsked) return ended;
        }
        if (ended && this.#turns.size === 0) return ended;
      } else if (method === "thread/tokenUsage/updated") {
        // `last` alone would count twice, since it is repeated after a failed request.
        const total = usageOf(params.tokenUsage.total);
        const known = this.#totals.get(params.threadId);
        this.#totals.set(params.threadId, total);
        const spent = known ? usageBeyond(total, known) : usageOf(params.tokenUsage.last);
        if (isCurrent) await events.usage(spent, total, isOwn);
      } else if (method === "error" && isOwn && params.willRetry) {
        if (isHopeless(params.error)) throw failureOf(params.error);
        events.retries++;
      } else if (method === "item/agentMessage/delta" && isOwn) {
        await events.delta(params.itemId, params.delta);
      } else if ((method === "item/started" || method === "item/completed") && isCurrent) {
        this.#gate.observe(params.item);
        await events.item(params.item, method === "item/completed", isOwn);
      }
    }
  }

  #track({ method, params }: Notification): void {
    if (params.threadId !== this.#thread?.id) this.#lingering = true;
    if (method === "turn/started") this.#turns.set(params.threadId, params.turn.id);
    else if (method === "turn/completed") this.#turns.delete(params.threadId);
    else if (method === "item/completed") this.#commands.delete(params.item.id);
    else if (method === "item/started" && params.item.type === "commandExecution") this.#commands.add(params.item.id);
    else if (method === "item/started" && params.item.type === "subAgentActivity") this.#lingering = true;
  }
}
