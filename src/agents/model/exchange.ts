import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";

/**
 * The stored form of what a run said and was told. It owes nothing to the AI SDK's types, which change with each major
 * version. Every later release has to read it: add only optional fields, or else a new `format` beside this one.
 */

const FORMAT = 1;

/** What a provider wants back unchanged, such as a thought signature, by the provider's name. */
const metadata = z.record(z.string(), z.record(z.string(), z.unknown())).optional();

const callSchema = z.object({
  type: z.literal("call"),
  id: z.string(),
  name: z.string(),
  args: z.record(z.string(), z.unknown()),
  /** The model's arguments were not a JSON object, and `args` is empty. */
  malformed: z.literal(true).optional(),
  metadata,
});

const replySchema = z.object({
  provider: z.string(),
  parts: z.array(z.union([z.object({ type: z.enum(["text", "reasoning"]), text: z.string(), metadata }), callSchema])),
});

/** Their bytes stay with the run. */
const attachments = z.array(z.object({ name: z.string(), mediaType: z.string(), sizeBytes: z.int() }));

const steerSchema = z.object({ steerId: z.string(), message: z.string(), attachments, firstPosition: z.int() });

const outcomeSchema = z.object({
  result: z.string(),
  isError: z.boolean(),
  /** What the model is told of the call's approval, after its result. */
  note: z.string().optional(),
});

const stepSchema = replySchema
  .extend({
    outcomes: z.array(outcomeSchema),
    /** The user's messages that the model was given before this reply. */
    steers: z.array(steerSchema).optional(),
  })
  .refine((step) => callsIn(step).length === step.outcomes.length);

const exchangeSchema = z.object({
  prompt: z.string(),
  attachments,
  steps: z.array(stepSchema),
});

export type ModelToolCall = z.infer<typeof callSchema>;
export type ModelReply = z.infer<typeof replySchema>;
/** One reply of the model, with an outcome for each of its calls, in their order. */
export type ModelStep = z.infer<typeof stepSchema>;
export type Exchange = z.infer<typeof exchangeSchema>;
export type ModelSteer = z.infer<typeof steerSchema>;
export type CallOutcome = z.infer<typeof outcomeSchema>;

/** An attachment, and where among its run's the bytes are. */
export type PlacedFile = Exchange["attachments"][number] & { position: number };

export const placed = (files: Exchange["attachments"], firstPosition = 0): PlacedFile[] =>
  files.map((file, at) => ({ ...file, position: firstPosition + at }));

export const steersIn = (steps: readonly ModelStep[]): ModelSteer[] => steps.flatMap(({ steers = [] }) => steers);

/** The files of each of a run's messages, the latest message first. */
export function filesByMessage({ attachments: own, steps }: Exchange): PlacedFile[][] {
  return [placed(own), ...steersIn(steps).map((steer) => placed(steer.attachments, steer.firstPosition))].reverse();
}

export const filesIn = (exchange: Exchange): PlacedFile[] => filesByMessage(exchange).flat();

export function callsIn({ parts }: ModelReply): ModelToolCall[] {
  return parts.filter((part) => part.type === "call");
}

export function textIn({ parts }: ModelReply): string {
  return parts.map((part) => (part.type === "text" ? part.text : "")).join("");
}

export function encodeExchange(exchange: Exchange): string {
  return JSON.stringify({ format: FORMAT, ...exchange });
}

export function decodeExchange(body: unknown, runId: string): Exchange {
  const { format } = Object(body);
  if (format > FORMAT) {
    const message = `The history of run ${runId} was written by a newer turnhold (format ${format}). Upgrade this one.`;
    throw new TurnholdError("schema_incompatible", message);
  }
  const exchange = exchangeSchema.safeParse(body).data;
  if (format === FORMAT && exchange) return exchange;
  throw new TurnholdError(
    "native_state_missing",
    `The history of run ${runId} is damaged. Restore the database from a backup, or use another session id.`,
  );
}
