import type { Component } from "../../agents/component.js";
import type { Attachment } from "../../agents/inputs/attachments.js";
import type { WorkspaceOption } from "../../agents/inputs/workspace-option.js";
import type { RunContext } from "../../core/run.js";
import type { StepResult } from "../../core/step.js";
import type { OutputSchema } from "../../turn/output-check.js";

/**
 * What a step's functions are given.
 *
 * @example
 * const input = ({ step }: StepContext) => `Review this:\n${step("write").content}`;
 */
export interface StepContext extends Omit<RunContext, "agentId"> {
  workflowId: string;
  /** The run's message. */
  input: string;
  /** What the step before came to. For the first step, `content` is the run's message. */
  previous: Pick<StepResult, "content" | "output">;
  /** The latest result of each step that has finished, by name. A parallel branch does not see the other branches'. */
  steps: Readonly<Record<string, StepResult | undefined>>;
  /** The same for one step, which must have finished. `Output` is taken on trust. */
  step<Output = unknown>(name: string): StepResult<Output>;
  /** The round of the innermost loop, from 1. */
  iteration: number | undefined;
  /** The run's `images` and `files`, which can be a step's `files` as they are. */
  attachments(): Promise<{ name: string; mediaType: string; content: Uint8Array }[]>;
}

/** A value, or a function that makes it. The function should change nothing: a lost attempt may call it again. */
export type FromContext<Value> = Value | ((context: StepContext) => Value | Promise<Value>);

interface Named {
  /** Unique within the workflow. Finished steps are stored by name, so keep it stable. */
  name: string;
  description?: string;
}

/** Runs an agent, a team or another workflow. */
export interface ComponentStep extends Named {
  run: Component;
  /** Its message. Default: the previous step's `content`. */
  input?: FromContext<string>;
  /** Default: the run's attachments while `previous` is still the run's message, and otherwise none. */
  files?: FromContext<readonly Attachment[]>;
  /** What its session starts from, for an agent with a sandbox. */
  workspace?: FromContext<WorkspaceOption | undefined>;
  outputSchema?: OutputSchema;
  /** A component's steps share one session, with its files and conversation. A name here gives the step another. */
  session?: string;
}

/** Calls a function in your process. Text that it returns is the step's `content`, and other JSON its `output`. */
export interface FunctionStep extends Named {
  run(context: StepContext): unknown;
  /** It does no harm to call it twice, so a run whose process died within it is taken up again. */
  repeatable?: boolean;
}

/** Pauses the run until someone answers this question. */
export interface ApprovalStep extends Named {
  approval: FromContext<string>;
  /** Default `"cancel"`, which cancels the run. With `"continue"`, later steps can read the step's `approved`. */
  onDenied?: "cancel" | "continue";
}

export interface SequenceStep extends Named {
  steps: readonly Step[];
}

/** Runs its steps side by side. Its `content` is theirs, each under its name as a heading. */
export interface ParallelStep extends Named {
  parallel: readonly Step[];
}

export interface ConditionStep extends Named {
  if(context: StepContext): boolean | Promise<boolean>;
  steps: readonly Step[];
  else?: readonly Step[];
}

export interface LoopStep extends Named {
  loop: readonly Step[];
  /** Asked after each round. The loop's `met` says whether it came true. */
  until?(context: StepContext): boolean | Promise<boolean>;
  maxIterations: number;
}

/**
 * One of a workflow's steps. Its fields say which kind it is.
 *
 * @example
 * const steps: Step[] = [{ name: "write", run: coder }, { name: "approve", approval: "Ship it?" }];
 */
export type Step = ComponentStep | FunctionStep | ApprovalStep | SequenceStep | ParallelStep | ConditionStep | LoopStep;
