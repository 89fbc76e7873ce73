import type { Failure } from "./errors.js";
import type { Usage } from "./turn.js";

/**
 * Names one execution of a workflow's step.
 *
 * @example
 * for await (const event of ship.stream("Write a parser")) if (event.type === "StepStarted") console.log(event.step.id);
 */
export interface StepInfo {
  /** Its path, which is unique within the run: `"fix/2/test"` is the step `test` in the second round of the loop `fix`. */
  id: string;
  name: string;
  /** `iteration` is one round of a loop. Later releases may add kinds. */
  kind:
    | "function"
    | "agent"
    | "team"
    | "workflow"
    | "approval"
    | "sequence"
    | "parallel"
    | "condition"
    | "loop"
    | "iteration";
  /** Its place among the steps beside it, from 0. */
  index: number;
  /** The `id` of the step that holds it. */
  parentId?: string;
  /** The round of the innermost loop that it is in, from 1. */
  iteration?: number;
}

/**
 * What a finished step came to. It is stored as JSON.
 *
 * @example
 * const approved = run.steps?.find(({ id }) => id === "approve")?.approved;
 */
export interface StepResult<Output = unknown> extends StepInfo {
  /** Its text, which the next step is given unless it asks for something else. */
  content: string;
  /** What a function returned, if that was not text, or the answer to an `outputSchema`. */
  output?: Output;
  /** The run and the session that it happened in: those of its agent, team or workflow, or else the workflow's own. */
  runId: string;
  sessionId: string;
  /** The name of its agent, team or workflow, and the tokens that this used. */
  componentName?: string;
  usage?: Usage;
  /** What an approval asked, and the answer. */
  question?: string;
  approved?: boolean;
  note?: string;
  /** Whether a condition held, or a loop's `until` came true. A loop with `false` ran out of rounds. */
  met?: boolean;
}

/**
 * A step that had begun, and had not finished, when its run paused, failed or was cancelled.
 *
 * @example
 * const failed = run.unfinishedSteps?.find(({ error }) => error);
 */
export interface UnfinishedStep extends StepInfo {
  /** What an approval asked. */
  question?: string;
  /** Only on the step that failed, and not on those around or beside it. */
  error?: Failure;
}
