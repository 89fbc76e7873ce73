import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { choicesShape } from "./choices.js";
import { versionSchema } from "./components.js";
import type { WireFrame } from "./event-schemas.js";
import { storedObjectSchema, type WireError } from "./fields.js";
import { continueFormSchema } from "./run-requests.js";

export const authenticateSchema = z.object({
  action: z.literal("authenticate"),
  token: z.string().regex(/^[ -~]+$/, "must be printable ASCII"),
});
export const pingSchema = z.object({ action: z.literal("ping") });

/** What a client may send on `/workflows/ws`. */
export const socketActionSchema = z.discriminatedUnion(
  "action",
  [
    authenticateSchema,
    pingSchema,
    z.strictObject({
      action: z.literal("start-workflow"),
      workflow_id: idSchema,
      message: z.string().regex(/\S/, "must not be blank"),
      session_id: idSchema.optional(),
      require_session: z
        .boolean()
        .optional()
        .describe("True refuses with session_not_found rather than begin a session."),
      user_id: idSchema.optional(),
      version: versionSchema.optional(),
      factory_input: storedObjectSchema.optional(),
      metadata: storedObjectSchema.optional(),
      ...choicesShape,
      idempotency_key: z.string().max(512).optional(),
    }),
    z.object({
      action: z.literal("reconnect"),
      workflow_id: idSchema,
      run_id: idSchema,
      session_id: idSchema.optional(),
      last_event_index: z
        .int()
        .min(-1)
        .max(2 ** 31 - 2)
        .default(-1),
    }),
    z.object({
      action: z.literal("continue-workflow"),
      workflow_id: idSchema,
      run_id: idSchema,
      session_id: idSchema.optional(),
      step_requirements: continueFormSchema.shape.step_requirements.unwrap(),
    }),
  ],
  "must be authenticate, ping, start-workflow, reconnect or continue-workflow",
);

export type SocketAction = z.output<typeof socketActionSchema>;

/** What every socket says, whatever it is for. */
export type SignInFrame =
  | { event: "connected"; message: string; requires_auth: boolean }
  | { event: "authenticated"; message: string; user_id?: string | undefined }
  | { event: "auth_required"; error: string }
  | { event: "auth_error"; error: string; reason?: WireError["reason"] }
  | { event: "pong" };

export type SocketFrame =
  | WireFrame
  | SignInFrame
  | { event: "queued"; run_id: string; session_id: string }
  | { event: "error"; error: string; error_type?: string | undefined; status?: number; run_id?: string | undefined };
