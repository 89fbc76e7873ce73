import { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import type { Approval, PendingApproval } from "../core/run.js";
import { answersIn, type FilledIn, filledInShape } from "./questions.js";

/** What a client sends back to a paused run. */

const noteField = z.string().max(10_000).nullish();

const answeredToolSchema = z
  .looseObject({
    tool_call_id: z.string(),
    confirmed: z.boolean().nullish(),
    confirmation_note: noteField,
    ...filledInShape,
  })
  .meta({ id: "AnsweredTool" });

export const answeredToolsSchema = z.array(answeredToolSchema, "must be a JSON array of tools");

export const answeredRequirementsSchema = z.array(
  z.looseObject({
    tool_execution: answeredToolSchema,
    confirmation: z.boolean().nullish().describe("In place of tool_execution.confirmed"),
    confirmation_note: noteField,
    ...filledInShape,
  }),
);

export const answeredStepsSchema = z.array(
  z.looseObject({
    step_id: z.string(),
    confirmed: z.boolean().nullish(),
    confirmation_note: noteField,
    rejection_feedback: noteField.describe("In place of confirmation_note"),
    edited_output: z
      .null("an approval cannot change a step's output. Send confirmed with a confirmation_note")
      .optional()
      .describe("Refused, since it would have no effect"),
    executor_requirements: answeredRequirementsSchema.nullish(),
  }),
);

export interface AnsweredLists {
  tools?: z.output<typeof answeredToolsSchema> | undefined;
  requirements?: z.output<typeof answeredRequirementsSchema> | undefined;
  step_requirements?: z.output<typeof answeredStepsSchema> | undefined;
}

/** What was sent about one call, wherever the client put it. */
interface SentReply {
  callId: string;
  confirmed: boolean | null | undefined;
  note: string | null | undefined;
  forms: FilledIn[];
}

function repliesIn({ tools = [], requirements = [], step_requirements: steps = [] }: AnsweredLists): SentReply[] {
  return [
    ...tools.map((tool) => ({
      callId: tool.tool_call_id,
      confirmed: tool.confirmed,
      note: tool.confirmation_note,
      forms: [tool],
    })),
    ...steps.map((step) => ({
      callId: step.step_id,
      confirmed: step.confirmed,
      note: step.confirmation_note ?? step.rejection_feedback,
      forms: [],
    })),
    ...[...requirements, ...steps.flatMap((step) => step.executor_requirements ?? [])].map((requirement) => ({
      callId: requirement.tool_execution.tool_call_id,
      confirmed: requirement.tool_execution.confirmed ?? requirement.confirmation,
      note: requirement.tool_execution.confirmation_note ?? requirement.confirmation_note,
      forms: [requirement.tool_execution, requirement],
    })),
  ];
}

function approvalOf({ id: callId, questions }: PendingApproval, { confirmed, forms, ...sent }: SentReply): Approval[] {
  const note = sent.note ?? undefined;
  if (!questions || confirmed === false)
    return typeof confirmed === "boolean" ? [{ callId, approved: confirmed, note }] : [];
  const answers = answersIn(questions, forms);
  if (Object.keys(answers).length > 0) return [{ callId, approved: true, note, answers }];
  if (!confirmed) return [];
  throw new TurnholdError(
    "invalid_request",
    `The call ${callId} asks questions, and confirmed does not answer them. Send answers, or fill in ` +
      "user_input_schema or user_feedback_schema. To decline, set confirmed to false.",
  );
}

/** Clients send back all that a run showed them. What does not wait, or has no answer, is passed over. */
export function approvalsIn(lists: AnsweredLists, waiting: PendingApproval[] = []): Approval[] {
  return repliesIn(lists).flatMap((reply) => {
    const call = waiting.find(({ id }) => id === reply.callId);
    return call ? approvalOf(call, reply) : [];
  });
}
