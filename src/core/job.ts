import type { Failure } from "./errors.js";
import type { ComponentType, RunStatus } from "./run.js";

/** A run as the queue's operator sees it, until its retention is over, without what it was asked. */
export interface JobHead {
  runId: string;
  componentType: ComponentType;
  componentId: string;
  sessionId: string;
  parentRunId?: string;
  userId?: string;
  sessionSeq: number;
  status: RunStatus;
  attempt: number;
  idempotencyKey?: string;
  /** When it may be claimed, for a waiting run at the head of its session. */
  availableAt?: Date;
  /** The replica that is running it. */
  lockedBy?: string;
  lockedAt?: Date;
  error?: Failure;
  requeuedFrom?: string;
  createdAt: Date;
  updatedAt: Date;
  finishedAt?: Date;
}

export interface JobStats {
  counts: Partial<Record<RunStatus, number>>;
  oldestQueuedAgeSeconds: number | undefined;
}
