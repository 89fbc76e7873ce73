import { Service } from "../../src/compose/service.js";
import { Workflow } from "../../src/compose/workflow/workflow.js";
import { pauseLive } from "../../src/queue/live-pause.js";
import { functionAgent, gate, newDb, untilAborted } from "./agents.js";

const USAGE = { inputTokens: 3, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 };

/**
 * An agent that answers "<id>(<message>)" and uses three input tokens. A message with "hold" in it waits for `release`,
 * one with "ask" waits alive for an approval, as Codex does, and one with "fail" fails.
 */
export function member(id, options = {}) {
  const [held, released, stopped] = [gate(), gate(), gate()];
  const turns = [];
  const agent = functionAgent({ id, ...options }, async (turn) => {
    const { prompt, emit, signal, attempt } = turn;
    turns.push(turn);
    signal.addEventListener("abort", stopped.open);
    await emit({ type: "usage", usage: USAGE });
    await emit({ type: "text", text: id });
    if (prompt.includes("fail")) throw new Error("It broke");
    if (prompt.includes("hold")) {
      held.open();
      await Promise.race([released.opened, untilAborted(signal)]);
    }
    if (!prompt.includes("ask")) return { content: `${id}(${prompt})` };
    const [{ approved }] = await pauseLive(attempt, [{ id: "call", name: "deploy", args: { by: id } }]);
    return { content: `${id}:${approved}` };
  });
  return Object.assign(agent, { turns, held: held.opened, release: released.open, stopped: stopped.opened });
}

export const flow = (steps, options = {}) => new Workflow({ id: "flow", steps, ...options });

/** A started replica that serves this workflow and nothing else. */
export async function serving(workflow, { schema = undefined, ...queue } = {}) {
  const db = newDb({ schema, queue });
  const service = new Service({ db, workflows: [workflow] });
  await service.start();
  const opened = await service.queue();
  return { db, service, queue: opened, rested: ({ runId }) => opened.watch.wait(runId, new AbortController().signal) };
}

export const answerAll = ({ pendingApprovals }, approved = true) =>
  pendingApprovals.map(({ id }) => ({ callId: id, approved }));

/** Each event as a word, with its step or its child's name. */
export const outlineOf = (events) =>
  events.map((it) =>
    it.type === "ChildEvent" ? `${it.name}.${it.event.type}` : it.step ? `${it.type} ${it.step.id}` : it.type,
  );
