import type { Run, ToolCall } from "../../../src/client/index.js";
import {
  type Asked,
  answerOf,
  type Block,
  changeGroup,
  childrenOf,
  componentNameOf,
  holderOfCall,
  type Spot,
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

/** A run keeps a call's questions only as the arguments that its harness gave them. */
function questionsOf({ tool_args: { questions }, answers, confirmed }: ToolCall): Asked[] | undefined {
  if (!Array.isArray(questions) || (!answers && confirmed !== false)) return undefined;
  const ids = Object.keys(answers ?? {});
  const asked = questions.map((each, at) => ({
    id: ids.includes(each?.id) ? each.id : (ids[at] ?? `${at}`),
    text: each?.question,
  }));
  return asked.length > 0 && asked.every(({ text }) => typeof text === "string") ? asked : undefined;
}

function addCall(blocks: Block[], run: StoredRun, tool: ToolCall, home: string): void {
  const { tool_call_id: callId, parent_call_id: caller } = tool;
  const spot = { key: toolKey(run.run_id, tool), parent: holderOfCall(blocks, run.run_id, caller) ?? home, index: 0 };
  const questions = questionsOf(tool);
  const answer = run.approvals?.findLast(({ tool_call_id }) => tool_call_id === callId);
  blocks.push(questions ? { kind: "asked", ...spot, callId, questions, answer } : { kind: "tool", ...spot, tool });
}

/** Only its latest plan is kept, but every answer is. A plan is no call. */
function addPlan(blocks: Block[], { run_id, plan, approvals = [], tools }: StoredRun, home: string): void {
  if (!plan) return;
  const isCall = (id: string): boolean => tools.some((tool) => tool.tool_call_id === id && tool.plan === undefined);
  const answers = approvals.filter(({ tool_call_id }) => !isCall(tool_call_id));
  const answer = plan.approved === undefined ? undefined : answers.pop();
  const spot = (name: string | number): Spot => ({ key: `${run_id} plan ${name}`, parent: home, index: 0 });
  for (const [at, { confirmation_note: note }] of answers.entries())
    if (note) blocks.push({ kind: "revision", ...spot(at), note });
  blocks.push({ kind: "plan", ...spot("text"), callId: answer?.tool_call_id ?? "", text: plan.text, answer });
}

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
  const calls = run.tools.filter(({ tool_call_id, plan }) => !theirs.has(tool_call_id) && plan === undefined);
  const steers = Map.groupBy(run.steers ?? [], ({ after_calls: at }) => at && Math.min(at, calls.length));
  function addSteers(afterCalls: number): void {
    for (const steer of steers.get(afterCalls) ?? [])
      blocks.push({ kind: "steer", key: steer.steer_id, parent: home, index: 0, steer });
  }
  addPlan(blocks, run, home);
  for (const [at, tool] of calls.entries()) {
    addSteers(at);
    addCall(blocks, run, tool, home);
    const member = [...members].find((each) => isTaskOf(tool, each));
    if (member) addMember(member);
  }
  for (const member of members) addMember(member);
  addSteers(calls.length);
}

function addRun(blocks: Block[], run: StoredRun, home: string): void {
  (run.workflow_id === undefined ? addCalls : addSteps)(blocks, run, home);
  // Until a plan is approved, it is all the answer that there is.
  if (run.status !== "ERROR" && (run.plan?.approved ?? !run.plan))
    say(blocks, { key: `${run.run_id} answer`, parent: home, index: 0 }, answerOf(run));
}

/** For a run whose events are not at hand: its calls, members and steps, at any depth. It lacks the text between calls. */
export function outlineOf(run: StoredRun): Block[] {
  const blocks: Block[] = [];
  addRun(blocks, run, run.run_id);
  return blocks;
}
