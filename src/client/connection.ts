import { type ErrorCode, hasCode, messageOf, TurnholdError } from "../core/errors.js";
import { Backoff } from "./backoff.js";
import { notTurnhold, refusal, unreachable } from "./failures.js";
import type { CallOptions, SubmitOptions } from "./types.js";

/**
 * @example
 * const client = new TurnholdClient({ url: "https://example.com/agents", token: () => keys.get("ann") });
 */
export interface TurnholdClientOptions {
  /** The server, with its base path if it has one. In a page it may be relative. */
  url: string | URL;
  /** The security key or a JWT. A function is asked before each request, so a long stream outlives a short token. */
  token?: string | (() => string | undefined | Promise<string | undefined>) | undefined;
  headers?: Record<string, string> | undefined;
  /** Default: the global one. Wrap it to send cookies to another origin. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /** How long a call goes on trying while the server is away or busy. Default 60. 0 never retries. */
  retrySeconds?: number | undefined;
  /** A stream that is silent for this long is opened again. Keep it above the server's `keepAliveSeconds`. Default 45. */
  silenceSeconds?: number | undefined;
  /** Hears of each failure that is about to be retried. */
  onRetry?: ((error: TurnholdError) => void) | undefined;
}

export interface HttpCall extends CallOptions {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: object;
  headers?: Record<string, string>;
  json?: object;
  /** A Blob, since a retry has to read it again. */
  body?: Blob;
  /** Repeating it could do its work twice. */
  once?: boolean;
  onRepeat?(): void;
}

function refuse(problem: string): never {
  throw new TurnholdError("invalid_settings", `TurnholdClient: ${problem}`);
}

function baseOf(url: string | URL): string {
  const page = (globalThis as { location?: { href: string } }).location?.href;
  const parsed = url && URL.canParse(String(url), page) ? new URL(url, page) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol)) refuse('url must be like "http://localhost:7777".');
  if (parsed.username || parsed.password) refuse("url must not hold credentials. Pass them as token or headers.");
  return parsed.origin + parsed.pathname.replace(/\/+$/, "");
}

/** A path with ids in it. */
export function path(parts: TemplateStringsArray, ...ids: string[]): string {
  // A URL drops such a segment, which would send the request to another route.
  const bad = ids.findIndex((id) => typeof id !== "string" || /^\.{0,2}$/.test(id));
  if (bad >= 0) throw new TurnholdError("invalid_request", `${JSON.stringify(ids[bad])} cannot be an id in a URL.`);
  return String.raw(parts, ...ids.map(encodeURIComponent));
}

/** Not `randomUUID`, which a page on plain HTTP does not have. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function keyOf({ idempotencyKey = randomId() }: SubmitOptions): Record<string, string> {
  return { "idempotency-key": idempotencyKey };
}

function searchOf(query: object = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []]
      .flat()
      .map((each): [string, string] => [name, typeof each === "object" ? JSON.stringify(each) : String(each)]),
  );
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

/** The way to one server. */
export class ServerConnection {
  readonly url: string;
  readonly silenceMs: number;
  readonly #options: TurnholdClientOptions;

  constructor(options: TurnholdClientOptions) {
    const { url, retrySeconds = 0, silenceSeconds = 45 } = options ?? {};
    if (!(retrySeconds >= 0)) refuse("retrySeconds must be 0 or more.");
    if (!(silenceSeconds > 0)) refuse("silenceSeconds must be more than 0.");
    this.url = baseOf(url);
    this.silenceMs = Math.min(silenceSeconds * 1000, 2 ** 31 - 1);
    this.#options = options;
  }

  backoff({ signal, retrySeconds = this.#options.retrySeconds ?? 60 }: CallOptions): Backoff {
    return new Backoff(retrySeconds, signal, this.#options.onRetry);
  }

  async credentials(): Promise<{ token: string | undefined; headers: Record<string, string> | undefined }> {
    const { token, headers } = this.#options;
    return { token: typeof token === "function" ? await token() : token, headers };
  }

  /** What stays the same while an attempt lasts. What goes wrong here is the caller's own, and is not retried. */
  async prepare({ method = "GET", path, query, headers, json, body }: HttpCall): Promise<Attempt> {
    const { fetch: send = fetch } = this.#options;
    const { token } = await this.credentials();
    const type = json ? "application/json" : body && (body.type || "application/octet-stream");
    let init: RequestInit;
    try {
      const all = new Headers({ ...this.#options.headers, ...headers });
      if (type) all.set("content-type", type);
      if (token && /[^ -~]/.test(token.trim())) throw new Error("The token has a character that a header cannot hold");
      if (token) all.set("authorization", `Bearer ${token.trim()}`);
      init = { method, headers: all, body: json ? JSON.stringify(json) : (body ?? null) };
    } catch (cause) {
      throw new TurnholdError("invalid_request", `The request cannot be sent: ${messageOf(cause)}.`, { cause });
    }
    return (signal) => send(this.url + path + searchOf(query), { ...init, signal: signal ?? null });
  }

  /** `read` is part of the attempt, so an answer that is cut short is asked for again. */
  async send<Result>(call: HttpCall, read: (response: Response) => Result | Promise<Result>): Promise<Result> {
    const backoff = this.backoff(call.once ? { retrySeconds: 0 } : call);
    for (;;) {
      const attempt = await this.prepare(call);
      let response: Response | undefined;
      try {
        response = await attempt(call.signal);
        if (!response.ok) throw await refusal(this.url, response);
        return await read(response);
      } catch (error) {
        call.signal?.throwIfAborted();
        await backoff.after(this.failureOf(error), retryAfterMs(response));
        call.onRepeat?.();
      }
    }
  }

  /** Deletes something. `gone` is the server's code for one that is not there. */
  async remove(call: HttpCall, gone: ErrorCode): Promise<void> {
    let isRepeated = false;
    const onRepeat = (): void => {
      isRepeated = true;
    };
    try {
      await this.send({ ...call, method: "DELETE", onRepeat }, () => {});
    } catch (error) {
      // An attempt whose reply was lost may have deleted it.
      if (!isRepeated || !hasCode(error, gone)) throw error;
    }
  }

  /** The answer, with its body left for the caller to read. */
  open(call: HttpCall): Promise<Response> {
    return this.send(call, (response) => response);
  }

  json<Result>(call: HttpCall): Promise<Result> {
    return this.send(call, (response) => this.jsonOf<Result>(response));
  }

  jsonOf<Result>(response: Response): Promise<Result> {
    if (!response.headers.get("content-type")?.includes("json")) throw notTurnhold(this.url, response);
    return response.json() as Promise<Result>;
  }

  failureOf(error: unknown): TurnholdError {
    return error instanceof TurnholdError ? error : unreachable(this.url, error);
  }
}

type Attempt = (signal: AbortSignal | undefined) => Promise<Response>;

export const retryAfterMs = (response: Response | undefined): number =>
  Number(response?.headers.get("retry-after")) * 1000 || 0;
