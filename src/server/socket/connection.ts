import { TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import { onBehalfOf } from "../../db/connection/requester.js";
import { type SocketAction, socketActionSchema } from "../../wire/socket.js";
import { Allowance, userOf } from "../http/allowance.js";
import { parseJson } from "../http/body.js";
import { toReportedError } from "../http/responses.js";
import type { RouteContext } from "../routes/context.js";
import type { Peer } from "./peer.js";
import { RunActions } from "./run-actions.js";
import type { SignIn } from "./sign-in.js";
import { Subscriptions } from "./subscriptions.js";

function readAction(bytes: Buffer, isBinary: boolean): SocketAction {
  const refusal = (problem: string): Error =>
    new TurnholdError("invalid_request", `The message ${problem}. Send a JSON object with an action, as text.`);
  if (isBinary) throw refusal("is binary");
  const value = parseJson(bytes, String, refusal);
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw refusal("is not an object");
  // As in a form, an empty field counts as absent.
  const fields = Object.entries(value).filter(([, field]) => field !== null && field !== "");
  return parse(socketActionSchema, Object.fromEntries(fields), "invalid_request", "The message");
}

/** Answers one socket's messages. A failure is a frame, and leaves the socket open. */
export class SocketConnection {
  readonly peer: Peer;
  readonly subscriptions: Subscriptions;
  readonly #signIn: SignIn;
  readonly #runs: RunActions;
  readonly #context: RouteContext;

  constructor(peer: Peer, signIn: SignIn, context: RouteContext) {
    this.peer = peer;
    this.subscriptions = new Subscriptions(peer);
    this.#signIn = signIn;
    this.#runs = new RunActions(peer, this.subscriptions, context);
    this.#context = context;
    const message = signIn.done ? "Connected." : 'Connected. Send {"action": "authenticate", "token": "..."} first.';
    void peer.send({ event: "connected", message, requires_auth: !signIn.done });
    peer.onMessage((bytes, isBinary, memory) =>
      this.#answer(bytes, isBinary, memory ?? new Allowance(context.allowances)),
    );
  }

  async #answer(bytes: Buffer, isBinary: boolean, memory: Allowance): Promise<void> {
    let action: SocketAction | undefined;
    try {
      action = readAction(bytes, isBinary);
      await this.#act(action, memory);
    } catch (error) {
      if (this.peer.signal.aborted) return;
      const { status, body } = toReportedError(error, this.#context.onError);
      const text = String(body.detail);
      if (status === 401 || action?.action === "authenticate") return this.#signIn.refuse(text, body.reason);
      const runId = action && "run_id" in action ? action.run_id : undefined;
      await this.peer.send({ event: "error", error: text, error_type: body.error_type, status, run_id: runId });
    } finally {
      if (!this.subscriptions.uses(memory)) memory.close();
    }
  }

  async #act(action: SocketAction, memory: Allowance): Promise<void> {
    if (action.action === "authenticate") return this.#authenticate(action.token);
    if (!this.#signIn.done) {
      return this.peer.send({ event: "auth_required", error: "Send the action authenticate, with a token, first." });
    }
    if (action.action === "ping") return this.peer.send({ event: "pong" });
    const credentials = await this.#signIn.current();
    // A run that is followed counts as a request that is open.
    memory.belongsTo(userOf(credentials.caller));
    const sender = { ...credentials, memory, sql: this.#context.sql, onError: this.#context.onError };
    return onBehalfOf(memory.user, () => {
      if (action.action === "start-workflow") return this.#runs.start(action, sender);
      if (action.action === "reconnect") return this.#runs.reconnect(action, sender);
      return this.#runs.continue(action, sender);
    });
  }

  async #authenticate(token: string): Promise<void> {
    const caller = await this.#signIn.offer(token);
    const dropped = this.subscriptions.restrictTo(caller);
    await this.peer.send({ event: "authenticated", message: "Authenticated.", user_id: caller.userId });
    for (const runId of dropped) {
      const error = "The new token does not allow this run, so its events have stopped.";
      await this.peer.send({ event: "error", error, error_type: "permission_denied", status: 403, run_id: runId });
    }
  }
}
