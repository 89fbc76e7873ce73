import { EventEmitter, once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { messageOf, TurnholdError, warn } from "../protocol/errors.js";
import { NO_USAGE } from "../protocol/usage.js";
import { type Dialect, isJson, type Json } from "./dialect.js";
import { gemini } from "./gemini.js";
import { messages } from "./messages.js";
import { countTokens, sendJson, sendReply } from "./reply.js";
import { responses } from "./responses.js";
import { defaultScript, type ModelRequest, type Script } from "./script.js";

const DIALECTS: Dialect[] = [messages, responses, gemini];

/**
 * @example
 * await ScriptedModel.start({ script: () => ({ text: "Always this" }) });
 */
export interface ScriptedModelOptions {
  /** Asked first for every request. */
  script?: Script;
}

/**
 * A stand-in for Anthropic's, OpenAI's and Gemini's APIs on a loopback port, for tests and demos. It takes any key.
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
  readonly #script: Script | undefined;
  readonly #arrivals = new EventEmitter().setMaxListeners(0);
  readonly #server = createServer({ keepAliveTimeout: 0, noDelay: true }, (incoming, response) => {
    this.#serve(incoming, response).catch(() => response.destroy());
  });
  #origin = "";
  #closing: Promise<void> | undefined;

  private constructor(script: Script | undefined) {
    this.#script = script;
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
    const model = new ScriptedModel(options.script);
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
    const closed = new Promise<void>((resolve) => response.once("close", resolve));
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
    if (!body) return sendJson(response, 400, dialect.error(400, "The body is not an uncompressed JSON object."));
    const aside = dialect.aside?.(pathname, countTokens(raw));
    if (aside) return sendJson(response, 200, aside);

    const { prompts, toolResults } = dialect.read(body);
    const request: ModelRequest = {
      api: dialect.api,
      path,
      headers: Object.fromEntries(Object.entries(incoming.headers).map(([name, value]) => [name, String(value)])),
      raw,
      body,
      prompt: prompts.at(-1) ?? "",
      prompts,
      toolResults,
      usage: { ...NO_USAGE },
      closed,
    };
    this.requests.push(request);
    this.#arrivals.emit("change");
    try {
      const reply = (await this.#script?.(request)) ?? defaultScript(request);
      if (!response.destroyed) sendReply(dialect, request, reply, response);
    } catch (error) {
      // Not a 500, which clients retry: a broken script should fail its test at once.
      warn("The model's script failed", error);
      sendJson(response, 400, dialect.error(400, `The model's script failed: ${messageOf(error)}`));
    }
  }
}

function parseObject(raw: string): Json | undefined {
  try {
    const value: unknown = JSON.parse(raw);
    return isJson(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
