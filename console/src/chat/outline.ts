import type { Run, ToolCall } from "../../../src/client/index.js";
import {
  answerOf,
  type Block,
  changeGroup,
  childrenOf,
  componentNameOf,
  type StoredRun,
  say,
  textOf,
  toolKey,
} from "./block.js";
import {
  askInStep,
  beginStep,
  failStep,
  finishStep,
  holderOf,
  type Step,
  type StepResult,
  stepKey,
} from "./step-blocks.js";

type KnownStep = Step & { step_index?: number; result?: StepResult };

const flattened = (results: StepResult[]): StepResult[] =>
  results.flatMap((result) => [result, ...flattened((result.steps ?? []) as StepResult[])]);

/** Every step that the run tells of. One that is still going on, or whose process died, is known only by what it holds. */
function stepsOf(run: StoredRun): KnownStep[] {
  const steps = new Map<string, KnownStep>();
  for (const step of run.unfinished_steps ?? []) steps.set(step.step_id, step);
  for (const result of flattened(run.step_results ?? [])) steps.set(result.step_id, { ...result, result });
  const implied = [...[...steps.keys()].map(holderOf), ...childrenOf(run).map((child) => child.workflow_step_id)];
  for (let id of implied) {
    for (; id !== undefined && !steps.has(id); id = holderOf(id))
      steps.set(id, { step_id: id, step_type: "Steps", iteration: Number(/\/(\d+)$/.exec(id)?.[1]) });
  }
  const placeOf = ({ step_index = Number.MAX_SAFE_INTEGER }: KnownStep): number => step_index;
  return [...steps.values()].sort((one, other) => placeOf(one) - placeOf(other));
}

const childOf = ({ run_id, session_id }: Run): Pick<Run, "run_id" | "session_id"> => ({ run_id, session_id });

function addChild(blocks: Block[], child: Run, home: string): void {
  addRun(blocks, child, home);
  if (child.status !== "ERROR") return;
  const spot = { key: `${child.run_id} failure`, parent: home, index: 0 };
  blocks.push({ kind: "failure", ...spot, code: child.error_type, text: textOf(child.content) });
}

function addSteps(blocks: Block[], run: StoredRun, home: string): void {
  const steps = { blocks, runId: run.run_id, home, index: 0 };
  const byHolder = Map.groupBy(stepsOf(run), ({ step_id }) => holderOf(step_id));
  const children = new Map(childrenOf(run).map((child) => [child.workflow_step_id, child]));
  function add(step: KnownStep): void {
    const [key, child] = [stepKey(run.run_id, step.step_id), children.get(step.step_id)];
    beginStep(steps, step);
    for (const inner of byHolder.get(step.step_id) ?? []) add(inner);
    if (child) {
      changeGroup(blocks, key, { label: componentNameOf(child), status: child.status, child: childOf(child) });
      addChild(blocks, child, key);
    }
    if (step.result) finishStep(steps, step.result);
  }
  for (const step of byHolder.get(undefined) ?? []) add(step);
  for (const { step_id: id, confirmation_message: question, error } of run.unfinished_steps ?? []) {
    if (question !== undefined) askInStep(steps, id, question);
    if (error !== undefined) failStep(steps, id);
  }
}

const isTaskOf = ({ tool_args: { member_id, task }, confirmed }: ToolCall, member: Run): boolean =>
  confirmed !== false &&
  member_id === (member.agent_id ?? member.team_id ?? member.workflow_id) &&
  task === member.input.input_content;

/** Each member's run follows the call that gave it its task. */
function addCalls(blocks: Block[], run: StoredRun, home: string): void {
  const members = new Set(childrenOf(run));
  function addMember(member: Run): void {
    const { run_id: key, status } = member;
    const names = { title: componentNameOf(member), label: "member" };
    blocks.push({ kind: "group", key, parent: home, index: 0, ...names, status, child: childOf(member) });
    addChild(blocks, member, key);
    members.delete(member);
  }
  // A paused team lists its members' waiting calls among its own.
  const theirs = new Set(run.requirements?.flatMap(({ id, member_run_id }) => (member_run_id ? [id] : [])));
  for (const tool of run.tools.filter(({ tool_call_id }) => !theirs.has(tool_call_id))) {
    blocks.push({ kind: "tool", key: toolKey(run.run_id, tool), parent: home, index: 0, tool });
    const member = [...members].find((each) => isTaskOf(tool, each));
    if (member) addMember(member);
  }
  for (const member of members) addMember(member);
}

function addRun(blocks: Block[], run: StoredRun, home: string): void {
  (run.workflow_id === undefined ? addCalls : addSteps)(blocks, run, home);
  if (run.status !== "ERROR") say(blocks, { key: `${run.run_id} answer`, parent: home, index: 0 }, answerOf(run));
}

/** For a run whose events are not at hand: its calls, members and steps, at any depth. It lacks the text between calls. */
export function outlineOf(run: StoredRun): Block[] {
  const blocks: Block[] = [];
  addRun(blocks, run, run.run_id);
  return blocks;
}
