import type { IncomingMessage, ServerResponse } from "node:http";
import type { Release } from "../core/byte-budget.js";
import { isModelErrorFor, replyRefused, TurnholdError } from "../core/errors.js";
import { isObject, type Json } from "../core/json.js";
import { excessIn } from "../core/json-shape.js";
import type { OutagePolicy } from "../core/model-outage.js";
import type { Usage } from "../core/turn.js";
import type { ModelApiName } from "../harness/definition.js";
import type { ModelAccess } from "../harness/turn.js";
import { anthropicApi } from "./anthropic.js";
import { Budget, type BudgetOptions, type Demand } from "./budget.js";
import type { ModelApi, ModelRoute, Reach } from "./model-api.js";
import { openaiApi } from "./openai.js";
import { RelayRetries } from "./retries.js";
import { relayRequest } from "./tries.js";
import type { RelayWatcher } from "./watcher.js";

const APIS: Record<ModelApiName, ModelApi> = { anthropic: anthropicApi, openai: openaiApi };

/** Shaped like the real ones, since Claude Code tells a key from a token by its prefix. */
const PLACEHOLDERS = { apiKey: "sk-ant-api-held-by-the-relay", oauthToken: "sk-ant-oat-held-by-the-relay" };

/** For all of a computer's requests in flight together. Anthropic takes 32 MB in one. */
const MAX_HELD_BYTES = 64 * 2 ** 20;
const MAX_REQUESTS = 64;
/** A smaller request never waits for memory. */
const LARGE_BYTES = 256 * 1024;

/** After this many 401s, each for another model or path, nothing more is sent with the key. */
const MAX_UNAUTHORIZED = 8;

export interface RelayTurn {
  api: ModelApiName;
  secret: NonNullable<ModelAccess["secret"]>;
  /** Default: the provider's own API. */
  baseUrl: string | undefined;
  allow: Record<Reach["option"], boolean>;
  onUsage(increase: Usage): void;
  budget?: BudgetOptions | undefined;
  /** Without it the relay retries nothing. `onGiveUp` has to end the turn. */
  outagePolicy?: (OutagePolicy & { fallsBack?: boolean; onGiveUp(error: TurnholdError): void }) | undefined;
  watcher?: RelayWatcher | undefined;
  /** Waits until the process has room for a large request. */
  holdMemory?(bytes: number, signal: AbortSignal): Promise<Release>;
}

interface OpenTurn extends Omit<RelayTurn, "budget"> {
  baseUrl: string;
  budget: Budget | undefined;
  retries: RelayRetries | undefined;
  /** Why the relay has ended the turn, if it has. It forwards nothing after that. */
  ended?: TurnholdError;
  requests: Set<AbortController>;
  /** How the conversation's latest request failed, and the status that the harness got. None for a broken stream. */
  failure?: { error: TurnholdError; status: number | undefined } | undefined;
  /** Set if the latest reply, other than a subagent's, was a refusal that the harness takes for an empty answer. */
  declined?: TurnholdError | undefined;
  /** The 401s, by path and model: some gateways answer so for one model or endpoint that a good key may not use. */
  unauthorized: Map<string, TurnholdError>;
}

export function refusal(why: string): TurnholdError {
  return new TurnholdError("relay_refused", `The relay refused a request to the model: ${why}.`);
}

/** In the shape that both APIs give their errors. */
export function replyWith(reply: ServerResponse, status: number, { message }: TurnholdError): void {
  if (reply.headersSent || reply.destroyed) return;
  const type = status < 500 ? "invalid_request_error" : "api_error";
  reply.writeHead(status, { "content-type": "application/json" });
  reply.end(JSON.stringify({ type: "error", error: { type, message } }));
}

/** What stands for the key and the URL in a computer. `at` is the gateway's port, and the relay's path if it has one. */
export function placeholderFor(
  api: ModelApiName,
  type: RelayTurn["secret"]["type"],
  at: string,
): { secret: RelayTurn["secret"]; baseUrl: string } {
  return { secret: { type, value: PLACEHOLDERS[type] }, baseUrl: `http://127.0.0.1:${at}${APIS[api].prefix}` };
}

/** The body as it will be sent. It is written anew, so that the provider cannot read it otherwise than it was checked. */
function screen(
  raw: Buffer,
  api: ModelApi,
  { path, reach }: ModelRoute,
  { allow, budget }: OpenTurn,
): { body: Buffer; target: string; demand?: Demand } {
  const excess = excessIn(raw);
  if (excess) throw refusal(`its body ${excess}`);
  const body: unknown = JSON.parse(raw.toString());
  if (!isObject(body)) throw refusal("its body is not a JSON object");
  const check = ({ what, option }: Reach): void => {
    if (!allow[option]) throw refusal(`it uses ${what}. To permit that, set relay.${option} on the agent`);
  };
  if (reach) check(reach);
  for (const each of api.reaches(body)) check(each);
  const sent: Json = allow.storedObjects ? body : (api.withoutStorage?.(path, body) ?? body);
  const bytes = Buffer.from(JSON.stringify(sent));
  const target = `${path} ${typeof body.model === "string" ? body.model.slice(0, 256) : ""}`;
  return { body: bytes, target, demand: budget && api.demand(path, sent, bytes.length) };
}

/** One computer's way to its model. It forwards only during a turn, and the key never leaves this process. */
export class Relay {
  readonly #gatewayPort: number;
  #turn: OpenTurn | undefined;
  #heldBytes = 0;

