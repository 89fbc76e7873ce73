import { abortable } from "../../core/abort.js";
import { TurnholdError } from "../../core/errors.js";
import { computerBusy } from "../refusals.js";
import type { RootAnswers, RootRefusal } from "./answers.js";
import { stopsAtExit } from "./exit-hook.js";
import type { RuntimeClient } from "./runtime-client.js";
import type { Fence, FencedCall } from "./wire.js";

/** Why a claim is over, in words that complete "The computer was lost (…)". */
export class ClaimLost extends TurnholdError {
  readonly detail: string;

  constructor(detail: string) {
    super("computer_lost", `The computer was lost (${detail}). All that was committed is safe.`);
    this.detail = detail;
  }
}

/** A hold on one microVM. The session's id may pass to another, and nothing that is done here then touches that. */
export class MicroVmClaim {
  /** Resolves once `end` has succeeded. */
  readonly ended: Promise<void>;
  readonly #client: RuntimeClient;
  readonly #id: string;
  readonly #fence: Fence;
  #found: RootRefusal["refused"] | undefined;
  #ending: Promise<void> | undefined;
  #resolve: () => void = () => {};

  constructor(client: RuntimeClient, id: string, fence: Fence) {
    this.#client = client;
    this.#id = id;
    this.#fence = fence;
    this.ended = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  async call<Call extends FencedCall>(call: Call, signal?: AbortSignal): Promise<RootAnswers[Call["op"]]> {
    // One more call after the stop would start another microVM.
    if (this.#ending) throw new ClaimLost("its session was stopped");
    const answer = await this.#client.invoke(this.#id, { ...call, ...this.#fence }, "streaming", signal);
    if (!("refused" in answer)) return answer as RootAnswers[Call["op"]];
    if (answer.refused === "busy") throw computerBusy(this.#id);
    if (answer.refused === "ended") throw new ClaimLost(answer.detail ?? "its guest has ended");
    this.#found = answer.refused;
    throw new ClaimLost(
      answer.refused === "stale"
        ? "another took its name"
        : "its session was stopped, expired or failed a health check",
    );
  }

  /** Ends the processes, then the session. The caller has given up all its other calls. Safe to repeat. */
  end(signal?: AbortSignal): Promise<void> {
    this.#ending ??= this.#end().catch((error: unknown) => {
      this.#ending = undefined;
      throw error;
    });
    return signal ? abortable(this.#ending, signal) : this.#ending;
  }

  async #end(): Promise<void> {
    // The service's stop knows no fence, and takes up to 15 s. So the server is asked first.
    if (!this.#found) {
      const call = { op: "release", ...this.#fence } as const;
      const answer = await this.#client.invoke(this.#id, call, "closing").catch(() => undefined);
      this.#found = answer?.refused;
    }
    if (this.#found !== "stale") await this.#client.stop(this.#id);
    stopsAtExit.cancel(this.#fence);
    this.#resolve();
  }
}
