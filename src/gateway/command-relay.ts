import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { toFailure } from "../core/errors.js";
import { placeholderFor, Relay, type RelayTurn, refusal, replyWith } from "./relay.js";

/** Where services, terminals and commands ask the model. A turn's relay would take their requests for its conversation. */
export const COMMAND_RELAY_PATH = "/turnhold/model";

export interface CommandRelayTerms extends Pick<RelayTurn, "api" | "allow" | "onUsage" | "holdMemory"> {
  maxTokens: number | undefined;
  /** Asked at the first request, and again at the next if it fails. */
  access(): Promise<Pick<RelayTurn, "secret" | "baseUrl">>;
  /** Ends these terms, and the requests that were made on them. */
  signal: AbortSignal;
}

interface Grant {
  terms: CommandRelayTerms;
  relay?: Promise<Relay> | undefined;
  isSpent?: true;
}

const CLOSED = "only a turn may ask the model, unless the agent has outsideTurns: { relay: true }";

/** One computer's way to its model for all that is not the harness. It is closed unless the operator has opted in. */
export class CommandRelay {
  readonly #gatewayPort: number;
  #grants: Grant[] = [];

  constructor(gatewayPort: number) {
    this.#gatewayPort = gatewayPort;
  }

  /** The stand-ins for the key and the URL. */
  placeholder(api: RelayTurn["api"]): { key: string; baseUrl: string } {
    const { secret, baseUrl } = placeholderFor(api, "apiKey", `${this.#gatewayPort}${COMMAND_RELAY_PATH}`);
    return { key: secret.value, baseUrl };
  }

  /** The latest terms that have not ended hold. */
  open(terms: CommandRelayTerms): void {
    this.#grants = [...this.#grants.filter(({ terms }) => !terms.signal.aborted), { terms }];
  }

  /** Never rejects. */
  async answer(url: string, request: IncomingMessage, reply: ServerResponse): Promise<void> {
    const grant = this.#grants.findLast(({ terms }) => !terms.signal.aborted);
    if (!grant) return replyWith(reply, 403, refusal(CLOSED));
    if (grant.isSpent) {
      const spent = `what is not a turn has used the agent's maxTokens of ${grant.terms.maxTokens}`;
      return replyWith(reply, 400, refusal(`${spent}. The session's next run begins a new count`));
    }
    try {
      grant.relay ??= this.#start(grant);
      await (await grant.relay).answer(url.slice(COMMAND_RELAY_PATH.length), request, reply);
    } catch (error) {
      grant.relay = undefined;
      // The message may quote the operator's own function, which a preview's visitor must not read.
      replyWith(reply, 503, refusal(`it could not be opened (${toFailure(error).code})`));
    }
  }

  async #start(grant: Grant): Promise<Relay> {
    const { access, signal, maxTokens, ...terms } = grant.terms;
    const onExceeded = (): void => {
      grant.isSpent = true;
    };
    const budget = maxTokens === undefined ? undefined : { maxTokens, spent: 0, onExceeded };
    const turn = { ...terms, ...(await access()), budget };
    signal.throwIfAborted();
    const relay = new Relay(this.#gatewayPort);
    // Each request has had its own answer.
    relay.during(turn, () => once(signal, "abort")).catch(() => {});
    return relay;
  }
}
