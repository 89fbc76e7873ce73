import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type * as Sdk from "@aws-sdk/client-bedrock-agentcore";
import { abortable } from "../../core/abort.js";
import { TurnholdError } from "../../core/errors.js";
import { misbehaved } from "../../guest/protocol/mux/frames.js";
import { parseGuestJson } from "../json-lines.js";
import { ANSWERS, type RootAnswers, type RootRefusal, refusalSchema } from "./answers.js";
import { incompatible, unavailable } from "./failures.js";
import type { AwsCredentials, RuntimeAccess } from "./options.js";
import { RateLimiter } from "./pacer.js";
import { lacksCredentials, loadSdk, RUNTIME_PACKAGE, statusOf } from "./sdk.js";
import { HOLD_MS, MAX_MESSAGE_BYTES, type RootCall, WIRE_VERSION } from "./wire.js";

/** How long one try may take, for how long others follow, and how many of those may be for a fault of service or network. */
const RETRY_LIMITS = {
  /** A microVM has two minutes to start. A wrong address should be reported long before that. */
  opening: { tryMs: 150_000, totalMs: 60_000, faults: 4 },
  /** Another probe follows. */
  probing: { tryMs: 150_000, totalMs: 0, faults: 1 },
  /** A turn is at stake, and it will not be run again. */
  streaming: { tryMs: HOLD_MS + 10_000, totalMs: 60_000, faults: Number.POSITIVE_INFINITY },
  /** A sweep can make up for it. */
  closing: { tryMs: 10_000, totalMs: 25_000, faults: 4 },
};
type CallKind = keyof typeof RETRY_LIMITS;

/** A container that has failed this often in a row will not mend. */
const MAX_CONTAINER_ERRORS = 3;

const backoffMs = (tries: number): number => Math.min(25 * 2 ** tries, 2_000) * (0.5 + Math.random() / 2);

export const encodeCall = (call: RootCall): string => JSON.stringify({ version: WIRE_VERSION, ...call });

async function readAnswer(body: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_MESSAGE_BYTES) throw misbehaved("sent an answer that is too long");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** One runtime's sessions, through the AWS SDK. */
export class RuntimeClient {
  readonly access: RuntimeAccess;
  readonly region: string;
  /** The newest that were used, for the exit hook, which cannot wait for any. */
  lastCredentials: AwsCredentials | undefined;
  readonly #pacer: RateLimiter;
  #opened: { sdk: typeof Sdk; client: Sdk.BedrockAgentCoreClient } | undefined;

  constructor(access: RuntimeAccess) {
    this.access = access;
    this.region = access.runtimeArn.split(":")[3] as string;
    this.#pacer = new RateLimiter(access.maxCallsPerSecond);
  }

