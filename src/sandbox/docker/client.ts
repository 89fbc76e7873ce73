import http, { type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { systemCodeOf, TransientError, TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import { type DockerEndpoint, endpointsFor, unreachable } from "./endpoint.js";

/** Minor numbers of API 1.x. No one version suits all engines: 20.10 ends at 1.41, and 29.0 begins at 1.44. */
const OLDEST_API = 41;
const PREFERRED_API = 47;
const OLDEST_VERSIONS = { Docker: "20.10", Podman: "4.3" };
const CALL_TIMEOUT_MS = 120_000;
const GREETING_TIMEOUT_MS = 10_000;

const versionReply = z.object({
  Version: z.string(),
  ApiVersion: z.string(),
  MinAPIVersion: z.string().optional(),
  Components: z.array(z.object({ Name: z.string() })).nullish(),
});
const refusal = z.object({ message: z.string() });

export interface DockerReply {
  status: number;
  /** Parsed if it was JSON. */
  body: unknown;
  /** An earlier try lost its reply, and may have taken effect. */
  repeated: boolean;
}

interface CallOptions {
  query?: Record<string, string>;
  body?: unknown;
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** The Engine API. Not dockerode, whose import alone costs half as much as starting a container. */
export class DockerClient {
  /** Podman serves the same API, with differences. */
  product: "Docker" | "Podman" = "Docker";
  engineVersion = "";
  /** Such as `/v1.41`. */
  prefix = "";
  readonly #agent: http.Agent;

  private constructor(readonly endpoint: DockerEndpoint) {
    // An agent unreferences its idle sockets, so they keep no process alive.
    this.#agent = new (endpoint.tls ? https : http).Agent({ keepAlive: true, maxFreeSockets: 8 });
  }

  /** Finds an engine that answers, and agrees on an API version with it. */
  static async open(host: string | undefined, signal?: AbortSignal): Promise<DockerClient> {
    const failures: unknown[] = [];
    for (const endpoint of endpointsFor(host)) {
      const client = new DockerClient(endpoint);
      try {
        await client.#negotiate(signal);
        return client;
      } catch (error) {
        client.close();
        signal?.throwIfAborted();
        failures.push(error);
      }
    }
    // A socket that is there but fails says more than one that is absent.
    throw failures.find((error) => error instanceof Error && systemCodeOf(error.cause) !== "ENOENT") ?? failures[0];
  }

  async #negotiate(signal?: AbortSignal): Promise<void> {
    const reply = await this.call("GET", "/version", { signal, timeoutMs: GREETING_TIMEOUT_MS });
    // Docker Desktop, or a proxy, answers so for an engine that is not up yet.
    if (reply.status >= 500)
      throw new TransientError("sandbox_unavailable", refused(reply, "tell its version").message);
    const { Version, ApiVersion, MinAPIVersion = "1.0", Components } = read(reply, versionReply, "tell its version");
    if (Components?.some(({ Name }) => Name.startsWith("Podman"))) this.product = "Podman";
    const minorOf = (version: string): number => Number(version.split(".")[1]);
    if (!(minorOf(ApiVersion) >= OLDEST_API)) {
      const oldest = OLDEST_VERSIONS[this.product];
      throw new TurnholdError(
        "sandbox_unavailable",
        `${this.product} ${Version} is too old. Upgrade to ${oldest} or later.`,
      );
    }
    this.engineVersion = Version;
    this.prefix = `/v1.${Math.min(minorOf(ApiVersion), Math.max(PREFERRED_API, minorOf(MinAPIVersion)))}`;
  }

  /** On a new connection: an engine that is shutting down still answers on its old ones. */
  async ping(signal: AbortSignal): Promise<void> {
    const fresh = new DockerClient(this.endpoint);
    const reply = await fresh
      .call("GET", "/_ping", { signal, timeoutMs: GREETING_TIMEOUT_MS })
      .finally(() => fresh.close());
    if (reply.status >= 500) throw unreachable(this.endpoint, new Error(reasonIn(reply)));
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Resolves whatever the status. A call whose connection breaks is sent again, so it must be safe to repeat. */
  async call(method: string, path: string, options: CallOptions = {}): Promise<DockerReply> {
    const { body, signal, timeoutMs = CALL_TIMEOUT_MS } = options;
    for (let attempt = 1; ; attempt++) {
      try {
        const request = this.#request(method, path, options, body ? { "content-type": "application/json" } : {});
        request.setTimeout(timeoutMs, () => request.destroy(new Error(`silent for ${timeoutMs / 1000} s`)));
        request.end(body ? JSON.stringify(body) : undefined);
        return await replyOf(await responseTo(request), attempt > 1);
      } catch (error) {
        signal?.throwIfAborted();
        const broken = ["ECONNRESET", "EPIPE"].includes(systemCodeOf(error) ?? "");
        if (!broken || attempt === 3) throw unreachable(this.endpoint, error);
      }
    }
  }

  /** A long POST that reports its progress, and may send a tar archive. */
  async stream(
    path: string,
    options: CallOptions & { headers?: OutgoingHttpHeaders },
    archive?: Readable,
  ): Promise<IncomingMessage> {
    const request = this.#request("POST", path, options, { "content-type": "application/x-tar", ...options.headers });
    let unreadable: Error | undefined;
    if (archive) {
      archive.on("error", (error) => {
        unreadable = error;
        request.destroy(error);
      });
      request.on("close", () => archive.destroy());
      archive.pipe(request);
    } else request.end();
    const response = await responseTo(request).catch((error: unknown) => {
      options.signal?.throwIfAborted();
      throw unreadable === error ? error : unreachable(this.endpoint, error);
    });
    if (response.statusCode === 200) return response;
    const reply = await replyOf(response, false);
    request.destroy();
    throw refused(reply, `serve ${path}`);
  }

  /** Takes over a connection for a container's input and output. `signal` covers only the wait for it. */
  attach(container: string, signal?: AbortSignal): Promise<Socket> {
    // Podman looks for its detach keys in the input even without a terminal, and a checkpoint can hold any bytes.
    const query = { stream: "1", stdin: "1", stdout: "1", stderr: "1", detachKeys: "" };
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const headers = { connection: "Upgrade", upgrade: "tcp" };
      const request = this.#request("POST", `/containers/${container}/attach`, { query }, headers);
      const abort = (): void => void request.destroy(new Error("aborted"));
      signal?.addEventListener("abort", abort);
      request.on("close", () => signal?.removeEventListener("abort", abort));
      request.setTimeout(CALL_TIMEOUT_MS, () => request.destroy(new Error("it did not attach")));
      request.on("error", (error) => reject(signal?.aborted ? signal.reason : unreachable(this.endpoint, error)));
      request.on("response", (response) =>
        replyOf(response, false).then((reply) => reject(refused(reply, "attach to a container")), reject),
      );
      request.on("upgrade", (_response, socket, head) => {
        socket.setTimeout(0).setNoDelay(true);
        if (head.length > 0) socket.unshift(head);
        resolve(socket);
      });
      request.end();
    });
  }

  #request(method: string, path: string, { query, signal }: CallOptions, headers: OutgoingHttpHeaders): ClientRequest {
    const { address, tls } = this.endpoint;
    const target = `${this.prefix}${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
    return (tls ? https : http).request({
      ...address,
      ...tls,
      agent: this.#agent,
      method,
      path: target,
      headers,
      signal,
    });
  }
}

function responseTo(request: ClientRequest): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => request.on("response", resolve).on("error", reject));
}

async function replyOf(response: IncomingMessage, repeated: boolean): Promise<DockerReply> {
  const content = await text(response);
  const isJson = content !== "" && response.headers["content-type"]?.includes("json");
  return { status: response.statusCode ?? 0, body: isJson ? JSON.parse(content) : content, repeated };
}

export function reasonIn({ status, body }: DockerReply): string {
  return refusal.safeParse(body).data?.message ?? `HTTP ${status} ${String(body).trim().slice(0, 200)}`;
}

/** An engine that still answers, but whose disk is full, that is out of descriptors, or that has lost its containerd. */
const MAY_PASS = /no space left on device|too many open files|containerd\.sock|transport is closing/i;

export function refused(reply: DockerReply, action: string): TurnholdError {
  const reason = reasonIn(reply);
  const Refusal = reply.status >= 500 && MAY_PASS.test(reason) ? TransientError : TurnholdError;
  return new Refusal("sandbox_unavailable", `Docker failed to ${action}: ${reason}`);
}

/** The body of a successful reply. `action` completes "Docker failed to …". */
export function read<Schema extends z.ZodType>(reply: DockerReply, schema: Schema, action: string): z.output<Schema> {
  if (reply.status >= 300) throw refused(reply, action);
  return parse(schema, reply.body, "sandbox_unavailable", `Docker failed to ${action}; its answer was unexpected`);
}
