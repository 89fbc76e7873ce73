import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, eventually, HARNESSES, KEY, sandboxed, usageOf } from "./support/agents.js";
import { describeAllSandboxes, describeEachSandbox, isRemote, markedProcesses } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const LISTING = "$ find . -printf '%p %y %m %l %T@\\n' | sort; find . -type f | sort | xargs cat";
const lastOutput = (run) => run.tools.at(-1).result;

describeAllSandboxes("a turn", (makeSandbox, provider) => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test(
      "goes on warm in the same process, and cold from its checkpoint, with each turn's own tokens",
      onceOn("docker claude", "local codex", "agentcore claude"),
      async () => {
        const { agent, turn, model, computers } = await sandboxed(kind, makeSandbox());
        const metered = async (message) => {
          const before = model.requests.length;
          const run = await turn(message);
          expect(run.usage).toEqual(usageOf(model.requests.slice(before)));
          expect(run.usage.outputTokens).toBeGreaterThan(0);
          return run;
        };
        const harnessPid = `$ pgrep -o -x ${kind}; cat a.txt`;
        const prompts = [`$ echo one > a.txt\n${harnessPid}`, harnessPid, "$ cat a.txt"];

        const first = await metered(prompts[0]);
        const second = await metered(prompts[1]);
        expect(lastOutput(first)).toMatch(/^\d+\none/);
        expect(lastOutput(second)).toBe(lastOutput(first));
        expect(await agent.coordinator.retireComputer("s1")).toBe(true);
        expect(await computers()).toEqual([]);
        const third = await metered(prompts[2]);

        expect([first, second, third].map(({ metadata }) => metadata.sandbox)).toMatchObject([
          { provider, resumed: false, generation: 1 },
          { provider, resumed: true, generation: 1 },
          { provider, resumed: false, generation: 2 },
        ]);
        expect(lastOutput(third).trim()).toBe("one");
        expect(third.metadata.conversation).toEqual(first.metadata.conversation);
        expect(model.requests.at(-1).prompts).toEqual(prompts);
        expect(model.requests.at(-1).raw).toContain("You work in an isolated computer");
      },
    );

    test(
      "that is cancelled leaves no file, process or word behind, even as the session's first",
      onceOn("docker codex"),
      async () => {
        const script = ({ prompt, toolResults }) =>
          prompt.startsWith("wreck") && toolResults.length > 0 ? { hang: true, text: "hm" } : undefined;
        const { agent, turn, model, computers, recoveryPoint } = await sandboxed(kind, makeSandbox(), { script });
        const mark = randomUUID();
        const wreck = `wreck\n$ echo new > added; echo edited > kept; rm -rf doomed; echo *; mkfifo /tmp/up; setsid sh -c 'printf "" > /tmp/up; sleep 600; : ${mark}' >/dev/null 2>&1 & cat /tmp/up`;
        const cancelled = async () => {
          const before = model.requests.length;
          const events = await collect(agent.stream(wreck, { sessionId: "s1" }), async ({ type, runId, content }) => {
            if (type !== "RunContent" || !content.startsWith("h")) return;
            if (!isRemote(provider)) await eventually(() => expect(markedProcesses(mark)).not.toEqual([]));
            await agent.cancel(runId);
          });
          expect(events.find(({ type }) => type === "ToolCallCompleted").tool.result.trim()).toBe("added kept");
          const run = await agent.getRun(events[0].runId);
          expect(run).toMatchObject({
            status: "CANCELLED",
            input: wreck,
            usage: usageOf(model.requests.slice(before)),
          });
          await model.requests.at(-1).closed;
          expect(await computers()).toEqual([]);
          expect(markedProcesses(mark)).toEqual([]);
        };

        await cancelled();
        expect(await recoveryPoint()).toBeNull();
        const good = await turn(`$ ls -A | wc -l; echo old > kept; echo old > doomed\n${LISTING}`);
        expect(good.tools[0].result.trim()).toBe("0");
        await cancelled();
        expect(await recoveryPoint()).toBe(good.metadata.sandbox.checkpointId);
        expect(lastOutput(await turn(LISTING))).toBe(lastOutput(good));
        expect(model.requests.at(-1).prompts).toEqual([good.input, LISTING]);
      },
    );

    test(
      "ends its background commands before the checkpoint, so that warm equals cold",
      onceOn("docker claude", "local codex"),
      async () => {
        const { agent, turn } = await sandboxed(kind, makeSandbox());
        const mark = randomUUID();
        const writer = `setsid sh -c 'echo > up; while :; do date +%N > busy; done; : ${mark}' >/dev/null 2>&1`;
        const socket = `node -e "require('net').createServer().listen('sock', () => process.exit())"`;
        const first = await turn(`$ mkfifo up; ${socket}; ${writer} & cat up`);
        expect(markedProcesses(mark)).toEqual([]);
        expect(first.metadata.sandbox.skippedFiles.toSorted()).toEqual(["/workspace/sock", "/workspace/up"]);
        const look = "$ stat -c %y busy; cat busy";
        const warm = await turn(look);
        await agent.coordinator.retireComputer("s1");
        expect(lastOutput(await turn(look))).toBe(lastOutput(warm));
      },
    );
  });
});

