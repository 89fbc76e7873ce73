import { z } from "zod";
import type { Steer, SteerReceipt } from "../core/run.js";
import { attachmentsSchema, wireAttachment } from "./run-parts.js";

export const steerSchema = z
  .object({
    steer_id: z.string(),
    message: z.string(),
    attachments: attachmentsSchema.optional(),
    after_calls: z
      .int()
      .optional()
      .describe("How many of the run's tools had begun when the model read it. A run has it once it is at rest"),
  })
  .meta({ id: "Steer" });

/**
 * A message that was sent to a run while it was open.
 *
 * @example
 * for (const { message } of (await client.agent("coder").get(accepted)).steers ?? []) console.log(message);
 */
export type WireSteer = z.infer<typeof steerSchema>;

export function wireSteer({ steerId, message, attachments, afterCalls }: Steer): WireSteer {
  return { steer_id: steerId, message, attachments: attachments?.map(wireAttachment), after_calls: afterCalls };
}

export const steerReceiptSchema = z
  .object({
    steer_id: z.string().describe("Should the run end before it has read the message, that becomes a run with this id"),
    run_id: z.string().describe("The run that has the message"),
    session_id: z.string(),
    steered: z.boolean().describe("False if it came too late, and run_id is a new run at the back of the session"),
  })
  .meta({ id: "SteerReceipt" });

/**
 * @example
 * const { run_id, steered } = await client.agent("coder").steer(accepted, { message: "Use pnpm" });
 */
export type WireSteerReceipt = z.infer<typeof steerReceiptSchema>;

export function wireSteerReceipt({ steerId, runId, sessionId, steered }: SteerReceipt): WireSteerReceipt {
  return { steer_id: steerId, run_id: runId, session_id: sessionId, steered };
}
