import { type Failure, TurnholdError } from "../core/errors.js";

/** A service outside the process, without which some runs cannot be executed. */
export interface Dependency {
  kind: "engine" | "store";
  /** The same in every process that is configured with this service. It holds no secret. */
  key: string;
  /** The time between two probes, while it is down or if it is `polled`. */
  probeSeconds: number;
  /** A probe costs so little that it is also made while all seems well. */
  polled: boolean;
  /** Whether an outage of it could be the cause of this error. */
  couldCause(error: unknown): boolean;
  /** Rejects with a `TransientError` during an outage. It has a time limit of its own, and no run has a say in it. */
  probe(signal: AbortSignal): Promise<void>;
}

export interface Outage {
  dependency: Dependency;
  failure: Failure;
}

/**
 * How far an attempt had come when it met an outage.
 * - `unstarted`: it had done nothing, and does not count as an attempt.
 * - `waiting`: it only waited for a child. It is run again, however often that happens.
 * - `lost`: it was cut off. It is run again on the terms of any lost turn.
 * - `leaving`: its process is being stopped. Unless it has done what cannot be repeated, that costs it no attempt.
 */
export type OutageStage = "unstarted" | "waiting" | "lost" | "leaving";

/** Ends an attempt, and hands its run back to the queue. With no `dependency`, the run waits only for a worker. */
export class HandedBack extends TurnholdError {
  readonly dependency: Dependency | undefined;
  readonly stage: OutageStage;
  /** For an unstarted run: how long no worker is to claim it. */
  delaySeconds = 0;

  constructor({ dependency, failure }: Outage | { dependency?: undefined; failure: Failure }, stage: OutageStage) {
    super(failure.code, failure.message);
    this.dependency = dependency;
    this.stage = stage;
  }
}

/** A start-up check failed in a way that an outage of these dependencies would explain. */
export class CheckFailed extends TurnholdError {
  readonly dependencies: Dependency[];

  constructor({ code, message }: Failure, dependencies: Dependency[]) {
    super(code, message);
    this.dependencies = dependencies;
  }
}

/** For an attempt whose process is being stopped. */
export function processStopped(stage: OutageStage): HandedBack {
  const message = "The process that ran this turn was stopped before it finished. Submit it again.";
  return new HandedBack({ failure: { code: "lease_lost", message } }, stage);
}
