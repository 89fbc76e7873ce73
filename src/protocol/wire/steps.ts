import { z } from "zod";
import type { PendingApproval } from "../run.js";
import type { StepInfo, StepResult } from "../step.js";
import { objectSchema } from "./fields.js";
import { contentSchema, requirementsSchema, wireRequirements } from "./run-parts.js";

/** A workflow's steps, as its runs and its events show them. */

const GROUPS = {
  sequence: "Steps",
  parallel: "Parallel",
  condition: "Condition",
  loop: "Loop",
  iteration: "Steps",
} as const satisfies Partial<Record<StepInfo["kind"], string>>;

type StepType = "Step" | (typeof GROUPS)[keyof typeof GROUPS];

/** AgentOS's name for a kind of step. */
export const stepTypeOf = (kind: StepInfo["kind"]): StepType =>
  kind in GROUPS ? GROUPS[kind as keyof typeof GROUPS] : "Step";

export const stepShape = {
  step_id: z.string().describe("The step's path, which is unique within the run"),
  step_name: z.string(),
  step_index: z.int(),
  parent_step_id: z.string().optional(),
  iteration: z.int().optional().describe("The round of the innermost loop, from 1"),
};

export function wireStep({ id, name, index, parentId, iteration }: StepInfo): z.infer<z.ZodObject<typeof stepShape>> {
  return { step_id: id, step_name: name, step_index: index, parent_step_id: parentId, iteration };
}

export const stepResultSchema = z
  .object({
    ...stepShape,
    step_type: z.string(),
    executor_type: z.string().optional().describe("function, agent, team, workflow or approval"),
    content: contentSchema,
    success: z.boolean(),
    step_run_id: z.string().optional(),
    step_session_id: z.string().optional().describe("Where an agent's files and diff are"),
    confirmed: z.boolean().optional(),
    confirmation_note: z.string().optional(),
    condition_result: z.boolean().optional(),
    steps: z.array(objectSchema).optional().describe("The results of the steps within it"),
  })
  .meta({ id: "StepResult" });

type WireStepResult = z.infer<typeof stepResultSchema>;

export function wireStepResult(step: StepResult): WireStepResult {
  const type = stepTypeOf(step.kind);
  return {
    ...wireStep(step),
    step_type: type,
    executor_type: type === "Step" ? step.kind : undefined,
    content: step.output === undefined ? step.content : step.output,
    success: true,
    step_run_id: step.runId,
    step_session_id: step.sessionId,
    confirmed: step.approved,
    confirmation_note: step.note,
    condition_result: step.met,
  };
}

/** Nests each result in its group's. Those of a group that has not finished stay at the top. */
export function wireStepResults(steps: StepResult[]): WireStepResult[] {
  const byId = new Map<string | undefined, WireStepResult>(steps.map((step) => [step.id, wireStepResult(step)]));
  return [...byId.values()].filter((step) => {
    const group = byId.get(step.parent_step_id);
    if (group) group.steps = [...(group.steps ?? []), step];
    return !group;
  });
}

export const stepRequirementsSchema = z
  .array(
    z
      .object({
        ...stepShape,
        step_type: z.literal("Step"),
        requires_confirmation: z.boolean().describe("An approval step: send it back with confirmed set"),
        confirmation_message: z.string().optional(),
        confirmed: z.boolean().nullable(),
        requires_executor_input: z
          .boolean()
          .describe("A call of the step's agent: set confirmed on its tool_execution"),
        executor_requirements: requirementsSchema.optional(),
        executor_id: z.string().optional(),
        executor_type: z.string().optional(),
        executor_run_id: z.string().optional(),
        executor_session_id: z.string().optional(),
      })
      .meta({ id: "StepRequirement" }),
  )
  .describe("The steps that wait for an answer");

/** One for each approval step, and one for each run of an agent with calls that wait. */
export function wireStepRequirements(calls: PendingApproval[], at: Date): z.infer<typeof stepRequirementsSchema> {
  const requirements = new Map<string, z.infer<typeof stepRequirementsSchema>[number]>();
  for (const call of calls) {
    const { id, step, askedBy, args } = call;
    if (!step) continue;
    const shared = { ...wireStep(step), step_type: "Step", confirmed: null } as const;
    if (step.kind === "approval" || !askedBy) {
      const asked = { requires_confirmation: true, confirmation_message: String(args.message) };
      // The answer is matched by step_id, which a nested workflow's step may share with another.
      requirements.set(id, { ...shared, step_id: id, ...asked, requires_executor_input: false });
      continue;
    }
    const earlier = requirements.get(askedBy.runId)?.executor_requirements ?? [];
    requirements.set(askedBy.runId, {
      ...shared,
      requires_confirmation: false,
      requires_executor_input: true,
      executor_requirements: [...earlier, ...wireRequirements([call], at)],
      executor_id: askedBy.componentId,
      executor_type: askedBy.componentType,
      executor_run_id: askedBy.runId,
      executor_session_id: askedBy.sessionId,
    });
  }
  return [...requirements.values()];
}
