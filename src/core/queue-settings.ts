import { z } from "zod";

/** Timers overflow a little beyond this, and then fire at once. */
export const secondsSchema = z.number().min(0).max(2_000_000);

/** What is only ever compared with the database's clock can be as long as a century. */
const periodSchema = z.number().min(0).max(3_000_000_000);

const limitSchema = z.int32().min(0);

export const queueSettingsSchema = z.strictObject({
  /** Turns that this process runs at once. Default 32. */
  maxConcurrency: z.int32().positive().default(32),
  /**
   * The memory that this process's turns may take at once for attachments and large model requests. One user gets half,
   * and a turn that does not fit waits. Captures and restores get as much again. Default 128 MiB.
   */
  turnMemoryBytes: z
    .int()
    .min(2 ** 20)
    .default(128 * 2 ** 20),
  /** Waiting runs in all, not counting those behind a paused run. Default 1,000; 0 for no limit. */
  maxQueueDepth: limitSchema.default(1000),
  /** Waiting runs of one session. Default 100; 0 for no limit. */
  maxQueuedPerSession: limitSchema.default(100),
  /** Waiting runs of one user. Default 0, for no limit. */
  maxQueuedPerUser: limitSchema.default(0),
  /** Running turns of one user, over all replicas. Default 0, for no limit. */
  maxRunningPerUser: limitSchema.default(0),
  /** Whether a session's runs wait for each other. Those of an agent that keeps a conversation always do. Default true. */
  queuePerSession: z.boolean().default(true),
  /** Attempts for a run that fails in a way that another try could mend. Default 1. */
  maxAttempts: z.int().min(1).max(100).default(1),
  /** The wait before the second of them. It doubles, up to ten times this, and is jittered. Default 30. */
  retryDelaySeconds: secondsSchema.default(30),
  /** How long a silent worker keeps its run. Renewed at a third of this. Default 15. */
  leaseSeconds: secondsSchema.min(0.3).default(15),
  /** How long a turn may take. Default 3,600. */
  timeoutSeconds: secondsSchema.positive().default(3600),
  /** Runs of this process that may wait for an approval in a live harness, as Codex has to. Default 32. */
  maxLivePauses: limitSchema.default(32),
  /** How long each of them waits, before it fails. Default 3,600. */
  livePauseSeconds: secondsSchema.positive().default(3600),
  /** Computers that this process keeps awake between runs, for previews and terminals. Default 32. */
  maxAwakeComputers: z.int32().positive().default(32),
  /** The same for one user, over all replicas. Default 8; 0 for no limit. */
  maxAwakePerUser: limitSchema.default(8),
  /** How long a run waits at the head of its session for a process that can run it, before it fails. Default 3,600. */
  unclaimedSeconds: periodSchema.positive().default(3600),
  /** How long a finished run keeps its job, its idempotency key and its events. Default 86,400. */
  retentionSeconds: periodSchema.positive().default(86_400),
  /** A server deletes its agents' sessions that have been idle for this long. Default 0, for never. */
  sessionIdleSeconds: periodSchema.default(0),
  /** How long a server that is closing lets its turns finish. Default 30. */
  stopTimeoutSeconds: secondsSchema.default(30),
  /** How long other replicas leave a run to the one that holds its session's warm computer. Default 0.25. */
  headStartSeconds: secondsSchema.default(0.25),
  /** How often a worker looks for runs that no notice told it of. Default 0.5. */
  pollSeconds: secondsSchema.min(0.01).default(0.5),
});

/**
 * The queue's settings, for a `PostgresDb` or an `AgentServer`.
 *
 * @example
 * const queue: QueueOptions = { maxConcurrency: 8, maxRunningPerUser: 2 };
 */
export type QueueOptions = z.input<typeof queueSettingsSchema>;
export type QueueSettings = z.output<typeof queueSettingsSchema>;
