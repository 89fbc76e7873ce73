import type { HarnessProcess } from "../harness-process.js";
import type { LiveConversation } from "../live-harness.js";
import { strictSchema } from "../schemas/openai.js";
import { TOOL_SERVER } from "../tool-server.js";
import type { ConversationInfo, SteerInput, TurnHost, TurnRequest } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { Work } from "../unfinished-work.js";
import { Activity } from "./activity.js";
import type { AppServer } from "./app-server.js";
import { CodexAsking } from "./asking.js";
import type { CodexGate } from "./gate.js";
import { inputOf } from "./input.js";
import { withoutPermissions } from "./read-only.js";
import { CodexSteers } from "./steers.js";
import { openThread, type Thread, type ThreadOptions } from "./thread.js";
import { CodexTurn } from "./turn.js";

/** How long background commands may take to end, and Codex to say how it is, before the whole process goes instead. */
const SETTLE_GRACE_MS = 2000;

/** One `codex app-server` process with one thread, and the subagents' threads that it may start. */
export class CodexConversation implements LiveConversation {
  readonly process: HarnessProcess;
  readonly #server: AppServer;
  readonly #gate: CodexGate;
  readonly #opening: ThreadOptions;
  readonly #turnOptions: object;
  #open: { thread: Thread; activity: Activity } | undefined;
  #latest: { steers: CodexSteers; stopped: AbortController } | undefined;

  constructor(server: AppServer, gate: CodexGate, opening: ThreadOptions, turnOptions: object = {}) {
    this.process = server.process;
    this.#server = server;
    this.#gate = gate;
    this.#opening = opening;
    this.#turnOptions = opening.setup.readOnly ? withoutPermissions(turnOptions) : turnOptions;
  }

  get hasThread(): boolean {
    return this.#open !== undefined;
  }

  get info(): ConversationInfo | undefined {
    const thread = this.#open?.thread;
    return thread && { nativeId: thread.id, harnessVersion: thread.harnessVersion, model: thread.model };
  }

  running(): Work[] {
    return this.#open?.activity.running ?? [];
  }

  drained(): Promise<void> {
    return this.#server.drained();
  }

  async turn(request: TurnRequest, report: TurnReport, host: TurnHost): Promise<CodexTurn> {
    const { prompt, nativeId, outputSchema, note, resumed, deferred, attachments = [] } = request;
    const schema = outputSchema && { outputSchema: strictSchema(outputSchema) };
    const [server, gate, { setup }] = [this.#server, this.#gate, this.#opening];
    const [steers, stopped] = [new CodexSteers(server, report), new AbortController()];
    this.#latest = { steers, stopped };
    server.mutedCommands.clear();
    await steers.add(request.steers ?? []);
    const thread = this.#open?.thread ?? (await openThread(server, this.#opening));
    this.#open ??= { thread, activity: new Activity(thread.id) };
    const params = { ...this.#turnOptions, ...schema, threadId: thread.id };
    const asking = new CodexAsking({ ...this.#open, server, host, report });
    const link = {
      ...this.#open,
      server,
      gate,
      steers,
      asking,
      params,
      retries: setup.retries,
      stopped: stopped.signal,
    };
    const turn = new CodexTurn(link, request, report);
    gate.begin({ ...link, threadId: thread.id, host, report, mcpServers: setup.mcpServers });
    const compacts = nativeId !== undefined && prompt.trim() === "/compact" && attachments.length === 0;
    // An abort leaves the host's answer out for ever, and ends the process.
    if (deferred) await Promise.race([asking.takeUp(deferred), server.ended()]);
    if (turn.isPaused) return turn;
    if (note) await turn.addNote(note);
    if (resumed || deferred) await turn.answer([]);
    else await (compacts ? turn.compact() : turn.answer(await inputOf(prompt, attachments)));
    return turn;
  }

  async steer(steers: SteerInput[]): Promise<void> {
    await this.#latest?.steers.add(steers);
  }

  async interrupt(): Promise<void> {
    this.#latest?.stopped.abort();
    const threadId = this.#open?.thread.id;
    const turnId = threadId && this.#open?.activity.turnOf(threadId);
    if (!turnId) throw new Error("No turn has begun.");
    await this.#server.call("turn/interrupt", { threadId, turnId });
  }

  async settle(): Promise<boolean> {
    if (!this.#open || this.#open.activity.lingers) return false;
    const { thread, activity } = this.#open;
    const timer = setTimeout(() => void this.process.kill(), SETTLE_GRACE_MS);
    try {
      if (activity.hasCommands) await this.#server.call("thread/backgroundTerminals/clean", { threadId: thread.id });
      while (activity.hasCommands) {
        const notification = await this.#server.next();
        if (notification) activity.observe(notification);
      }
      // A server that has crashed stays dead for the life of the process.
      const started = [...activity.servers].filter((name) => name !== TOOL_SERVER);
      const ask = (serverName: string): Promise<boolean> =>
        this.#server
          .call("mcpServerStatus/list", { threadId: thread.id, serverName, detail: "toolsAndAuthOnly" })
          .then(({ data }) => data.every(({ runtimeStatus }) => runtimeStatus !== "failed"));
      return (await Promise.all(started.map(ask))).every(Boolean);
    } finally {
      clearTimeout(timer);
    }
  }
}
