import type { ServiceDefinition } from "../core/service.js";
import type { WireService } from "../wire/services.js";
import { keyOf, path, type ServerConnection } from "./connection.js";
import type { AcceptedRun, CallOptions, Page, Run, SubmitOptions } from "./types.js";

/**
 * @example
 * await client.services.set("s1", "web", { command: "npm run dev", port: 5173, agent_id: "coder" });
 */
export interface ServiceRequest extends ServiceDefinition {
  /** With it, a session that does not exist is created for this agent. */
  agent_id?: string | undefined;
}

/**
 * @example
 * for await (const text of client.services.log("s1", "web", { follow: true, signal })) process.stdout.write(text);
 */
export interface ClientLogOptions extends CallOptions {
  /** Goes on with what the service writes, until the signal, or until the computer goes. */
  follow?: boolean | undefined;
}

/** The commands that a session's computer keeps running. */
export class ServicesClient {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  /** All of them, by name. It does not wake the computer. */
  async list(sessionId: string, options: CallOptions = {}): Promise<Page<WireService>> {
    return this.#connection.json({ ...options, path: path`/sessions/${sessionId}/services` });
  }

  /** Declares a service and starts it, or starts it anew. Resolves with the run once that has committed. */
  async set(sessionId: string, name: string, request: ServiceRequest, options: SubmitOptions = {}): Promise<Run> {
    return this.#change(sessionId, name, request, options);
  }

  /** Stops a service for good. Resolves with the run once that has committed. */
  async remove(sessionId: string, name: string, options: SubmitOptions = {}): Promise<Run> {
    return this.#change(sessionId, name, null, options);
  }

  /** Queues the run of `set`, or with null that of `remove`, and does not wait for it. */
  async submit(
    sessionId: string,
    name: string,
    request: ServiceRequest | null,
    options: SubmitOptions = {},
  ): Promise<AcceptedRun> {
    return this.#change(sessionId, name, request, options, true);
  }

  /** What a service has written, in pieces that need not be lines. */
  async *log(sessionId: string, name: string, { follow, ...options }: ClientLogOptions = {}): AsyncGenerator<string> {
    const call = { ...options, path: path`/sessions/${sessionId}/services/${name}/log`, query: { follow } };
    const reader = (await this.#connection.open(call)).body?.pipeThrough(new TextDecoderStream()).getReader();
    if (!reader) return;
    try {
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) yield piece.value;
    } catch (error) {
      options.signal?.throwIfAborted();
      throw this.#connection.failureOf(error);
    } finally {
      await reader.cancel().catch(() => {});
    }
  }

  #change<Answer>(
    sessionId: string,
    name: string,
    request: ServiceRequest | null,
    options: SubmitOptions,
    background?: true,
  ): Promise<Answer> {
    const call = { ...options, path: path`/sessions/${sessionId}/services/${name}`, headers: keyOf(options) };
    if (request === null) return this.#connection.json({ ...call, method: "DELETE", query: { background } });
    const { agent_id, ...json } = request;
    return this.#connection.json({ ...call, method: "PUT", query: { agent_id, background }, json });
  }
}
