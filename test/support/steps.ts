// A model that works through numbered steps, each of which appends its number to a file.
import { randomInt } from "node:crypto";
import { expect } from "vitest";

export const upTo = (count) => Array.from({ length: count }, (_, at) => at + 1);

/** The command does not hold the words that it prints, so only a finished step shows in the history. */
export const stepCommand = (step, before = "") => `${before}echo ${step} >> steps.txt; echo step $((${step})) done`;

/**
 * Each request gets the step after the last that its history shows as done. `at[step]` is called for the first request
 * for that step, or for each in turn if it is a list, and may give another reply. `paid` lists the steps replied with.
 */
export function steps(count, at = {}, pace?) {
  const paid = [];
  const asked = [];
  const script = async (request) => {
    const step = 1 + Math.max(0, ...[...request.raw.matchAll(/step (\d+) done/g)].map(([, done]) => Number(done)));
    const mishap = [at[step]].flat()[asked.filter((earlier) => earlier.step === step).length];
    asked.push({ step, request });
    const other = await mishap?.(request);
    if (other && !("shell" in other || "tool" in other)) return other;
    if (step > count) return { text: "All done.", pace };
    paid.push(step);
    return { parts: [{ text: `Step ${step}.`, phase: "commentary" }, other ?? { shell: stepCommand(step) }], pace };
  };
  const requestsFor = (step) => asked.filter((each) => each.step === step).map(({ request }) => request);
  return { script, paid, requestsFor };
}

export async function stepsIn(agent, at?, sessionId = "s1") {
  return (await agent.session(sessionId).read("steps.txt", { at }).text()).trim().split("\n").map(Number);
}

/** What a reader is left with who applies each event as the manual says. */
export function readerOf(events) {
  let text = "";
  const calls = new Map();
  expect(events.map(({ index }) => index)).toEqual([...events.keys()]);
  for (const event of events) {
    if (event.type === "RunContent") text += event.content;
    if (event.type === "RunContentRetracted") text = text.slice(0, -event.length);
    if (event.type === "ToolCallStarted" || event.type === "ToolCallCompleted") calls.set(event.tool.id, event.tool);
    if (event.type === "RunResumed") for (const id of event.voidToolCalls) calls.delete(id);
    if (event.type === "RunRetried") [text] = ["", calls.clear()];
  }
  return { text, calls: [...calls.values()] };
}

/** A request's prompt, part by part, without the marks that say where to cache. */
export function promptOf({ body }) {
  const blocks = ({ role, content }) =>
    (typeof content === "string" ? [{ type: "text", text: content }] : content).map((block) => ({ role, ...block }));
  const parts = [body.system ?? body.instructions, body.tools, ...(body.input ?? body.messages.flatMap(blocks))];
  return JSON.parse(JSON.stringify(parts, (key, value) => (key === "cache_control" ? undefined : value)));
}

/** How many calls the open run's savepoint holds. */
export const savedCalls = async (db) =>
  (await db.sql("SELECT saved FROM runs WHERE finished_at IS NULL"))[0]?.saved?.midTurn?.progress.tools.length;

/** Seconds to sleep for, which also tell that process from all others. */
export const sleepMark = () => `600.${randomInt(1e9)}`;
