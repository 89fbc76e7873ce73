import type { RunEvent } from "../../../src/client/index.js";
import { type Block, type Growth, put, type Spot, toolKey } from "./block.js";

/** What an agent shows beside its answer and its calls: reasoning, subagents, live output, steers and compaction. */

/** Where an event's block goes. Nothing that began before `since` is added to. */
export type Here = Spot & { runId: string; since: number };

const grown = (text: string, index: number, before: Growth | undefined): Growth => ({
  index,
  length: text.length,
  before,
});

function write(blocks: Block[], kind: "reasoning" | "aside", piece: string, { since, ...here }: Here): void {
  const open = blocks.findLast(({ parent }) => parent === here.parent);
  const last = open?.kind === kind && open.index > since ? open : undefined;
  const text = (last?.text ?? "") + piece;
  const block = { ...(last ?? here), kind, text, growth: grown(text, here.index, last?.growth) };
  if (last) put(blocks, block);
  else blocks.push(block);
}

function addOutput(blocks: Block[], key: string, piece: string, index: number): void {
  const call = blocks.findLast((block) => block.key === key);
  if (call?.kind !== "tool" || call.tool.result !== null) return;
  const text = (call.text ?? "") + piece;
  put(blocks, { ...call, text, growth: grown(text, index, call.growth) });
}

function compact(blocks: Block[], isDone: boolean, { since: _, ...here }: Here): void {
  const begun = blocks.findLast((block) => block.kind === "compaction" && block.parent === here.parent);
  const isOpen = begun?.kind === "compaction" && begun.doneAt === undefined;
  put(blocks, { ...(isOpen ? begun : here), kind: "compaction", doneAt: isDone ? here.index : undefined });
}

/** False if the event is none of these. */
export function addDetail(blocks: Block[], event: RunEvent, here: Here): boolean {
  if ("reasoning_content" in event) write(blocks, "reasoning", event.reasoning_content, here);
  else if (event.event.includes("Compression")) compact(blocks, event.event.endsWith("Completed"), here);
  else if (event.event !== "CustomEvent") return false;
  else if (event.name === "SubagentContent") write(blocks, "aside", event.text, here);
  else if (event.name === "ToolCallOutput") addOutput(blocks, toolKey(here.runId, event), event.output, here.index);
  else if (event.name === "RunSteered") {
    const key = `${here.runId} steer ${event.steer.steer_id}`;
    const earlier = blocks.findLastIndex((block) => block.key === key);
    if (earlier >= 0) blocks.splice(earlier, 1);
    blocks.push({ kind: "steer", key, parent: here.parent, index: here.index, runId: here.runId, steer: event.steer });
  } else return false;
  return true;
}

function before(block: Block, index: number): Block[] {
  if (block.kind !== "tool" && block.index >= index) return [];
  if (block.kind === "compaction") return [(block.doneAt ?? -1) < index ? block : { ...block, doneAt: undefined }];
  if (!("growth" in block) || !block.growth || block.growth.index < index) return [block];
  let growth: Growth | undefined = block.growth;
  while (growth && growth.index >= index) growth = growth.before;
  return [{ ...block, growth, text: block.text?.slice(0, growth?.length ?? 0) ?? "" }];
}

/** The blocks without the detail that one run has given from this event on. Its calls stay. */
export const withoutDetail = (blocks: Block[], runId: string, index: number): Block[] =>
  blocks.flatMap((block) => (block.runId === runId ? before(block, index) : [block]));
