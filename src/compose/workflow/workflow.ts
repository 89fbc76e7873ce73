import { agentOptionsSchema, type ComponentOptions, componentOptionsSchema } from "../../agents/agent-options.js";
import { Component, runnerOf } from "../../agents/component.js";
import { parse } from "../../core/parse.js";
import { membersOf, outline, parseSteps } from "./parse-steps.js";
import type { Step } from "./steps.js";
import { WorkflowTurn } from "./workflow-turn.js";

/**
 * @example
 * const options: WorkflowOptions = { id: "ship", db, steps: [{ name: "write", run: coder }] };
 */
export interface WorkflowOptions<Output = unknown> extends Omit<ComponentOptions<Output>, "maxToolOutputBytes"> {
  /** Run in order. The last one's `content` and `output` are the run's. */
  steps: readonly Step[];
}

const optionsSchema = componentOptionsSchema.omit({ maxToolOutputBytes: true }).strict();

/**
 * Steps in an order that you fix. Each one that finishes is stored, so a run that pauses, or loses its process, goes on
 * from there on any replica.
 *
 * @example
 * const ship = new Workflow({
 *   id: "ship",
 *   db,
 *   steps: [
 *     { name: "write", run: coder },
 *     { name: "approve", approval: ({ previous }) => `Send this to review? ${previous.content}` },
 *     { name: "review", run: reviewer, input: ({ step }) => coder.session(step("write").sessionId).diff().text() },
 *   ],
 * });
 */
export class Workflow<Output = unknown> extends Component<Output, "workflow"> {
  constructor(options: WorkflowOptions<Output>) {
    const { steps: given, ...rest }: Partial<WorkflowOptions<Output>> = options ?? {};
    const settings = {
      ...agentOptionsSchema.parse({ strictPersistence: true }),
      ...parse(optionsSchema, rest, "invalid_settings", "Workflow"),
    };
    const steps = parseSteps(given);
    super("workflow", settings, {
      info: { framework: "workflow", details: { steps: outline(steps) } },
      serial: false,
      contained: true,
      members: membersOf(steps).map(runnerOf),
      execute: (attempt, output) => new WorkflowTurn(runnerOf(this).db, attempt).run(steps, output),
    });
  }
}
