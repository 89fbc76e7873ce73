import { onBehalfOf } from "../../db/connection/requester.js";
import { type SocketAction, socketActionSchema } from "../../wire/socket.js";
import type { Caller } from "../access/caller.js";
import { type Allowance, userOf } from "../http/allowance.js";
import { type OwnAction, readAction, SocketConnection } from "./connection.js";
import { RunActions } from "./run-actions.js";
import { Subscriptions } from "./subscriptions.js";

/** A socket of `/workflows/ws`. */
export class WorkflowConnection extends SocketConnection<OwnAction<SocketAction>> {
  readonly #subscriptions = new Subscriptions(this.peer);
  readonly #runs = new RunActions(this.peer, this.#subscriptions, this.context);

  settled(): Promise<unknown> {
    return this.#subscriptions.settled();
  }

  protected read(bytes: Buffer, isBinary: boolean): SocketAction {
    return readAction(socketActionSchema, bytes, isBinary);
  }

  protected async act(action: OwnAction<SocketAction>, memory: Allowance): Promise<void> {
    const credentials = await this.signIn.current();
    // A run that is followed counts as a request that is open.
    memory.belongsTo(userOf(credentials.caller));
    const sender = { ...credentials, memory, sql: this.context.sql, onError: this.context.onError };
    return onBehalfOf(memory.user, () => {
      if (action.action === "start-workflow") return this.#runs.start(action, sender);
      if (action.action === "reconnect") return this.#runs.reconnect(action, sender);
      return this.#runs.continue(action, sender);
    });
  }

  protected async restrictTo(caller: Caller): Promise<void> {
    for (const runId of this.#subscriptions.restrictTo(caller)) {
      const error = "The new token does not allow this run, so its events have stopped.";
      await this.peer.send({ event: "error", error, error_type: "permission_denied", status: 403, run_id: runId });
    }
  }

  protected override uses(memory: Allowance): boolean {
    return this.#subscriptions.uses(memory);
  }
}
