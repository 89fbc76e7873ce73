import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { fields, outputSchemaField, referring, registered } from "./components-config.js";

/** The config of a stored workflow. */

const MAX_BRANCHES = 16;
const MAX_ITERATIONS = 100;

const name = idSchema.max(100).regex(/^[^/{}]+$/, "must not contain /, { or }");
const template = z.string().regex(/\S/, "must not be blank");
/** Each is read by itself, so that an error names the step's own field and not every kind that it is not. */
const steps = z
  .array(z.record(z.string(), z.unknown(), "must be a step"))
  .min(1)
  .max(100);

const running = { name, version: referring.version, input: template.optional(), session: idSchema.optional() };

/** By the field that tells the kind. The first that a step has decides. */
export const STEP_SCHEMAS = {
  agent_id: fields({ agent_id: idSchema, ...running, output_schema: outputSchemaField }),
  team_id: fields({ team_id: idSchema, ...running, output_schema: outputSchemaField }),
  workflow_id: fields({ workflow_id: idSchema, ...running }),
  function: fields({ function: registered, name }),
  approval: fields({ approval: template, name, on_denied: z.enum(["cancel", "continue"]).optional() }),
  parallel: fields({ parallel: steps.max(MAX_BRANCHES), name }),
  loop: fields({
    loop: steps,
    name,
    max_iterations: z.int(`must be a whole number from 1 to ${MAX_ITERATIONS}`).min(1).max(MAX_ITERATIONS),
    until: registered.optional(),
  }),
  if: fields({ if: registered, name, steps, else: steps.optional() }),
  steps: fields({ steps, name }),
};

export type StepConfig = z.output<(typeof STEP_SCHEMAS)[keyof typeof STEP_SCHEMAS]>;

export const workflowConfigSchema = fields({ steps });

export type WorkflowConfig = z.output<typeof workflowConfigSchema>;
