import type { Approval, RunEvent } from "../../../src/client/index.js";
import { type Block, put, retract, type Spot, toolKey } from "./block.js";

/** What becomes of a turn's blocks as it pauses with a plan or with questions, and is answered. */

type Pause = Extract<RunEvent, { requirements: unknown }>;

/** The plan has just been streamed as the agent's answer, and takes that text's place. */
function addPlan(blocks: Block[], here: Spot, callId: string, text: string): void {
  const said = blocks
    .map((block) => (block.kind === "text" && block.parent === here.parent ? block.text : ""))
    .join("");
  const at = said.trimEnd().length - text.trim().length;
  if (said.trimEnd().endsWith(text.trim()))
    retract(blocks, here.parent, said.length - said.slice(0, at).trimEnd().length);
  blocks.push({ kind: "plan", ...here, callId, text });
}

export function addPause(blocks: Block[], { run_id: runId, requirements }: Pause, here: Spot): void {
  // A member's are among its own events.
  for (const { tool_execution: tool } of requirements.filter(({ member_run_id }) => !member_run_id)) {
    const { tool_call_id: callId, plan, questions } = tool;
    const key = toolKey(runId, tool);
    const spot = blocks.findLast((block) => block.key === key) ?? here;
    if (questions) put(blocks, { kind: "asked", key, parent: spot.parent, index: spot.index, callId, questions });
    else if (plan !== undefined) addPlan(blocks, here, callId, plan);
  }
}

export function addAnswers(blocks: Block[], runId: string, home: string, approvals: Approval[]): void {
  for (const answer of approvals) {
    const block = blocks.findLast((each) =>
      each.kind === "plan"
        ? each.parent === home && each.callId === answer.tool_call_id
        : each.key === toolKey(runId, answer),
    );
    if (block?.kind === "plan" || block?.kind === "asked") put(blocks, { ...block, answer });
  }
}
