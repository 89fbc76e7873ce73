import { EventEmitter, once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { messageOf, TurnholdError, warn } from "../core/errors.js";
import { parseObject } from "../core/json.js";
import { NO_USAGE } from "../core/usage.js";
import { defaultScript } from "./default-script.js";
import type { Dialect, Received } from "./dialect.js";
import { gemini } from "./gemini.js";
import { messages } from "./messages.js";
import { checkPace, ReplyTimer } from "./pace.js";
import { sendError, sendJson, sendReply, sendSideReply } from "./reply.js";
import { responses } from "./responses.js";
import type { ModelRequest, Pace, RefusedRequest, Reply, Script, SideRequest, SideScript } from "./script.js";

const DIALECTS: Dialect[] = [messages, responses, gemini];

/**
 * @example
 * await ScriptedModel.start({ script: () => ({ text: "Always this" }) });
 */
export interface ScriptedModelOptions {
  /** Asked first for every request for a generation. */
  script?: Script;
  /** Asked for token counts, Codex's web searches and `/responses/compact`. */
  sideScript?: SideScript;
  /** For every generation. A reply's own `pace` overrides it field by field. Default: at once. */
  pace?: Pace;
}

/**
 * A stand-in for Anthropic's, OpenAI's and Gemini's APIs on a loopback port, for tests and demos. It takes any key,
 * and refuses the requests that they refuse.
 * By default a prompt line `$ command` is a shell call, `@ tool {…}` calls that tool, and other prompts are echoed.
 *
 * @example
 * await using model = await ScriptedModel.start();
 * const agent = new ClaudeAgent({ id: "coder", db, apiKey: "test", baseUrl: model.anthropicUrl });
 * await agent.run("$ echo hello > greeting.txt", { sessionId: "s1" });
 * console.log(model.requests.length); // 2: the shell call, then the answer
 */
export class ScriptedModel implements AsyncDisposable {
  /** Every request for a generation so far, oldest first. */
  readonly requests: ModelRequest[] = [];
  /** Every token count, web search and `/responses/compact` so far, oldest first. */
  readonly sideRequests: SideRequest[] = [];
  /** Every request that broke a rule of its API, oldest first. */
  readonly refusedRequests: RefusedRequest[] = [];
  readonly #options: ScriptedModelOptions;
  readonly #arrivals = new EventEmitter().setMaxListeners(0);
  readonly #server = createServer({ keepAliveTimeout: 0, noDelay: true }, (incoming, response) => {
    this.#serve(incoming, response).catch(() => response.destroy());
  });
  #origin = "";
  #closing: Promise<void> | undefined;

  private constructor(options: ScriptedModelOptions) {
    this.#options = options;
    // Codex tries a WebSocket first, and only this status makes it fall back at once.
    this.#server.on("upgrade", (_request, socket) => {
      socket.on("error", () => {});
      socket.end("HTTP/1.1 426 Upgrade Required\r\nconnection: close\r\ncontent-length: 0\r\n\r\n", () =>
        socket.destroy(),
      );
    });
    this.#server.on("connection", (socket) => socket.unref());
  }

  /** Listens on a free port. An idle server does not keep the process alive. */
  static async start(options: ScriptedModelOptions = {}): Promise<ScriptedModel> {
    checkPace(options.pace ?? {});
    const model = new ScriptedModel(options);
    await once(model.#server.listen(0, "127.0.0.1"), "listening");
    model.#origin = `http://127.0.0.1:${(model.#server.unref().address() as AddressInfo).port}`;
    return model;
  }

  /** The base URL for Claude Code and Anthropic's SDK, without `/v1`. */
  get anthropicUrl(): string {
    return this.#origin;
  }

  /** The base URL for Codex and OpenAI's SDK, with `/v1`. */
  get openaiUrl(): string {
    return `${this.#origin}/v1`;
  }

  /** The base URL for the AI SDK's Google provider, with `/v1beta`. */
  get geminiUrl(): string {
    return `${this.#origin}/v1beta`;
  }

  /**
   * The first request, past or future, that the predicate accepts. Rejects if the model is closed first.
   *
   * @example
   * const request = await model.waitForRequest(({ prompt }) => prompt === "hang");
   * await agent.cancel(runId);
   * await request.closed;
   */
  async waitForRequest(predicate: (request: ModelRequest) => boolean, signal?: AbortSignal): Promise<ModelRequest> {
    for (;;) {
      signal?.throwIfAborted();
      const found = this.requests.find(predicate);
      if (found) return found;
      if (this.#closing) throw new TurnholdError("closed", "The scripted model was closed before such a request came.");
      // The next round throws the signal's own reason.
      await once(this.#arrivals, "change", { signal }).catch(() => {});
    }
  }

  /** Stops listening and breaks the open connections. */
  close(): Promise<void> {
    this.#closing ??= new Promise((resolve) => {
      this.#server.close(() => resolve());
      this.#server.closeAllConnections();
    });
    this.#arrivals.emit("change");
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const gone = new AbortController();
    const closed = new Promise<void>((resolve) => response.once("close", resolve));
    response.once("close", () => gone.abort());
    const path = incoming.url ?? "/";
    const pathname = path.replace(/\?.*/, "");
    const raw = await text(incoming);
    const dialect = DIALECTS.find((candidate) => candidate.serves(pathname));
    if (!dialect || incoming.method !== "POST") {
      return sendJson(response, 404, {
        error: { message: `The scripted model has no ${incoming.method} ${pathname}.` },
      });
    }
    const body = parseObject(raw);
    if (!body) {
      return sendError(dialect, { status: 400, message: "The body is not an uncompressed JSON object." }, response);
    }
    const headers = Object.fromEntries(Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]));
    const received = { api: dialect.api, path, headers, raw, body, usage: { ...NO_USAGE } };
    const kind = dialect.sideKind(pathname);
    const [fault] = dialect.faults({ ...received, kind });
    if (fault) {
      const { status, message } = fault;
      this.refusedRequests.push({ ...received, status, message });
      // Claude Code tries again without the feature that it suspects, which would hide the refusal.
      warn("The scripted model refused a request", new TurnholdError("model_rejected", message));
      return sendJson(response, status, dialect.error(fault));
    }
    try {
      if (kind) await this.#answerSide(dialect, { ...received, kind }, response);
      else await this.#answer(dialect, { ...received, closed }, response, gone.signal);
    } catch (error) {
      if (gone.signal.aborted && error instanceof Error && error.name === "AbortError") return;
      // Not a 500, which clients retry: a broken script should fail its test at once.
      warn("The model's script failed", error);
      sendError(dialect, { status: 400, message: `The model's script failed: ${messageOf(error)}` }, response);
    }
  }

  async #answer(
    dialect: Dialect,
    received: Received & Pick<ModelRequest, "closed">,
    response: ServerResponse,
    gone: AbortSignal,
  ): Promise<void> {
    const { prompts, toolResults, notes, compaction, waiting } = dialect.read(received.body);
    const request = { ...received, prompt: prompts.at(-1) ?? "", prompts, toolResults, notes, compaction };
    this.requests.push(request);
    this.#arrivals.emit("change");
    const reply: Reply =
      (compaction ? undefined : waiting) ?? (await this.#options.script?.(request)) ?? defaultScript(request);
    if (response.destroyed) return;
    await sendReply(dialect, request, reply, new ReplyTimer({ ...this.#options.pace, ...reply.pace }, gone), response);
  }

  async #answerSide(dialect: Dialect, request: SideRequest, response: ServerResponse): Promise<void> {
    this.sideRequests.push(request);
    sendSideReply(dialect, request, (await this.#options.sideScript?.(request)) ?? {}, response);
  }
}
