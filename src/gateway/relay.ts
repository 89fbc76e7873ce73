import type { IncomingMessage, ServerResponse } from "node:http";
import { TurnholdError } from "../protocol/errors.js";
import { excessIn } from "../protocol/json-shape.js";
import type { HarnessKind } from "../protocol/settings.js";
import type { ModelAccess, Usage } from "../protocol/turn.js";
import { anthropicApi } from "./anthropic.js";
import { Budget, type BudgetOptions, type Demand, type Grant } from "./budget.js";
import { forward } from "./forward.js";
import { isObject, type JsonObject, type ModelApi, type Reach } from "./model-api.js";
import { openaiApi } from "./openai.js";

const APIS: Record<HarnessKind, ModelApi> = { claude: anthropicApi, codex: openaiApi };

/** Shaped like the real ones, since Claude Code tells a key from a token by its prefix. */
const PLACEHOLDERS = { apiKey: "sk-ant-api-held-by-the-relay", oauthToken: "sk-ant-oat-held-by-the-relay" };

/** For all of a computer's requests in flight together. Anthropic takes 32 MB in one. */
const MAX_HELD_BYTES = 64 * 2 ** 20;
const MAX_REQUESTS = 64;

export interface RelayTurn {
  harness: HarnessKind;
  secret: NonNullable<ModelAccess["secret"]>;
  /** Default: the provider's own API. */
  baseUrl: string | undefined;
  allow: Record<Reach["option"], boolean>;
  onUsage(increase: Usage): void;
  budget?: BudgetOptions | undefined;
}

interface OpenTurn extends Omit<RelayTurn, "budget"> {
  budget: Budget | undefined;
  requests: Set<AbortController>;
  /** How the latest request ended. A harness retries, so only its last failure explains a failed turn. */
  failure?: TurnholdError | undefined;
}

function refusal(why: string): TurnholdError {
  return new TurnholdError("relay_refused", `The relay refused a request to the model: ${why}.`);
}

/** In the shape that both APIs give their errors. */
function replyWith(reply: ServerResponse, status: number, { message }: TurnholdError): void {
  if (reply.headersSent || reply.destroyed) return;
  const type = status < 500 ? "invalid_request_error" : "api_error";
  reply.writeHead(status, { "content-type": "application/json" });
  reply.end(JSON.stringify({ type: "error", error: { type, message } }));
}

/** The body as it will be sent. It is written anew, so that the provider cannot read it otherwise than it was checked. */
function screen(
  raw: Buffer,
  api: ModelApi,
  path: string,
  { allow, budget }: OpenTurn,
): { body: Buffer; demand?: Demand } {
  const excess = excessIn(raw);
  if (excess) throw refusal(`its body ${excess}`);
  const body: unknown = JSON.parse(raw.toString());
  if (!isObject(body)) throw refusal("its body is not a JSON object");
  for (const { what, option } of api.reaches(body)) {
    if (!allow[option]) throw refusal(`it uses ${what}. To permit that, set relay.${option} on the agent`);
  }
  const sent: JsonObject = allow.storedObjects ? body : (api.withoutStorage?.(path, body) ?? body);
  const bytes = Buffer.from(JSON.stringify(sent));
  return { body: bytes, demand: budget && api.demand(path, sent, bytes.length) };
}

/** Parsed again, because a request that waits for its turn is held as bytes: objects take many times the room. */
function limited(body: Buffer, api: ModelApi, tokens: number): Buffer {
  return Buffer.from(JSON.stringify(api.withOutputLimit(JSON.parse(body.toString()), tokens)));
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
    const onExceeded = (error: TurnholdError): void => {
      endRequests();
      turn.budget?.onExceeded(error);
    };
    const budget = turn.budget && new Budget({ ...turn.budget, onExceeded });
    const open: OpenTurn = { ...turn, requests, budget };
    this.#turn = open;
    try {
      const result = await converse({
        secret: { type: turn.secret.type, value: PLACEHOLDERS[turn.secret.type] },
        baseUrl: `http://127.0.0.1:${this.#gatewayPort}${APIS[turn.harness].prefix}`,
      });
      // The guest may claim success all the same.
      if (budget?.exceeded) throw budget.exceeded;
      return result;
    } catch (error) {
      if (budget?.exceeded) throw budget.exceeded;
      // The harness saw only the relay's answer. The relay knows what lay behind it.
      throw error instanceof TurnholdError && error.code.startsWith("model_") ? (open.failure ?? error) : error;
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
    const api = APIS[turn.harness];
    const path = api.paths.find((allowed) => request.method === "POST" && url === api.prefix + allowed);
    // 426 is what makes Codex fall back from a WebSocket at once.
    if (!path) return replyWith(reply, request.headers.upgrade ? 426 : 404, refusal("it is not a model call"));
    if (turn.budget?.exceeded) return replyWith(reply, 400, turn.budget.exceeded);
    // A harness may try a refused key again at once, and providers lock out those who keep trying.
    if (turn.failure?.code === "model_unauthorized") return replyWith(reply, 401, turn.failure);
    if (turn.requests.size >= MAX_REQUESTS) return replyWith(reply, 429, refusal("too many are in flight"));

    const stop = new AbortController();
    turn.requests.add(stop);
    stop.signal.addEventListener("abort", () => reply.writableEnded || reply.destroy());
    reply.once("close", () => reply.writableEnded || stop.abort());
    let held = 0;
    let grant: Grant | undefined;
    try {
      const chunks: Buffer[] = [];
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        held += chunk.length;
        this.#heldBytes += chunk.length;
        if (this.#heldBytes > MAX_HELD_BYTES) throw refusal(`it is larger than ${MAX_HELD_BYTES} bytes`);
        chunks.push(chunk);
      }
      let { body, demand } = screen(Buffer.concat(chunks.splice(0)), api, path, turn);
      grant = demand && (await turn.budget?.admit(demand, stop.signal));
      if (grant && demand?.adjustable) body = limited(body, api, grant.output);
      const onUsage = (increase: Usage): void => {
        turn.onUsage(increase);
        grant?.count(increase);
      };
      const upstream = { secret: turn.secret, baseUrl: turn.baseUrl ?? api.defaultBaseUrl };
      const { headers } = request;
      turn.failure = undefined;
      const { failure, outcome } = await forward(
        { api, upstream, path, headers, body, onUsage, signal: stop.signal },
        reply,
      );
      grant?.settle(outcome);
      if (!failure) return;
      turn.failure = failure;
      replyWith(reply, 502, failure);
    } catch (error) {
      grant?.settle("free");
      if (stop.signal.aborted) return;
      turn.failure = error instanceof TurnholdError ? error : refusal("its body could not be read as JSON");
      request.resume();
      replyWith(reply, 400, turn.failure);
    } finally {
      this.#heldBytes -= held;
      turn.requests.delete(stop);
    }
  }
}
