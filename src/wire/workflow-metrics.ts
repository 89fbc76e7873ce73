import { z } from "zod";
import type { StepResult } from "../core/step.js";
import type { Usage } from "../core/turn.js";
import { addUsage } from "../core/usage.js";
import { metricsSchema, wireMetrics } from "./run-parts.js";
import { stepTypeOf } from "./steps.js";

/** AgentOS's Python client cannot read a workflow's metrics without `steps`, nor a step's without its three names. */
export const workflowMetricsSchema = metricsSchema
  .extend({
    steps: z
      .record(
        z.string(),
        z.object({
          step_name: z.string().describe("The same as its key"),
          executor_type: z.string().describe("function, agent, team, workflow or approval"),
          executor_name: z.string().describe("The name of its agent, team or workflow, or else its own"),
          metrics: metricsSchema.optional().describe("What its agent, team or workflow used, in all rounds of a loop"),
        }),
      )
      .describe("By name, each step that has finished and holds no others"),
  })
  .meta({ id: "WorkflowMetrics" });

export function wireWorkflowMetrics(total: Usage, results: StepResult[] = []): z.infer<typeof workflowMetricsSchema> {
  const byName = new Map<string, StepResult>();
  for (const step of results.filter(({ kind }) => stepTypeOf(kind) === "Step")) {
    const before = byName.get(step.name)?.usage;
    byName.set(step.name, { ...step, usage: before && step.usage ? addUsage(before, step.usage) : step.usage });
  }
  const steps = [...byName.values()].map(({ name, kind, componentName = name, usage }) => [
    name,
    { step_name: name, executor_type: kind, executor_name: componentName, metrics: usage && wireMetrics(usage) },
  ]);
  return { ...wireMetrics(total), steps: Object.fromEntries(steps) };
}
