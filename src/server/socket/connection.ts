import type { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import type { authenticateSchema, pingSchema } from "../../wire/socket.js";
import type { Caller } from "../access/caller.js";
import { Allowance } from "../http/allowance.js";
import { parseJson } from "../http/body.js";
import { toReportedError } from "../http/responses.js";
import type { RouteContext } from "../routes/context.js";
import type { Peer } from "./peer.js";
import type { SignIn } from "./sign-in.js";

type CommonAction = z.output<typeof authenticateSchema | typeof pingSchema>;

const refusal = (problem: string): Error =>
  new TurnholdError("invalid_request", `The message ${problem}. Send a JSON object with an action, as text.`);

export function readAction<Schema extends z.ZodType>(
  schema: Schema,
  bytes: Buffer,
  isBinary: boolean,
): z.output<Schema> {
  if (isBinary) throw refusal("is binary");
  const value = parseJson(bytes, String, refusal);
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw refusal("is not an object");
  // As in a form, an empty field counts as absent.
  const fields = Object.entries(value).filter(([, field]) => field !== null && field !== "");
  return parse(schema, Object.fromEntries(fields), "invalid_request", "The message");
}

/** The actions that are one kind of socket's own. */
export type OwnAction<Action> = Exclude<Action, CommonAction>;

/** Greets a socket, signs it in and answers its messages. A failure is a frame, and leaves the socket open. */
export abstract class SocketConnection<Action extends { action: string }> {
  readonly peer: Peer;
  protected readonly signIn: SignIn;
  protected readonly context: RouteContext;

  constructor(peer: Peer, signIn: SignIn, context: RouteContext) {
    this.peer = peer;
    this.signIn = signIn;
    this.context = context;
    const message = signIn.done ? "Connected." : 'Connected. Send {"action": "authenticate", "token": "..."} first.';
    void peer.send({ event: "connected", message, requires_auth: !signIn.done });
    peer.onMessage((bytes, isBinary, memory) =>
      this.#answer(bytes, isBinary, memory ?? new Allowance(context.allowances)),
    );
  }

  /** Resolves once it has nothing more to send that a closing server should wait for. */
  abstract settled(): Promise<unknown>;

  protected abstract read(bytes: Buffer, isBinary: boolean): Action | CommonAction;

  /** Called only once the socket has signed in. */
  protected abstract act(action: Action, memory: Allowance): Promise<void>;

  /** Stops whatever a new token does not allow. */
  protected abstract restrictTo(caller: Caller): Promise<void>;

  /** Whether something that goes on has taken over a message's allowance. */
  protected uses(_memory: Allowance): boolean {
    return false;
  }

  protected async report(error: unknown, action?: { action: string; run_id?: string }): Promise<void> {
    if (this.peer.signal.aborted) return;
    const { status, body } = toReportedError(error, this.context.onError);
    const text = String(body.detail);
    if (status === 401 || action?.action === "authenticate") return this.signIn.refuse(text, body.reason);
    await this.peer.send({ event: "error", error: text, error_type: body.error_type, status, run_id: action?.run_id });
  }

  async #answer(bytes: Buffer, isBinary: boolean, memory: Allowance): Promise<void> {
    let action: Action | CommonAction | undefined;
    try {
      action = this.read(bytes, isBinary);
      await this.#dispatch(action, memory);
    } catch (error) {
      await this.report(error, action);
    } finally {
      if (!this.uses(memory)) memory.close();
    }
  }

  async #dispatch(action: Action | CommonAction, memory: Allowance): Promise<void> {
    const common = action as CommonAction;
    if (common.action === "authenticate") return this.#authenticate(common.token);
    if (!this.signIn.done) {
      return this.peer.send({ event: "auth_required", error: "Send the action authenticate, with a token, first." });
    }
    if (common.action === "ping") return this.peer.send({ event: "pong" });
    return this.act(action as Action, memory);
  }

  async #authenticate(token: string): Promise<void> {
    const caller = await this.signIn.offer(token);
    const sent = this.peer.send({ event: "authenticated", message: "Authenticated.", user_id: caller.userId });
    await Promise.all([sent, this.restrictTo(caller)]);
  }
}
