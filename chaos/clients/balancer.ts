import { createHash } from "node:crypto";
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import type { Seen } from "../history.js";
import type { Random } from "../random.js";
import type { Replica } from "../rig/replica.js";
import type { Stage } from "../rig/stage.js";
import { PATIENCE_MS } from "../waiting.js";

/** A frozen replica accepts a connection and says nothing. The wait doubles, so a slow machine gets its answer. */
const FIRST_SILENCE_MS = 1000;
const LAST_SILENCE_MS = 16_000;
const SHUNNED_MS = 1000;

export interface Call {
  path: string;
  /** Makes it a POST. */
  body?: object;
  method?: "DELETE";
  key?: string;
}

export interface Frame extends Seen {
  tools?: { tool_call_id: string }[] | undefined;
}

/** An answer that no fault explains, or none in all the time that a client waits. */
export class Unanswered extends Error {}

/** Sends each try to a replica of its own choice, as clients behind a load balancer would find. */
export class Balancer {
  readonly #stage: Stage;
  readonly #random: Random;
  readonly #agent = new Agent({ keepAlive: true });
  readonly #shunnedUntil = new WeakMap<Replica, number>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.#random = stage.random.for("balancer");
  }

  /** Tries until `read` gives something. It may be cut off at any point. */
  async persist<Result>(
    callOf: () => Call,
    read: (response: IncomingMessage) => Promise<Result | undefined>,
  ): Promise<Result> {
    const { signal, replicas } = this.#stage;
    let silenceMs = FIRST_SILENCE_MS;
    let last = "no replica";
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(20)) {
      signal.throwIfAborted();
      const trusted = replicas.serving.filter((replica) => (this.#shunnedUntil.get(replica) ?? 0) < Date.now());
      const replica = this.#random.pick(trusted.length > 0 ? trusted : replicas.serving);
      if (!replica) continue;
      const began = Date.now();
      try {
        const response = await this.#send(replica, callOf(), silenceMs);
        if (response.statusCode === 503) throw new Error(await text(response));
        const result = await read(response);
        if (result !== undefined) return result;
        last = "no end";
      } catch (error) {
        if (error instanceof Unanswered) throw error;
        last = String(error);
        this.#shunnedUntil.set(replica, Date.now() + SHUNNED_MS);
        if (Date.now() - began >= silenceMs) silenceMs = Math.min(2 * silenceMs, LAST_SILENCE_MS);
      }
    }
    throw new Unanswered(`${callOf().path} got no answer in ${PATIENCE_MS / 1000} s (${last})`);
  }

  /** Resolves with the body of an answer that has one of these statuses. */
  json<Body>(call: Call, ...statuses: number[]): Promise<Body> {
    return this.persist(
      () => call,
      async (response) => JSON.parse((await text(await expecting(response, call, statuses))) || "{}"),
    );
  }

  disconnect(): void {
    this.#agent.destroy();
  }

  async #send(replica: Replica, { path, body, method, key }: Call, silenceMs: number): Promise<IncomingMessage> {
    const sent = request({
      host: "127.0.0.1",
      port: replica.ready?.port,
      path,
      method: method ?? (body ? "POST" : "GET"),
      headers: { ...(body && { "content-type": "application/json" }), ...(key && { "idempotency-key": key }) },
      agent: this.#agent,
    });
    sent.setTimeout(silenceMs, () => sent.destroy(new Error("silence")));
    sent.on("error", () => {}).end(body && JSON.stringify(body));
    return (await once(sent, "response"))[0].on("error", () => {});
  }
}

export async function expecting(response: IncomingMessage, call: Call, statuses: number[]): Promise<IncomingMessage> {
  if (statuses.includes(response.statusCode ?? 0)) return response;
  throw new Unanswered(`${call.path} was answered with ${response.statusCode} ${await text(response)}`);
}

interface WireFrame {
  event: string;
  event_index?: number;
  name?: string;
  content?: string;
  error_type?: string;
  tools?: Frame["tools"];
}

/** A stream's events, without the frames that are about the stream. */
export async function* framesOf(response: IncomingMessage): AsyncGenerator<Frame> {
  const parsed: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => void parsed.push(data) });
  for await (const chunk of response.setEncoding("utf8")) {
    parser.feed(chunk);
    for (const data of parsed.splice(0)) {
      const { event, event_index: index, name = event, content, error_type, tools }: WireFrame = JSON.parse(data);
      if (event === "stream_expired" || (event === "error" && error_type !== "database_unavailable")) {
        throw new Unanswered(`A stream ended with ${data}`);
      }
      if (index === undefined) continue;
      const digest = createHash("sha256").update(data).digest("base64url").slice(0, 8);
      yield { index, name, digest, text: /^Run(Content|Completed)$/.test(name) ? content : undefined, tools };
    }
  }
}
