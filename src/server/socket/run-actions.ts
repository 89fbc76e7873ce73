import { submitRun } from "../../agents/submission.js";
import { isAtRest } from "../../core/run.js";
import type { RunHead } from "../../queue/records.js";
import { choicesIn } from "../../wire/choices.js";
import type { SocketAction } from "../../wire/socket.js";
import { authorize, may, owns } from "../access/caller.js";
import type { AdmittedCall } from "../http/route.js";
import type { RouteContext } from "../routes/context.js";
import { eventFrames, type FrameMaker, resumedFrames, submittedFrames } from "../routes/runs/frames.js";
import { outgoingFrames } from "../routes/runs/stream.js";
import { RunTarget } from "../routes/runs/target.js";
import type { Peer } from "./peer.js";
import type { Subscriptions } from "./subscriptions.js";

type Sent<Name extends SocketAction["action"]> = Extract<SocketAction, { action: Name }>;
type Sender = Omit<AdmittedCall, "param">;

/** What a socket can do to workflows' runs, by the same steps and rules as the HTTP routes. */
export class RunActions {
  readonly #peer: Peer;
  readonly #subscriptions: Subscriptions;
  readonly #target: RunTarget;

  constructor(peer: Peer, subscriptions: Subscriptions, context: RouteContext) {
    this.#peer = peer;
    this.#subscriptions = subscriptions;
    this.#target = new RunTarget("workflow", context);
  }

  async start(sent: Sent<"start-workflow">, sender: Sender): Promise<void> {
    const call = this.#admit(sent, sender);
    const { runner, ...ids } = await this.#target.open(call, sent);
    const options = { ...ids, ...choicesIn(sent), metadata: sent.metadata, idempotencyKey: sent.idempotency_key };
    const { run, created } = await submitRun(runner, sent.message, options, true);
    this.#subscriptions.stop(run.runId);
    await this.#queued(run);
    await this.#follow(call, run, -1, submittedFrames(run, created));
  }

  async reconnect(sent: Sent<"reconnect">, sender: Sender): Promise<void> {
    const call = this.#admit(sent, sender);
    const run = await this.#target.head(call, sent.session_id);
    // AgentOS's clients start afresh at a `replay`, and expect all of the run after it.
    await this.#follow(call, run, isAtRest(run.status) ? -1 : sent.last_event_index, resumedFrames);
  }

  async continue(sent: Sent<"continue-workflow">, sender: Sender): Promise<void> {
    const call = this.#admit(sent, sender);
    const { run, lastIndex } = await this.#target.continue(call, sent);
    // A subscription that has not yet reached the pause leaves the rest to the new one.
    const afterIndex = Math.min(this.#subscriptions.stop(run.runId) ?? lastIndex, lastIndex);
    await this.#queued(run);
    await this.#follow(call, run, afterIndex, eventFrames);
  }

  #admit(sent: { workflow_id: string; run_id?: string }, sender: Sender): AdmittedCall {
    const runId = sent.run_id?.toLowerCase();
    const param = (name: string): string => (name === "run_id" ? (runId ?? "") : sent.workflow_id);
    authorize(sender.caller, this.#target.access("run"), param);
    this.#subscriptions.requireRoom(runId);
    return { ...sender, param };
  }

  #queued({ runId, sessionId }: RunHead): Promise<void> {
    return this.#peer.send({ event: "queued", run_id: runId, session_id: sessionId });
  }

  async #follow(call: AdmittedCall, run: RunHead, afterIndex: number, frames: FrameMaker): Promise<void> {
    const { runId, userId, componentId } = run;
    this.#subscriptions.follow({
      runId,
      memory: call.memory,
      afterIndex,
      frames: await outgoingFrames(this.#target.context, call, run, afterIndex, frames),
      allows: (caller) => owns(caller, { userId }) && may(caller, "workflows", "run", componentId),
    });
  }
}
