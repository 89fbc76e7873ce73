import { expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/tools/index.js";
import {
  completed,
  gate,
  HARNESSES,
  harnessAgent,
  newDb,
  sandboxed,
  scratchDir,
  scratchHome,
  startModel,
  untilAborted,
} from "./support/agents.js";
import { hostCall, mcpCall, mcpServers, replies } from "./support/harness-rig.js";
import { describeDocker, dockerSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

function tracker() {
  const calls = [];
  const findTicket = tool({
    name: "find_ticket",
    description: "Reads a ticket.",
    inputSchema: z.object({ id: z.int(), lang: z.string().default("fr") }),
    execute(args, { signal: _, ...context }) {
      calls.push({ args, ...context });
      if (args.id === 404) throw new Error("No such ticket.");
      return { title: "Déjà vu" };
    },
  });
  return { calls, findTicket };
}

describeDocker("in Docker", () => {
  test.each(HARNESSES)("%s calls host tools here and an MCP server in its computer, cold and warm", async (kind) => {
    const { calls, findTicket } = tracker();
    const find = (id) => hostCall(kind, "find_ticket", { id });
    const shout = mcpCall(kind, "loud", "shout", { text: "hey" });
    const { model, turn } = await sandboxed(kind, dockerSandbox(), {
      script: replies({ cold: [find(7), find(404), find(1.5), shout], warm: [find(8), shout] }),
      tools: [{ tools: [findTicket], instructions: "Tickets are in French." }],
      mcpServers: { loud: { ...mcpServers.loud, command: "node" } },
    });
    const cold = await turn("cold", { userId: "u1", metadata: { plan: "pro" } });
    const outcomes = [/"title":"Déjà vu"/, /No such ticket/, /id/, /HEY!/].map((text) => expect.stringMatching(text));
    expect(model.requests.at(-1).toolResults).toEqual(outcomes);
    expect(cold.tools.map(({ name, isError }) => [name, isError])).toEqual([
      ["find_ticket", false],
      ["find_ticket", true],
      ["find_ticket", true],
      ["mcp__loud__shout", false],
    ]);
    expect(model.requests[0].raw).toContain("Tickets are in French.");

    const warm = await turn("warm", { userId: "u1" });
    expect(warm).toMatchObject({
      metadata: { sandbox: { resumed: true } },
      tools: [{ isError: false }, { result: "HEY!" }],
    });
    const whose = { agentId: "coder", sessionId: "s1", userId: "u1" };
    expect(calls).toEqual([
      { ...whose, runId: cold.runId, callId: cold.tools[0].id, args: { id: 7, lang: "fr" }, metadata: { plan: "pro" } },
      expect.objectContaining({ callId: cold.tools[1].id }),
      { ...whose, runId: warm.runId, callId: warm.tools[0].id, args: { id: 8, lang: "fr" }, metadata: {} },
    ]);
  });

  test.each(HARNESSES)(
    "a cancel aborts %s's host tool, and a huge result is cut in its event",
    ALL_ONLY,
    async (kind) => {
      const started = gate();
      const define = (name, execute) => tool({ name, description: name, inputSchema: z.object({}), execute });
      const { agent, run, turn } = await sandboxed(kind, dockerSandbox(), {
        script: replies({ wait: [hostCall(kind, "wait_long", {})], dump: [hostCall(kind, "dump", {})] }),
        tools: [
          define("dump", () => "a line of the export\n".repeat(500_000)),
          define("wait_long", (_args, context) => {
            started.open(context);
            return untilAborted(context.signal);
          }),
        ],
      });
      const [dumped] = (await turn("dump")).tools;
      expect(dumped.isError).toBe(false);
      expect(dumped.result.length).toBeLessThanOrEqual(256 * 1024);

      const running = run("wait");
      const { runId, signal } = await started.opened;
      await agent.cancel(runId);
      expect([(await running).status, signal.aborted]).toEqual(["CANCELLED", true]);
    },
  );

  test.each([
    [false, 1],
    [true, 2],
  ])(
    "a turn that is lost after a host tool with readOnly: %s completes, and has called it %i times",
    ALL_ONLY,
    async (readOnly, callCount) => {
      const { calls, findTicket } = tracker();
      const sandbox = dockerSandbox();
      const faults = [{ hang: true }];
      const script = ({ toolResults }) =>
        toolResults.length === 0 ? hostCall("claude", "find_ticket", { id: 1 }) : faults.shift();
      const { model, run, computers } = await sandboxed("claude", sandbox, {
        script,
        tools: [{ ...findTicket, readOnly }],
      });
      const running = run("go");
      await model.waitForRequest(({ toolResults }) => toolResults.length > 0);
      await sandbox.destroy((await computers())[0].id);
      expect(await running).toMatchObject({ status: "COMPLETED", attempts: 2 });
      expect(calls).toHaveLength(callCount);
    },
  );
});

test.each(HARNESSES)("on the host, %s calls a host tool in its default permission mode", async (kind) => {
  const { calls, findTicket } = tracker();
  const model = await startModel(replies({ go: [hostCall(kind, "find_ticket", { id: 7 })] }));
  const place = { cwd: scratchDir(), env: scratchHome() };
  const run = completed(await harnessAgent(kind, { db: newDb(), model, ...place, tools: [findTicket] }).run("go"));
  expect(run.tools).toMatchObject([{ id: calls[0].callId, name: "find_ticket", isError: false }]);
});
