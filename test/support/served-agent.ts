import { expect } from "vitest";
import { Service } from "../../src/compose/service.js";
import { eventually, functionAgent, gate, newDb, untilAborted } from "./agents.js";

export const echo = async ({ prompt }) => ({ content: prompt });
export const forever = new AbortController().signal;
/** So long that a test which passes has not leant on the poll. */
export const NO_POLL = { pollSeconds: 3600 };

/** An agent that does `work`, with a pool and a worker of its own. */
export async function replica(work, { schema, queue, serve = true, ...options } = {}) {
  const db = newDb({ schema, queue: { ...NO_POLL, ...queue } });
  const agent = functionAgent({ db, ...options }, work);
  const service = new Service({ agents: [agent] });
  if (serve) await service.start();
  const opened = await service.queue();
  return {
    db,
    agent,
    service,
    queue: opened,
    schema: db.schema,
    ended: ({ runId }) => opened.watch.wait(runId, forever),
  };
}

/** Turns that each wait to be let go. */
export function held() {
  const turns = [];
  const work = ({ prompt, signal }) => {
    const release = gate();
    turns.push({ prompt, release: () => release.open({ content: prompt }) });
    return Promise.race([release.opened, untilAborted(signal)]);
  };
  const started = (...prompts) => eventually(() => expect(turns.map(({ prompt }) => prompt).sort()).toEqual(prompts));
  return { work, started, release: (name) => turns.find(({ prompt }) => prompt === name).release() };
}
