import { z } from "zod";

/** What the root server answers. The service gives code in a microVM ways to become root, so the host parses it all. */

const detail = z.string().transform((text) => text.slice(-5000).replace(/[^\P{Cc}\n\t]/gu, ""));
const seconds = z.int().min(1).max(2_000_000);

const refused = z.enum([
  /** The microVM holds no computer and never will. Whoever hears this stops the session. */
  "empty",
  /** The same, to a claim: the next microVM of this session can be claimed. */
  "stopping",
  /** The microVM is under another claim than the caller's. */
  "stale",
  "busy",
  /** The guest has ended. */
  "ended",
  "incompatible",
  "failed",
]);

export const refusalSchema = z.object({ refused, detail: detail.optional() });

const status = z.object({
  identity: z.object({ namespace: z.string(), agentId: z.string(), sessionId: z.string(), generation: z.int() }),
  configuration: z.string(),
  state: z.enum(["created", "running", "paused", "stopped"]),
  incarnation: z.string().optional(),
});

const ending = z.object({ outOfMemory: z.boolean(), detail });

export const ANSWERS = {
  claim: status,
  status,
  start: z.object({
    lifecycle: z.object({ idleSeconds: seconds, maxSeconds: seconds }),
    /** Why the folders' sizes do not hold, if they do not. */
    unbounded: detail.optional(),
  }),
  send: z.object({ received: z.int().min(0) }),
  poll: z.object({ data: z.string(), ending: ending.optional() }),
  rest: z.object({}),
  freeze: z.object({ frozen: z.boolean() }),
  release: z.object({}),
};

export type RootAnswers = { [Op in keyof typeof ANSWERS]: z.output<(typeof ANSWERS)[Op]> };
export type RootRefusal = z.output<typeof refusalSchema>;
export type Ending = z.output<typeof ending>;
