import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { answeredRequirementsSchema, answeredStepsSchema, answeredToolsSchema } from "./answers.js";
import { choicesShape } from "./choices.js";
import { flagField, integerField, jsonField, objectField } from "./fields.js";
import { mediaListField, workspaceField } from "./media.js";

const fileField = z.file("must be an upload, in a multipart form").meta({ type: "string", format: "binary" });

/** Loose, so that the route can refuse a field that has no effect by its name. */
export const runFormSchema = z
  .looseObject({
    message: z.string().regex(/\S/, "must not be blank"),
    stream: flagField.default(true),
    background: flagField.default(false),
    session_id: idSchema.optional().describe("Default: a new session"),
    require_session: flagField
      .optional()
      .describe("True answers 404 session_not_found rather than begin a session, as when this one has been deleted."),
    user_id: idSchema.optional().describe("The authenticated user, if there is one, replaces it"),
    files: z
      .preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(fileField))
      .optional()
      .describe("Attachments, as uploads"),
    images: mediaListField.optional().describe("Attachments. In a form, as JSON text"),
    input_files: mediaListField.optional().describe("Attachments. In a form, as JSON text"),
    workspace: workspaceField.optional().describe("What a new session starts from. In a form, as JSON text"),
    workspace_archive: fileField.optional().describe("A tar, tar.gz or zip file for a new session to start from"),
    metadata: objectField.optional().describe("Stored with the run. In a form, as JSON text"),
    output_schema: objectField.optional().describe("A JSON Schema for the answer. In a form, as JSON text"),
    version: integerField(0, 2 ** 31 - 1)
      .optional()
      .describe("Of a stored component. Default: the current one"),
    factory_input: objectField
      .optional()
      .describe(
        "What a factory builds from, as JSON text in a form; the session keeps it for the runs that give none.",
      ),
    ...choicesShape,
    monitor: flagField.optional().describe("Has no effect. AgentOS's clients send it for a team"),
    stream_events: flagField
      .default(true)
      .describe("False leaves tool calls, reasoning and the like out of this response's stream"),
  })
  .meta({ id: "RunRequest" });

const { message, files, images, input_files } = runFormSchema.shape;

export const steerFormSchema = z
  .looseObject({
    message,
    session_id: idSchema.optional().describe("If given, the run must be in this session"),
    files,
    images,
    input_files,
  })
  .meta({ id: "SteerRequest" });

export const continueFormSchema = z
  .looseObject({
    session_id: idSchema,
    tools: jsonField(answeredToolsSchema).optional().describe("In a form, as JSON text"),
    requirements: jsonField(answeredRequirementsSchema).optional().describe("In place of tools"),
    step_requirements: jsonField(answeredStepsSchema).optional().describe("In place of tools, for a workflow"),
    answered_before: integerField(0, 2 ** 31 - 1)
      .optional()
      .describe(
        "The length of the run's approvals when it was shown; if it has had more since, this answer is refused",
      ),
    stream: flagField.default(true),
    background: flagField.default(false),
  })
  .meta({ id: "ContinueRequest" });

export type SentAnswers = Partial<z.output<typeof continueFormSchema>>;

export const retryFormSchema = z
  .looseObject({
    max_tokens: integerField(1, Number.MAX_SAFE_INTEGER)
      .optional()
      .describe("The most tokens that the new run may use, up to the component's own limit, which is the default"),
    session_id: idSchema.optional().describe("If given, the run must be in this session"),
    stream: flagField.default(true),
    background: flagField.default(false),
  })
  .meta({ id: "RetryRequest" });

const keyField = z.string().max(512).optional();

export const runHeadersSchema = z.object({
  "idempotency-key": keyField.describe("A retry with the same key gets the same run"),
});

export const steerHeadersSchema = z.object({
  "idempotency-key": keyField.describe("A retry with the same key stores no second message"),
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
