import { agentOptionsSchema, type ComponentOptions } from "../../agents/agent-options.js";
import { Component, runnerOf } from "../../agents/component.js";
import { parse } from "../../core/parse.js";
import type { Attempt } from "../../queue/attempt.js";
import type { CancelledByDenial } from "../../queue/denials.js";
import { commit } from "../../turn/commit.js";
import { acceptAnswer, type OutputCheck } from "../../turn/output-check.js";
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

async function walkToEnd(
  walk: Walk,
  steps: Planned[],
  attempt: Attempt,
  output: OutputCheck | undefined,
): Promise<void> {
  const previous = { content: attempt.claim.request.input };
  const answer = await attempt
    .step("steps", () => walk.sequence(steps, { within: undefined, previous, results: new Map() }))
    .catch(async (error: unknown) => {
      await walk.calls.halt(error);
      throw error;
    });
  if (answer === WAITS) {
    const saved: CancelledByDenial = { cancelledByDenialOf: walk.cancelledByDenialOf };
    await commit(attempt, { pendingApprovals: walk.questions, saved });
    return;
  }
  await commit(attempt, { result: output ? await acceptAnswer(answer, output) : { ...answer, metadata: {} } });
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
      info: { framework: "workflow", details: { steps: outline(steps) } },
      serial: false,
      contained: true,
      members: membersOf(steps).map(runnerOf),
      execute: (attempt, output) => {
        const walk = new Walk(runnerOf(this).db, attempt);
        return walkToEnd(walk, steps, attempt, output).finally(() => walk.room.release());
      },
    });
  }
}
