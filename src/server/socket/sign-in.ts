import type { WireError } from "../../wire/fields.js";
import type { Caller } from "../access/caller.js";
import type { Identify } from "../access/credentials.js";
import { unauthorized } from "../access/jwt.js";
import type { Peer } from "./peer.js";

const POLICY_VIOLATION = 1008;
const MAX_REFUSALS = 5;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** A socket's credentials, as the request that they would have come in over HTTP. */
export interface Credentials {
  request: Request;
  caller: Caller;
}

export interface SignInRules {
  identify: Identify;
  withinSeconds: number;
  /** Is told of the first credentials, and may refuse them by throwing. */
  onFirst(caller: Caller): void;
}

/** Who is at the other end of a socket. It closes one that does not say in time, or whose token runs out. */
export class SignIn {
  readonly #peer: Peer;
  readonly #rules: SignInRules;
  readonly #handshake: Request;
  #credentials: Credentials | undefined;
  #deadline: NodeJS.Timeout | undefined;
  #refusals = 0;

  constructor(peer: Peer, handshake: Request, caller: Caller | undefined, rules: SignInRules) {
    const { withinSeconds } = rules;
    this.#rules = rules;
    this.#peer = peer;
    this.#handshake = handshake;
    void peer.closed.then(() => clearTimeout(this.#deadline));
    if (caller) this.#admit({ request: this.#request(), caller });
    else this.#closeAt(Date.now() + withinSeconds * 1000, `The socket did not authenticate within ${withinSeconds} s.`);
  }

  get done(): boolean {
    return this.#credentials !== undefined;
  }

  /** The credentials are checked anew for each action, as they are for each request. */
  async current(): Promise<Credentials> {
    if (!this.#credentials) throw unauthorized("The socket has not authenticated.");
    const { request } = this.#credentials;
    return { request, caller: await this.#rules.identify(request) };
  }

  /** The first token, or a fresh one for the same user. */
  async offer(token: string): Promise<Caller> {
    const request = this.#request(token);
    const caller = await this.#rules.identify(request);
    if (this.#credentials && this.#credentials.caller.userId !== caller.userId) {
      throw unauthorized("The socket belongs to another user. Open a new one.");
    }
    this.#admit({ request, caller });
    return caller;
  }

  async refuse(error: string, reason?: WireError["reason"]): Promise<void> {
    await this.#peer.send({ event: "auth_error", error, reason });
    if (++this.#refusals >= MAX_REFUSALS) void this.#peer.close(POLICY_VIOLATION, "Too many refused credentials.");
  }

  #request(token?: string): Request {
    const headers = new Headers(this.#handshake.headers);
    if (token !== undefined) headers.set("authorization", `Bearer ${token}`);
    return new Request(this.#handshake.url, { headers });
  }

  #admit(credentials: Credentials): void {
    if (!this.#credentials) this.#rules.onFirst(credentials.caller);
    this.#credentials = credentials;
    this.#refusals = 0;
    clearTimeout(this.#deadline);
    const { expiresAt } = credentials.caller;
    if (expiresAt !== undefined)
      this.#closeAt(expiresAt, "The token has expired. Reconnect with a fresh one.", "token_expired");
  }

  #closeAt(time: number, error: string, reason?: WireError["reason"]): void {
    if (this.#peer.signal.aborted) return;
    const close = (): void => {
      void this.#peer.send({ event: "auth_error", error, reason });
      void this.#peer.close(POLICY_VIOLATION, error);
    };
    const ms = time - Date.now();
    this.#deadline =
      ms > MAX_TIMER_MS
        ? setTimeout(() => this.#closeAt(time, error, reason), MAX_TIMER_MS)
        : setTimeout(close, Math.max(ms, 0));
  }
}
