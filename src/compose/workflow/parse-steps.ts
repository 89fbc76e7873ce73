import { z } from "zod";
import { runOptionsSchema } from "../../agents/agent-options.js";
import { type Component, isComponent } from "../../agents/component.js";
import { workspaceOptionSchema } from "../../agents/inputs/workspace-option.js";
import { TurnholdError } from "../../core/errors.js";
import { idSchema } from "../../core/ids.js";
import { functionSchema, parse } from "../../core/parse.js";
import { stepTypeOf } from "../../wire/steps.js";
import type { ApprovalStep, ComponentStep, ConditionStep, FunctionStep, LoopStep, SequenceStep } from "./steps.js";

/** A step that has been checked, and says what kind it is. */
export type ParsedStep =
  | (ComponentStep & { kind: Component["type"] })
  | (FunctionStep & { kind: "function" })
  | (ApprovalStep & { kind: "approval" })
  | (Omit<SequenceStep, "steps"> & { kind: "sequence" | "parallel"; steps: ParsedStep[] })
  | (Omit<ConditionStep, "steps" | "else"> & { kind: "condition"; steps: ParsedStep[]; else: ParsedStep[] })
  | (Omit<LoopStep, "loop"> & { kind: "loop"; steps: ParsedStep[] });

/** Checks a value, and leaves it as it was given. */
function valueOrFunction<Type>(schema: z.ZodType, what: string): z.ZodType<Type> {
  return z.custom<Type>(
    (value) => typeof value === "function" || schema.safeParse(value).success,
    `must be ${what}, or a function`,
  );
}

const named = {
  name: idSchema.refine((name) => !name.includes("/"), 'must not contain "/"'),
  description: z.string().optional(),
};
const list = z.array(z.unknown()).min(1, "must list at least one step");
const text = <Type>(): z.ZodType<Type> => valueOrFunction<Type>(z.string().regex(/\S/), "text");

const SCHEMAS = {
  component: z.strictObject({
    ...named,
    run: z.custom<Component>(
      isComponent,
      "must be a function, or an agent, a team or a workflow of this copy of turnhold",
    ),
    input: text<ComponentStep["input"]>().optional(),
    files: valueOrFunction<ComponentStep["files"]>(z.array(z.unknown()), "an array").optional(),
    workspace: valueOrFunction<ComponentStep["workspace"]>(workspaceOptionSchema, "a run's workspace").optional(),
    outputSchema: runOptionsSchema.shape.outputSchema,
    session: z.string().optional(),
  }),
  function: z.strictObject({
    ...named,
    run: functionSchema<FunctionStep["run"]>(),
    repeatable: z.boolean().optional(),
  }),
  approval: z.strictObject({
    ...named,
    approval: text<ApprovalStep["approval"]>(),
    onDenied: z.enum(["cancel", "continue"]).optional(),
  }),
  sequence: z.strictObject({ ...named, steps: list }),
  parallel: z.strictObject({ ...named, parallel: list }),
  condition: z.strictObject({
    ...named,
    if: functionSchema<ConditionStep["if"]>(),
    steps: list,
    else: list.optional(),
  }),
  loop: z.strictObject({
    ...named,
    loop: list,
    until: functionSchema<LoopStep["until"]>().optional(),
    maxIterations: z.int("must be a whole number, so that the loop is sure to end").min(1).max(10_000),
  }),
};

function parseStep(given: unknown, path: string, names: Set<string>): ParsedStep {
  const subject = `Workflow: ${path}`;
  const within = (steps: unknown[], field: string): ParsedStep[] => parseEach(steps, `${path}.${field}`, names);
  const read = <Schema extends z.ZodType<{ name: string }>>(schema: Schema): z.output<Schema> => {
    const step = parse(schema, given, "invalid_settings", subject);
    if (names.has(step.name))
      throw new TurnholdError(
        "invalid_settings",
        `${subject}: two steps have the name "${step.name}". Give each its own.`,
      );
    names.add(step.name);
    return step;
  };
  const fields: Record<string, unknown> = isComponent(given) ? {} : Object(given);
  if (typeof fields.run === "function") return { kind: "function", ...read(SCHEMAS.function) };
  if ("run" in fields) {
    const step = read(SCHEMAS.component);
    return { kind: step.run.type, ...step };
  }
  if ("approval" in fields) return { kind: "approval", ...read(SCHEMAS.approval) };
  if ("parallel" in fields) {
    const { parallel, ...step } = read(SCHEMAS.parallel);
    return { kind: "parallel", ...step, steps: within(parallel, "parallel") };
  }
  if ("loop" in fields) {
    const { loop, ...step } = read(SCHEMAS.loop);
    return { kind: "loop", ...step, steps: within(loop, "loop") };
  }
  if ("if" in fields) {
    const step = read(SCHEMAS.condition);
    return { kind: "condition", ...step, steps: within(step.steps, "steps"), else: within(step.else ?? [], "else") };
  }
  if ("steps" in fields) {
    const step = read(SCHEMAS.sequence);
    return { kind: "sequence", ...step, steps: within(step.steps, "steps") };
  }
  const remedy =
    'It needs a name and one of run, approval, steps, parallel, if or loop: { name: "write", run: coder }.';
  throw new TurnholdError("invalid_settings", `${subject} is not a step. ${remedy}`);
}

function parseEach(steps: unknown[], path: string, names: Set<string>): ParsedStep[] {
  return steps.map((step, at) => parseStep(step, `${path}.${at}`, names));
}

export function parseSteps(steps: unknown): ParsedStep[] {
  return parseEach(parse(list, steps, "invalid_settings", "Workflow: steps"), "steps", new Set());
}

export function membersOf(steps: ParsedStep[]): Component[] {
  const members = steps.flatMap((step) => {
    if ("steps" in step) return membersOf([...step.steps, ...("else" in step ? step.else : [])]);
    return step.kind === "function" || step.kind === "approval" ? [] : [step.run];
  });
  return [...new Set(members)];
}

/** The steps as discovery shows them. */
export function outline(steps: ParsedStep[]): object[] {
  return steps.map((step) => ({
    name: step.name,
    description: step.description,
    type: stepTypeOf(step.kind),
    ...("steps" in step ? { steps: outline(step.steps) } : { executor_type: step.kind }),
    ...("else" in step && step.else.length > 0 && { else_steps: outline(step.else) }),
    ...("run" in step && step.kind !== "function" && { [`${step.kind}_id`]: step.run.id }),
  }));
}
