import { agentOptionsSchema, type ComponentOptions } from "../../agents/agent-options.js";
import { Component } from "../../agents/component.js";
import { parse } from "../../core/parse.js";
import type { Attempt } from "../../queue/attempt.js";
import type { CancelledByDenial } from "../../queue/denials.js";
import type { Expectation } from "../../turn/expectation.js";
import { membersOf, outline, type Planned, plan } from "./plan.js";
import type { Step } from "./steps.js";
import { WAITS, Walk } from "./walk.js";

export type { Step, StepContext } from "./steps.js";

/**
 * @example
 * const options: WorkflowOptions = { id: "ship", db, steps: [{ name: "write", run: coder }] };
 */
export interface WorkflowOptions<Output = unknown> extends Omit<ComponentOptions<Output>, "maxToolOutputBytes"> {
  /** Run in order. The last one's `content` and `output` are the run's. */
  steps: readonly Step[];
}

const optionsSchema = agentOptionsSchema
  .pick({
    id: true,
    name: true,
    description: true,
    db: true,
    outputSchema: true,
    storeEvents: true,
    eventsToSkip: true,
    maxMessageBytes: true,
    attachments: true,
  })
  .strict();

async function execute(steps: Planned[], attempt: Attempt, expectation: Expectation): Promise<void> {
  const walk = new Walk(attempt);
  await walkToEnd(walk, steps, attempt, expectation).finally(() => walk.room.release());
}

async function walkToEnd(walk: Walk, steps: Planned[], attempt: Attempt, expectation: Expectation): Promise<void> {
  const previous = { content: attempt.claim.request.input };
  const answer = await attempt
    .step("steps", () => walk.sequence(steps, { within: undefined, previous, results: new Map() }))
    .catch(async (error: unknown) => {
      await walk.calls.halt(error);
      throw error;
    });
  if (answer === WAITS) {
    const saved: CancelledByDenial = { cancelledByDenialOf: walk.cancelledByDenialOf };
    return attempt.pause(walk.questions, saved, async () => {});
  }
  const completion = expectation.outputSchema ? await expectation.accept(answer) : { ...answer, metadata: {} };
  await attempt.completePlainly(completion);
}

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
    const steps = plan(given);
    super("workflow", settings, {
      framework: "workflow",
      sandboxed: false,
      serial: false,
      contained: true,
      members: membersOf(steps),
      details: { steps: outline(steps) },
      execute: (attempt, expectation) => execute(steps, attempt, expectation),
    });
  }
}