describeEachSandbox("a turn", (makeSandbox) => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test(
      "streams text and tool calls, validates its output, and has neither key nor network",
      onceOn("local claude", "docker codex"),
      async () => {
        const script = ({ prompt, toolResults }) =>
          prompt.startsWith("json") && toolResults.length === 0 ? { output: { n: 7 } } : undefined;
        const { agent, turn, model, db } = await sandboxed(kind, makeSandbox(), { script });
        // The pattern is written so that it does not find itself in the transcript.
        const pattern = `${KEY.slice(0, -1)}[${KEY.at(-1)}]`;
        const search = `$ env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'; grep -rl '${pattern}' /workspace /runtime /tmp; tail -n +3 /proc/net/dev | cut -d: -f1 | xargs echo links:`;
        const all = await collect(agent.stream(search, { sessionId: "s1" }));
        const events = all.filter(({ type }) => type !== "UsageUpdated" && type !== "ToolCallOutput");
        const types = events.map(({ type }) => type);
        expect([...new Set(types)]).toEqual([
          "RunStarted",
          "ToolCallStarted",
          "ToolCallCompleted",
          "RunContent",
          "RunCompleted",
        ]);
        expect(
          events
            .filter(({ type }) => type === "RunContent")
            .map(({ content }) => content)
            .join(""),
        ).toBe(events.at(-1).content);
        expect(events[2].tool.result).toContain("HOME=/home/agent");
        expect(events[2].tool.result).not.toMatch(/^\/(workspace|runtime|tmp)|links:.*eth/m);

        expect((await turn("json", { outputSchema: z.object({ n: z.number() }) })).output).toEqual({ n: 7 });
        const refused = await agent.run("json", {
          sessionId: "s1",
          outputSchema: z.object({ n: z.number().refine((n) => n > 7) }),
        });
        expect(refused.error.code).toBe("output_invalid");

        expect(model.requests.every(({ headers }) => JSON.stringify(headers).includes(KEY))).toBe(true);
        expect(model.requests.some(({ raw }) => raw.includes(KEY))).toBe(false);
        for (const { tablename } of await db.sql(
          "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
        )) {
          expect(await db.sql(`SELECT FROM ${tablename} t WHERE t::text LIKE '%${KEY}%'`)).toEqual([]);
        }
      },
    );

    test("survives `pkill node`, a workspace made unenterable, and half an emoji", ALL_ONLY, async () => {
      const { agent, turn } = await sandboxed(kind, makeSandbox());
      expect((await turn("$ echo kept > a; pkill node; pkill -9 node; chmod 644 .")).attempts).toBe(1);
      await agent.coordinator.retireComputer("s1");
      expect(lastOutput(await turn(`${"😀".slice(0, 1)}\n$ cat a`)).trim()).toBe("kept");
    });

    test("commits when a tool prints 20 MB, or bytes that are not text", onceOn("local codex"), async () => {
      const { agent, turn } = await sandboxed(kind, makeSandbox(), { storeEvents: true, maxToolOutputBytes: 1000 });
      const run = await turn("$ yes | head -c 20000000\n$ head -c 300 /dev/urandom; head -c 5 /dev/zero");
      expect(run.tools.map(({ result }) => Buffer.byteLength(result) <= 1000)).toEqual([true, true]);
      expect(run.tools[0].result).toContain("[output cut:");
      expect((await agent.getRun(run.runId)).events).toEqual(run.events);
      await agent.coordinator.retireComputer("s1");
      await turn("still there");
    });
  });
});
