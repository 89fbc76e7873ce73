import { submitRun } from "../../agents/submission.js";
import { isAtRest } from "../../core/run.js";
import type { RunHead } from "../../queue/run-heads.js";
import { approvalsIn } from "../../wire/run-requests.js";
import type { SocketAction } from "../../wire/socket.js";
import { authorize, may, owns } from "../access/caller.js";
import type { Arrival } from "../http/route.js";
import type { RouteContext } from "../routes/context.js";
import { eventFrames, noSuchRun, resumedFrames } from "../routes/runs/frames.js";
import { RunTarget } from "../routes/runs/target.js";
import type { Peer } from "./peer.js";
import type { Tails } from "./tails.js";

type Sent<Name extends SocketAction["action"]> = Extract<SocketAction, { action: Name }>;
type Sender = Omit<Arrival, "param">;

/** What a socket can do to workflows' runs, by the same steps and rules as the HTTP routes. */
export class RunActions {
  readonly #peer: Peer;
  readonly #tails: Tails;
  readonly #target: RunTarget;

  constructor(peer: Peer, tails: Tails, context: RouteContext) {
    this.#peer = peer;
    this.#tails = tails;
    this.#target = new RunTarget("workflow", context);
  }

  async start(sent: Sent<"start-workflow">, sender: Sender): Promise<void> {
    const call = this.#admit(sent, sender);
    const { session_id: sessionId, user_id: userId, version, factory_input: factoryInput, metadata } = sent;
    const { runner, ...ids } = await this.#target.open(call, {
      sessionId,
      userId,
      version,
      factoryInput,
      requireSession: sent.require_session,
    });
    const options = { ...ids, metadata, idempotencyKey: sent.idempotency_key };
    const { run, created } = await submitRun(runner, sent.message, options, true);
    this.#tails.stop(run.runId);
    await this.#queued(run);
    await this.#follow(call, run, -1, !created && isAtRest(run.status) ? resumedFrames : eventFrames);
  }

  async reconnect(sent: Sent<"reconnect">, sender: Sender): Promise<void> {
    const call = this.#admit(sent, sender);
    const run = found(call, await this.#target.findHead(call, sent.session_id));
    // AgentOS's clients start afresh at a `replay`, and expect all of the run after it.
    await this.#follow(call, run, isAtRest(run.status) ? -1 : sent.last_event_index, resumedFrames);
  }

  async continue(sent: Sent<"continue-workflow">, sender: Sender): Promise<void> {
    const call = this.#admit(sent, sender);
    const run = found(call, await this.#target.findRun(call, call.caller.sessionId ?? sent.session_id));
    const queue = await this.#target.context.service.queue();
    const before = (await queue.continue(run.runId, approvalsIn(sent, run.pendingApprovals))) - 1;
    // A tail that has not yet reached the pause leaves the rest to the new one.
    const afterIndex = Math.min(this.#tails.stop(run.runId) ?? before, before);
    await this.#queued(run);
    await this.#follow(call, run, afterIndex, eventFrames);
  }

  #admit(sent: { workflow_id: string; run_id?: string }, sender: Sender): Arrival {
    const runId = sent.run_id?.toLowerCase();
    const param = (name: string): string => (name === "run_id" ? (runId ?? "") : sent.workflow_id);
    authorize(sender.caller, this.#target.access("run"), param);
    this.#tails.requireRoom(runId);
    return { ...sender, param };
  }

  #queued({ runId, sessionId }: RunHead): Promise<void> {
    return this.#peer.send({ event: "queued", run_id: runId, session_id: sessionId });
  }

  async #follow(call: Arrival, run: RunHead, afterIndex: number, frames: typeof eventFrames): Promise<void> {
    const { runId, userId, componentId } = run;
    this.#tails.follow({
      runId,
      memory: call.memory,
      afterIndex,
      frames: await this.#target.tail(call, run, afterIndex, frames),
      allows: (caller) => owns(caller, { userId }) && may(caller, "workflows", "run", componentId),
    });
  }
}

function found<Found>(call: Arrival, run: Found | undefined): Found {
  if (!run) throw noSuchRun(call.param("run_id"));
  return run;
}
