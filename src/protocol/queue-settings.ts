import { z } from "zod";

/** Timers overflow a little beyond this, and then fire at once. */
export const secondsSchema = z.number().min(0).max(2_000_000);

export const queueSettingsSchema = z.strictObject({
  /** How long a silent worker keeps its run. Renewed at a third of this. Default 15. */
  leaseSeconds: secondsSchema.min(0.3).default(15),
  /** Turns that this process runs at once. Default 32. */
  maxConcurrency: z.int().positive().default(32),
  /** How long a turn may take. Default 3,600. */
  timeoutSeconds: secondsSchema.positive().default(3600),
  /** How long a run waits at the head of its session for a process that can run it, before it fails. Default 3,600. */
  unclaimedSeconds: secondsSchema.positive().default(3600),
});

export type QueueOptions = z.input<typeof queueSettingsSchema>;
export type QueueSettings = z.output<typeof queueSettingsSchema>;
