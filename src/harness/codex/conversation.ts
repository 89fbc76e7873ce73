import { TurnholdError } from "../../core/errors.js";
import { attachmentNote, inspectAttachments } from "../attachments.js";
import type { HarnessProcess } from "../harness-process.js";
import type { LiveConversation } from "../live-harness.js";
import { strictSchema } from "../schemas/openai.js";
import { TOOL_SERVER } from "../tool-server.js";
import type { ConversationInfo, TurnHost, TurnRequest } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import type { Work } from "../unfinished-work.js";
import { Activity } from "./activity.js";
import type { AppServer } from "./app-server.js";
import type { CodexGate } from "./gate.js";
import { openThread, type Thread, type ThreadOptions } from "./thread.js";
import { CodexTurn } from "./turn.js";

/** How long background commands may take to end, and Codex to say how it is, before the whole process goes instead. */
const SETTLE_GRACE_MS = 2000;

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
export class CodexConversation implements LiveConversation {
  readonly process: HarnessProcess;
  readonly #server: AppServer;
  readonly #gate: CodexGate;
  readonly #opening: ThreadOptions;
  readonly #turnOptions: object;
  #open: { thread: Thread; activity: Activity } | undefined;

  constructor(server: AppServer, gate: CodexGate, opening: ThreadOptions, turnOptions: object = {}) {
    this.process = server.process;
    this.#server = server;
    this.#gate = gate;
    this.#opening = opening;
    this.#turnOptions = turnOptions;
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
    const { prompt, nativeId, outputSchema, note, resumed, attachments = [] } = request;
    if (request.deferred) throw new TurnholdError("internal_error", "Codex cannot take up a deferred call.");
    const schema = outputSchema && { outputSchema: strictSchema(outputSchema) };
    const [server, gate, { setup }] = [this.#server, this.#gate, this.#opening];
    const thread = this.#open?.thread ?? (await openThread(server, this.#opening));
    this.#open ??= { thread, activity: new Activity(thread.id) };
    const params = { ...this.#turnOptions, ...schema, threadId: thread.id };
    const turn = new CodexTurn({ ...this.#open, server, gate, params, retries: setup.retries }, request, report);
    gate.begin({ server, threadId: thread.id, host, report, mcpServers: setup.mcpServers });
    const compacts = nativeId !== undefined && prompt.trim() === "/compact" && attachments.length === 0;
    if (note) await turn.addNote(note);
    if (resumed) await turn.answer([]);
    else await (compacts ? turn.compact() : turn.answer(await inputOf(prompt, attachments)));
    return turn;
  }

  async interrupt(): Promise<void> {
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
      while (activity.hasCommands) activity.observe(await this.#server.next());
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