  /** Contacts nobody. */
  async open(): Promise<{ sdk: typeof Sdk; client: Sdk.BedrockAgentCoreClient }> {
    if (this.#opened) return this.#opened;
    const sdk = await loadSdk("AgentCoreSandbox", [RUNTIME_PACKAGE], () => import("@aws-sdk/client-bedrock-agentcore"));
    const { credentials, endpoint } = this.access;
    // Each computer holds a socket with its poll. With the SDK's pool of 50, the 51st would wait behind them.
    const agent = { maxSockets: Number.POSITIVE_INFINITY };
    const config = {
      region: this.region,
      credentials,
      endpoint,
      requestHandler: { httpAgent: agent, httpsAgent: agent },
    };
    // The SDK's retries would give up on a session that is starting within 130 ms, and would pass by the pacer.
    this.#opened ??= { sdk, client: new sdk.BedrockAgentCoreClient({ ...config, maxAttempts: 1 }) };
    return this.#opened;
  }

  /** Calls the root server. If the session has no microVM, the service starts an empty one to answer. */
  async invoke<Call extends RootCall>(
    sessionId: string,
    call: Call,
    kind: CallKind,
    signal?: AbortSignal,
  ): Promise<RootAnswers[Call["op"]] | RootRefusal> {
    const { sdk, client } = await this.open();
    const json = "application/json";
    const input = {
      ...this.target(sessionId),
      contentType: json,
      accept: json,
      payload: Buffer.from(encodeCall(call)),
    };
    const bytes = await this.#persist("reach a computer", kind, signal, async (abortSignal) => {
      const { response } = await client.send(new sdk.InvokeAgentRuntimeCommand(input), { abortSignal });
      return readAnswer(response as Readable);
    });
    let answer: RootAnswers[Call["op"]] | RootRefusal;
    try {
      answer = parseGuestJson(refusalSchema.or(ANSWERS[call.op]), bytes) as typeof answer;
    } catch (error) {
      throw kind === "opening" ? incompatible(this.access.runtimeArn) : error;
    }
    if (!("refused" in answer)) return answer;
    if (answer.refused === "incompatible") throw incompatible(this.access.runtimeArn);
    if (answer.refused !== "failed") return answer;
    throw new TurnholdError("sandbox_unavailable", `The server in the microVM refused a call: ${answer.detail}`);
  }

  /** Ends the session's microVM, if it has one. This starts none. */
  async stop(sessionId: string, signal?: AbortSignal): Promise<void> {
    const { sdk, client } = await this.open();
    await this.#persist("stop a computer", "closing", signal, async (abortSignal) => {
      // A token that was used before would have the service repeat its first answer, though that was a conflict.
      const command = new sdk.StopRuntimeSessionCommand({ ...this.target(sessionId), clientToken: randomUUID() });
      await client.send(command, { abortSignal }).catch((error: unknown) => {
        if (statusOf(error) !== 404) throw error;
      });
    });
  }

  target(runtimeSessionId: string): { agentRuntimeArn: string; qualifier: string; runtimeSessionId: string } {
    return { agentRuntimeArn: this.access.runtimeArn, qualifier: this.access.qualifier, runtimeSessionId };
  }

  /** A try that got no answer may have been delivered, so `send` must be safe to repeat. */
  async #persist<Result>(
    action: string,
    kind: CallKind,
    signal: AbortSignal | undefined,
    send: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const { tryMs, totalMs, faults: maxFaults } = RETRY_LIMITS[kind];
    let [faults, containerErrors] = [0, 0];
    let deadline: number | undefined;
    for (let tries = 1; ; tries++) {
      try {
        return await this.#try(send, tryMs, signal);
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof TurnholdError) throw error;
        const status = statusOf(error);
        if (status === 429) this.#pacer.throttled(performance.now());
        const isFault = status === undefined ? !lacksCredentials(error) : status >= 500;
        const mayPass =
          status === 409 ||
          status === 429 ||
          (status === 424 && ++containerErrors < MAX_CONTAINER_ERRORS) ||
          (isFault && ++faults < maxFaults);
        deadline ??= performance.now() + totalMs;
        if (!mayPass || performance.now() > deadline) {
          throw unavailable(action, error, this.access.runtimeArn, this.access.qualifier);
        }
      }
      await sleep(backoffMs(tries), undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }

  /** The SDK has no timeout by default, and its own do not cover a body that stalls. */
  async #try<Result>(
    send: (signal: AbortSignal) => Promise<Result>,
    ms: number,
    signal?: AbortSignal,
  ): Promise<Result> {
    signal?.throwIfAborted();
    await this.#pacer.wait(signal);
    const over = new AbortController();
    const abort = (): void => over.abort(new Error(`no answer in ${ms / 1000} s`));
    const timer = setTimeout(abort, ms);
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    try {
      const { client } = await this.open();
      this.lastCredentials = await abortable(client.config.credentials(), over.signal);
      const result = await abortable(send(over.signal), over.signal);
      this.#pacer.accepted();
      return result;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }
}
