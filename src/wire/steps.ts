import { z } from "zod";
import type { PendingApproval } from "../core/run.js";
import type { StepInfo, StepResult, UnfinishedStep } from "../core/step.js";
import { objectSchema } from "./fields.js";
import { contentSchema, metricsSchema, requirementsSchema, wireMetrics, wireRequirements } from "./run-parts.js";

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
    executor_name: z.string().optional().describe("The name of its agent, team or workflow"),
    metrics: metricsSchema.optional().describe("What its agent, team or workflow used"),
    step_run_id: z.string().optional(),
    step_session_id: z.string().optional().describe("Where an agent's files and diff are"),
    confirmation_message: z.string().optional().describe("What an approval step asked"),
    confirmed: z.boolean().optional(),
    confirmation_note: z.string().optional(),
    condition_result: z
      .boolean()
      .optional()
      .describe("Whether a condition held or a loop's until came true: a loop with false ran out of rounds"),
    steps: z.array(objectSchema).optional().describe("The results of the steps within it"),
  })
  .meta({ id: "StepResult" });

type WireStepResult = z.infer<typeof stepResultSchema>;

export const unfinishedStepSchema = stepResultSchema
  .pick({ step_type: true, executor_type: true, confirmation_message: true })
  .extend({ ...stepShape, error: z.string().optional().describe("Why it failed, on the one step that did") })
  .meta({ id: "UnfinishedStep" });

type WireUnfinishedStep = z.infer<typeof unfinishedStepSchema>;

function wireBegunStep(step: Omit<UnfinishedStep, "error">): Omit<WireUnfinishedStep, "error"> {
  const type = stepTypeOf(step.kind);
  const executor = type === "Step" ? step.kind : undefined;
  return { ...wireStep(step), step_type: type, executor_type: executor, confirmation_message: step.question };
}

export function wireUnfinishedStep(step: UnfinishedStep): WireUnfinishedStep {
  return { ...wireBegunStep(step), error: step.error?.message };
}

export function wireStepResult(step: StepResult): WireStepResult {
  return {
    ...wireBegunStep(step),
    content: step.output === undefined ? step.content : step.output,
    success: true,
    executor_name: step.componentName,
    metrics: step.usage && wireMetrics(step.usage),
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

const stepRequirementsSchema = z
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
function wireStepRequirements(calls: PendingApproval[], at: Date): z.infer<typeof stepRequirementsSchema> {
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

export const pauseShape = {
  step_requirements: stepRequirementsSchema,
  paused_step_name: z.string().optional().describe("The name of the first step that waits"),
  paused_step_index: z.int().optional().describe("That step's place among the steps beside it"),
  pause_kind: z.enum(["step", "executor"]).optional().describe("Whether that step asks, or a call of its agent does"),
};

/** What a paused workflow waits for. */
export function wirePause(calls: PendingApproval[], at: Date): z.infer<z.ZodObject<typeof pauseShape>> {
  const requirements = wireStepRequirements(calls, at);
  const [first] = requirements;
  return {
    step_requirements: requirements,
    paused_step_name: first?.step_name,
    paused_step_index: first?.step_index,
    pause_kind: first && (first.requires_executor_input ? "executor" : "step"),
  };
}
