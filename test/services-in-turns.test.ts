import { describe, expect, test } from "vitest";
import { collect, eventually, HARNESSES, sandboxed } from "./support/agents.js";
import { describeEachSandbox, markedProcesses } from "./support/sandboxes.js";
import { savedCalls, sleepMark, steps } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const pidsOf = (mark) => markedProcesses(`sleep\0${mark}`).map(({ pid }) => pid);
const WRITER = { command: "while :; do echo x >> ticks; echo x > temp; rm temp; sleep 0.001; done" };
/** Ends only once the service has written again. */
const SEES_A_TICK =
  "$ n=$(cat ticks | wc -l); until [ $(cat ticks | wc -l) -gt $n ]; do sleep 0.01; done; echo ticking";

describeEachSandbox("a service and the turns around it", (makeSandbox) => {
  describe.each(HARNESSES)("with %s", (kind) => {
    /** The prompt "Work" hangs in its third step, after a savepoint at each request. */
    async function start() {
      const [daemon, command] = [sleepMark(), sleepMark()];
      const model = steps(3, { 3: () => ({ shell: `sleep ${command}` }) });
      const session = await sandboxed(kind, makeSandbox(), {
        script: (request) => (request.prompt.endsWith("Work") ? model.script(request) : undefined),
        services: { daemon: { command: `setsid sleep ${daemon} &` }, writer: WRITER },
        savepointSeconds: 0.001,
      });
      const work = async () => {
        const { runId } = await session.agent.submit("Work", { sessionId: "s1" });
        const ended = collect(session.agent.resume(runId));
        await eventually(() => expect(pidsOf(command)).not.toEqual([]));
        return { runId, ended };
      };
      return { ...session, work, daemons: () => pidsOf(daemon), commands: () => pidsOf(command) };
    }

    test(
      "it outlives turns, savepoints and an interrupt, and the model is not told to end it",
      onceOn("local claude"),
      async () => {
        const { agent, db, model, turn, work, daemons, commands } = await start();
        const first = await turn(SEES_A_TICK);
        expect([first.metadata.warnings, model.requests.length]).toEqual([undefined, 2]);
        const before = daemons();
        expect(before).toHaveLength(1);

        const { runId, ended } = await work();
        await eventually(async () => expect(await savedCalls(db)).toBeGreaterThan(0));
        expect(await agent.interrupt(runId)).toMatchObject({ status: "COMPLETED", stopReason: "interrupted" });
        await ended;
        expect(commands()).toEqual([]);
        expect((await turn(SEES_A_TICK)).tools.at(-1).result).toContain("ticking");
        expect(daemons()).toEqual(before);
      },
    );

    test("a turn that is cancelled while it writes leaves a draft", ALL_ONLY, async () => {
      const { agent, work } = await start();
      const { runId, ended } = await work();
      await agent.cancel(runId);
      await ended;
      const kept = await agent.session("s1").keep(runId);
      expect(kept.changedFiles.map(({ path }) => path)).toEqual(expect.arrayContaining(["steps.txt", "ticks"]));
    });
  });
});