  constructor(gatewayPort: number) {
    this.#gatewayPort = gatewayPort;
  }

  /** Opens the relay while `converse` runs, and gives it the stand-ins for the key and the URL. */
  async during<Result>(turn: RelayTurn, converse: (access: ModelAccess) => Promise<Result>): Promise<Result> {
    const requests = new Set<AbortController>();
    const endRequests = (): void => {
      for (const request of requests) request.abort();
    };
    const end = (error: TurnholdError, tell: ((error: TurnholdError) => void) | undefined): void => {
      if (open.ended || this.#turn !== open) return;
      open.ended = error;
      endRequests();
      tell?.(error);
    };
    const { outagePolicy: policy, baseUrl = APIS[turn.api].defaultBaseUrl } = turn;
    const budget =
      turn.budget && new Budget({ ...turn.budget, onExceeded: (error) => end(error, turn.budget?.onExceeded) });
    const retries = policy && new RelayRetries(policy, baseUrl, (error) => end(error, policy.onGiveUp));
    const open: OpenTurn = { ...turn, baseUrl, requests, budget, retries, unauthorized: new Map() };
    this.#turn = open;
    try {
      const result = await converse(placeholderFor(turn.api, turn.secret.type, `${this.#gatewayPort}`));
      // The guest may claim success all the same.
      if (open.ended) throw open.ended;
      if (open.declined) throw open.declined;
      return result;
    } catch (error) {
      if (open.ended) throw open.ended;
      // The harness saw only the relay's answer. The relay knows what lay behind it, if that answer is what failed it.
      const { failure } = open;
      throw failure && error instanceof TurnholdError && isModelErrorFor(failure.status, error) ? failure.error : error;
    } finally {
      this.#turn = undefined;
      budget?.close();
      endRequests();
    }
  }

  /** Never rejects. */
  async answer(url: string, request: IncomingMessage, reply: ServerResponse): Promise<void> {
    const turn = this.#turn;
    if (!turn) return replyWith(reply, 403, refusal("no turn is running"));
    const api = APIS[turn.api];
    const route = api.routes.find(({ path }) => request.method === "POST" && url === api.prefix + path);
    // 426 is what makes Codex fall back from a WebSocket at once.
    if (!route) return replyWith(reply, request.headers.upgrade ? 426 : 404, refusal("it is not a model call"));
    if (turn.ended) return replyWith(reply, 400, turn.ended);
    if (turn.requests.size >= MAX_REQUESTS) return replyWith(reply, 429, refusal("too many are in flight"));

    const stop = new AbortController();
    turn.requests.add(stop);
    stop.signal.addEventListener("abort", () => reply.writableEnded || reply.destroy());
    reply.once("close", () => reply.writableEnded || stop.abort());
    const fail = (status: number, error: TurnholdError): void => {
      if (stop.signal.aborted) return;
      const seen = reply.headersSent ? reply.statusCode : status;
      if (!route.isAside) turn.failure = { error, status: seen < 300 ? undefined : seen };
      if (reply.headersSent && !reply.writableEnded) reply.destroy();
      replyWith(reply, status, error);
    };
    let held = 0;
    let release: Release | undefined;
    try {
      const chunks: Buffer[] = [];
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        held += chunk.length;
        this.#heldBytes += chunk.length;
        if (this.#heldBytes > MAX_HELD_BYTES) {
          throw refusal(`it is larger than ${MAX_HELD_BYTES} bytes. Send smaller attachments, or rewind the session`);
        }
        chunks.push(chunk);
        if (held <= LARGE_BYTES) continue;
        const expected = Math.min(MAX_HELD_BYTES, Number(request.headers["content-length"] ?? MAX_HELD_BYTES));
        release ??= await turn.holdMemory?.(expected, stop.signal);
      }
      const screened = screen(Buffer.concat(chunks.splice(0)), api, route, turn);
      const { headers } = request;
      const { unauthorized, secret, baseUrl, budget, onUsage } = turn;
      const { watcher, retries } = route.isAside ? { watcher: undefined, retries: undefined } : turn;
      const asker = api.askerOf(headers);
      const repeated = retries?.takeRefusal(asker);
      if (repeated) return fail(400, repeated);
      // A harness may try a refused key again at once, and providers lock out those who keep trying.
      const refused = unauthorized.get(screened.target) ?? [...unauthorized.values()][MAX_UNAUTHORIZED - 1];
      if (refused) {
        retries?.noteFailure({ error: refused, status: 401 }, asker, screened.target);
        return fail(401, refused);
      }
      if (!route.isAside) turn.failure = undefined;
      const givesAnswer = !route.isAside && headers["x-openai-subagent"] === undefined;
      if (givesAnswer) turn.declined = undefined;
      const onRefusal = (words: string): void => {
        if (givesAnswer) turn.declined = replyRefused(words.slice(0, 500));
      };
      const sent = { ...screened, api, upstream: { secret, baseUrl }, route, headers, asker, signal: stop.signal };
      const fault = await relayRequest({ ...sent, budget, watcher, retries, onUsage, onRefusal }, reply);
      if (!fault) return;
      if (reply.statusCode === 401) unauthorized.set(screened.target, fault.error);
      fail(502, fault.error);
    } catch (error) {
      request.resume();
      fail(400, error instanceof TurnholdError ? error : refusal("its body could not be read as JSON"));
    } finally {
      release?.();
      this.#heldBytes -= held;
      turn.requests.delete(stop);
    }
  }
}
