import type { Run } from "../../../src/client/index.js";
import { type Block, changeGroup, put, say, type Verdict } from "./block.js";

/** What becomes of a turn's blocks as a workflow's steps begin and end. Events and stored runs both go through it. */

export type StepResult = NonNullable<Run["step_results"]>[number];
export type Step = Pick<StepResult, "step_id" | "step_type"> & Partial<Pick<StepResult, "iteration">>;

/** `home` is the key that the run's outermost steps go under. */
export interface StepsOf {
  blocks: Block[];
  runId: string;
  home: string;
  index: number;
}

const LABELS: Record<string, string> = { Parallel: "in parallel", Condition: "condition", Loop: "loop" };

export const stepKey = (runId: string | undefined, stepId: string): string => `${runId} step ${stepId}`;

/** A step's id is its path, in which a loop's round is its number. */
export const holderOf = (stepId: string): string | undefined => /^(.*)\//s.exec(stepId)?.[1];

export function beginStep({ blocks, runId, home, index }: StepsOf, { step_id: id, step_type, iteration }: Step): void {
  const [key, holder] = [stepKey(runId, id), holderOf(id)];
  const name = id.slice(id.lastIndexOf("/") + 1);
  const title = step_type === "Steps" && name === String(iteration) ? `Round ${name}` : name;
  const parent = holder === undefined ? home : stepKey(runId, holder);
  put(blocks, { kind: "group", key, parent, index, title, label: LABELS[step_type] ?? "", status: "RUNNING" });
}

export function askInStep({ blocks, runId, index }: StepsOf, stepId: string, text: string): void {
  const parent = stepKey(runId, stepId);
  put(blocks, { kind: "question", key: `${parent} question`, parent, index, text });
}

/** The steps that hold it fail with it. Those beside it are only stopped. */
export function failStep({ blocks, runId }: StepsOf, stepId: string): void {
  for (let id: string | undefined = stepId; id !== undefined; id = holderOf(id))
    changeGroup(blocks, stepKey(runId, id), { status: "ERROR" });
}

function verdictOn(
  { confirmed, condition_result: isMet, step_type }: StepResult,
  isEmpty: boolean,
): Verdict | undefined {
  if (confirmed === false) return "denied";
  if (step_type === "Loop") return isMet === false ? "exhausted" : undefined;
  return step_type === "Condition" && isEmpty ? "skipped" : undefined;
}

export function finishStep(steps: StepsOf, result: StepResult): void {
  const { blocks, runId, index } = steps;
  const { step_id: id, confirmed, confirmation_message: question, confirmation_note: note } = result;
  const key = stepKey(runId, id);
  const isEmpty = !blocks.some(({ parent }) => parent === key);
  const met = result.step_type === "Condition" && { label: `condition ${result.condition_result ? "met" : "not met"}` };
  changeGroup(blocks, key, { status: "COMPLETED", verdict: verdictOn(result, isEmpty), ...met });
  const inside = { key: `${key} result`, parent: key, index };
  if (question !== undefined) askInStep(steps, id, question);
  if (confirmed !== undefined) put(blocks, { kind: "answer", ...inside, confirmed, note });
  else if (result.executor_type === "function") say(blocks, inside, result.content);
}
