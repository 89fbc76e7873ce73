import { z } from "zod";
import { idSchema } from "../ids.js";
import { flagField, integerField, objectField } from "./fields.js";

/** Loose, so that the route can refuse a field that has no effect by its name. */
export const runFormSchema = z
  .looseObject({
    message: z.string().regex(/\S/, "must not be blank"),
    stream: flagField.default(true),
    background: flagField.default(false),
    session_id: idSchema.optional().describe("Default: a new session"),
    user_id: idSchema.optional().describe("The authenticated user, if there is one, replaces it"),
    metadata: objectField.optional().describe("Stored with the run. In a form, as JSON text"),
    output_schema: objectField.optional().describe("A JSON Schema for the answer. In a form, as JSON text"),
    stream_events: flagField.default(true).describe("False leaves tool calls out of this response's stream"),
  })
  .meta({ id: "RunRequest" });

export const runHeadersSchema = z.object({
  "idempotency-key": z.string().max(512).optional().describe("A retry with the same key gets the same run"),
});

/** Indexes are 32-bit in Postgres. */
const eventIndexField = integerField(-1, 2 ** 31 - 2);

export const resumeFieldsSchema = z.object({
  last_event_index: eventIndexField.optional().describe("Events with a greater index are sent. Default: all"),
  session_id: idSchema.optional(),
});

export const resumeHeadersSchema = z.object({
  "last-event-id": eventIndexField.optional().describe("Replaces last_event_index"),
});
