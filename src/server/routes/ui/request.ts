import { z } from "zod";
import type { Attachment } from "../../../agents/inputs/attachments.js";
import { TurnholdError } from "../../../core/errors.js";
import { idSchema } from "../../../core/ids.js";
import { parse } from "../../../core/parse.js";
import type { Approval } from "../../../core/run.js";
import { choicesShape } from "../../../wire/choices.js";
import { storedObjectSchema } from "../../../wire/fields.js";
import { workspaceWithoutArchiveSchema } from "../../../wire/media.js";
import { answersAsGiven, sentAnswersField } from "../../../wire/questions.js";

export const chatMessageSchema = z
  .looseObject({ id: idSchema, role: z.string(), parts: z.array(z.looseObject({ type: z.string() })) })
  .meta({ id: "UIMessage", description: "As the Vercel AI SDK defines it" });

export const chatRequestSchema = z
  .object({
    id: idSchema.describe("The chat's id, which is its session's"),
    messages: z.array(chatMessageSchema).min(1).describe("Only the last is read: the session has the conversation"),
    trigger: z.enum(["submit-message", "regenerate-message"]).default("submit-message"),
    messageId: z.string().optional(),
    request_id: idSchema.optional().describe("Makes the retry of an edit or a regeneration safe too"),
    require_session: z.boolean().optional().describe("Refuse with 404 rather than begin the chat's session"),
    user_id: idSchema.optional().describe("The authenticated user, if there is one, replaces it"),
    metadata: storedObjectSchema.optional().describe("Stored with the run"),
    workspace: workspaceWithoutArchiveSchema.optional().describe("What a new chat starts from"),
    factory_input: storedObjectSchema.optional().describe("For a factory"),
    version: z.int().min(1).optional().describe("Of a stored agent"),
    ...choicesShape,
  })
  .meta({ id: "ChatRequest" });

export type ChatRequest = z.output<typeof chatRequestSchema>;
export type SentMessage = z.output<typeof chatMessageSchema>;

const textSchema = z.object({ text: z.string() });
const fileSchema = z.object({ url: z.string(), filename: z.string().optional(), mediaType: z.string().optional() });
const noteSchema = z.string().max(10_000).optional();
const answeredSchema = z.object({
  toolCallId: z.string(),
  output: z.object({ answers: sentAnswersField, note: noteSchema }),
});
const declinedSchema = z.object({ toolCallId: z.string(), errorText: noteSchema });
const answerSchema = z.object({
  toolCallId: z.string(),
  approval: z.object({ approved: z.boolean(), reason: noteSchema }),
});

function partsOf<Schema extends z.ZodType>(
  { parts }: SentMessage,
  [key, value]: [string, string],
  schema: Schema,
): z.output<Schema>[] {
  return parts
    .filter((part) => part[key] === value)
    .map((part) => parse(schema, part, "invalid_request", `A part with the ${key} "${value}"`));
}

function attachmentOf({ url, filename, mediaType }: z.output<typeof fileSchema>): Attachment {
  const head = /^data:[^,]{0,255};base64,/i.exec(url)?.[0];
  const content = url.slice(head?.length);
  if (!head || /[^A-Za-z0-9+/=]|=[^=]/.test(content)) {
    const message = "A file part's url must be a base64 data URL, since no other is ever fetched. Send the bytes.";
    throw new TurnholdError("invalid_request", message);
  }
  return { name: filename, mediaType, content: Buffer.from(content, "base64") };
}

/** What a user's message asks for. */
export function turnIn(message: SentMessage): { text: string; files: Attachment[] } {
  const files = partsOf(message, ["type", "file"], fileSchema).map(attachmentOf);
  const text = partsOf(message, ["type", "text"], textSchema)
    .map((part) => part.text)
    .join("\n\n");
  if (/\S/.test(text)) return { text, files };
  if (files.length > 0) return { text: "See the attached files.", files };
  throw new TurnholdError("invalid_request", "The last message has neither text nor a file.");
}

/** The message has the questions as the page's own call until the run has taken their answers. */
function questionRepliesIn(message: SentMessage): Approval[] {
  const asked = { ...message, parts: message.parts.filter(({ providerExecuted }) => providerExecuted === false) };
  return [
    ...partsOf(asked, ["state", "output-available"], answeredSchema).map(({ toolCallId, output }) => ({
      callId: toolCallId,
      approved: true,
      note: output.note,
      answers: answersAsGiven(output.answers),
    })),
    ...partsOf(asked, ["state", "output-error"], declinedSchema).map(({ toolCallId, errorText }) => ({
      callId: toolCallId,
      approved: false,
      note: errorText || undefined,
    })),
  ];
}

export function approvalsIn(message: SentMessage): Approval[] {
  const approvals = partsOf(message, ["state", "approval-responded"], answerSchema).map(({ toolCallId, approval }) => ({
    callId: toolCallId,
    approved: approval.approved,
    note: approval.reason,
  }));
  return [...approvals, ...questionRepliesIn(message)];
}
