import { expect, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { collect, eventually, HARNESSES, lapseLeases } from "./support/agents.js";
import { cluster, readUntil, wholeStream } from "./support/replicas.js";
import { describeDocker } from "./support/sandboxes.js";
import { savedCalls } from "./support/steps.js";
import { ALL_ONLY } from "./support/tiers.js";

const CORRECTION = "Use pnpm, not npm";
const LONG_COMMAND = { shell: "sleep 600", timeout: 600_000 };

/** The command does not hold the words that it prints, so only a finished step shows in the history. */
const step = (number, command) => ({ shell: `${command}; echo step $((${number})) done` });

/** Each reply follows from the conversation alone, so a request that is made again gets the same one. */
function script({ raw }) {
  const has = (words) => raw.includes(words);
  if (has("Show your work")) return has("step 4 done") ? { text: "There it is." } : step(4, "cat work.txt");
  if (!has("approved your plan")) return { text: has("Add tests too") ? "Add a store, and test it." : "Add a store." };
  if (!has("step 1 done")) return step(1, "echo begun >> work.txt");
  if (!has("Which database?")) return { ask: [{ text: "Which database?", options: ["Postgres", "SQLite"] }] };
  if (!has("step 2 done")) return step(2, `echo ${/DuckDB/.exec(raw)} >> work.txt`);
  return has(CORRECTION) && !has("step 3 done") ? step(3, "echo pnpm >> work.txt") : LONG_COMMAND;
}

/** Reads on to the start of the next long command, and leaves the stream open. */
async function untilLongCommand(events) {
  const seen = [];
  while (!JSON.stringify(seen.at(-1)?.tool.tool_args ?? "").includes(LONG_COMMAND.shell))
    seen.push(...(await readUntil(events, "ToolCallStarted")));
  return seen;
}

describeDocker("through the typed client", () => {
  test.for(HARNESSES)(
    "%s plans, asks, is corrected, outlives its replica, is stopped and goes on with its work",
    ALL_ONLY,
    async (kind) => {
      const coder = { questions: true, choices: { mode: ["plan"] }, savepointSeconds: 0 };
      const { start, db, model } = await cluster({ docker: true, kind, script, coder, queue: { leaseSeconds: 600 } });
      const replicas = await start(2);
      const [first, second] = replicas.map(({ url }) => new TurnholdClient({ url }));
      const send = (client, paused, reply) => {
        const { tool_call_id } = paused.requirements[0].tool_execution;
        return client.agent("coder").continue(paused, [{ tool_call_id, ...reply }]);
      };
      const answer = (client, paused, reply) =>
        send(client, paused, reply).then(() => client.agent("coder").wait(paused));

      const planned = await first.agent("coder").run({ message: "Store the orders", session_id: "s1", mode: "plan" });
      expect(planned).toMatchObject({
        status: "PAUSED",
        tools: [{ plan: "Add a store.", requires_confirmation: true }],
      });
      const revised = await answer(second, planned, { confirmed: false, confirmation_note: "Add tests too" });
      expect(revised).toMatchObject({ status: "PAUSED", plan: { text: "Add a store, and test it." } });
      const asking = await answer(first, revised, { confirmed: true });
      const [question] = asking.requirements[0].tool_execution.questions;
      expect(question).toMatchObject({
        text: "Which database?",
        options: [{ label: "Postgres" }, { label: "SQLite" }],
      });
      await send(second, asking, { answers: { [question.id]: "DuckDB" } });

      await model.waitForRequest(({ raw }) => raw.includes("step 2 done"));
      const { locked_by } = await first.queue.get(planned.run_id);
      const doomed = replicas.find(({ replicaId }) => replicaId === locked_by);
      const client = doomed === replicas[0] ? second : first;
      const agent = client.agent("coder");
      const live = agent.resume(planned);
      const events = await untilLongCommand(live);
      const receipt = await agent.steer(planned, { message: CORRECTION });
      expect(receipt).toMatchObject({ run_id: planned.run_id, steered: true });
      await eventually(async () => expect(await savedCalls(db)).toBe(3));
      doomed.child.kill("SIGKILL");
      await doomed.exited;
      await lapseLeases(db);

      events.push(...(await untilLongCommand(live)));
      await agent.interrupt(planned);
      events.push(...(await collect(live)));
      expect(wholeStream(events)).toMatchObject({ event: "RunCompleted", stop_reason: "interrupted" });
      const marks = events.flatMap(({ name }) => (/^Run(Resumed|Retried|Steered)$/.test(name) ? name : []));
      expect(marks).toEqual(["RunResumed", "RunSteered"]);

      const next = await agent.run({ message: "Show your work", session_id: "s1" });
      expect(next.tools[0].result.trim().split("\n")).toEqual(["begun", "DuckDB", "pnpm", "step 4 done"]);
      const times = model.requests.map(({ raw }) => raw.split(CORRECTION).length - 1);
      expect(times.join("")).toMatch(/^0+1111$/);
      const stored = await client.sessions.runs("s1");
      expect(stored).toMatchObject([
        { plan: { approved: true }, steers: [{ steer_id: receipt.steer_id, after_calls: 3 }] },
        { content: "There it is." },
      ]);
      expect(model.refusedRequests).toEqual([]);
    },
  );
});
