import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { eventually, HARNESSES, KEY, modelUrl, sandboxed, scratchDir, startModel, usageOf } from "./support/agents.js";
import { describeDocker, dockerSandbox, markedProcesses, testEngine } from "./support/sandboxes.js";
import { sleepMark, steps, stepsIn } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const keyOf = ({ headers }) => headers["x-api-key"] ?? headers.authorization;

function operatorHas(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

describeDocker("behind the relay", () => {
  describe.each(HARNESSES)("with %s", onceOn("codex"), (kind) => {
    test("each turn takes its tenant's key and URL, warm too, and never the operator's", async () => {
      operatorHas({ ANTHROPIC_API_KEY: "operator-key", OPENAI_API_KEY: "operator-key" });
      const models = { ann: await startModel(), bob: await startModel() };
      const keys = { ann: "ann-key-1\n", bob: "bob-key" };
      const { turn, run, db } = await sandboxed(kind, dockerSandbox(), {
        apiKey: async ({ userId }) => (userId === "mal" ? Promise.reject(new Error("vault is sealed")) : keys[userId]),
        baseUrl: ({ metadata }) => modelUrl(kind, models[metadata.region]),
      });
      const as = (userId, region = userId) => ({ userId, sessionId: userId, metadata: { region } });
      await Promise.all([turn("one", as("ann")), turn("one", as("bob"))]);
      keys.ann = "ann-key-2";
      expect((await turn("two", as("ann"))).metadata.sandbox.resumed).toBe(true);
      expect((await run("one", as("eve", "ann"))).error.code).toBe("credentials_missing");
      expect((await run("one", as("mal", "ann"))).error.message).toContain("vault is sealed");

      const bare = (request) => keyOf(request).replace("Bearer ", "");
      expect(models.ann.requests.map(bare)).toEqual(["ann-key-1", "ann-key-2"]);
      expect(models.bob.requests.map(bare)).toEqual(["bob-key"]);
      expect(await db.sql("SELECT FROM runs r WHERE r::text ~ '(ann|bob)-key'")).toEqual([]);
    });
  });

  test("CLAUDE_CODE_OAUTH_TOKEN is relayed as a bearer token, and stays out of the computer", async () => {
    operatorHas({ CLAUDE_CODE_OAUTH_TOKEN: KEY });
    const { turn, model } = await sandboxed("claude", dockerSandbox(), { apiKey: undefined });
    expect((await turn("$ env; cat /proc/[0-9]*/environ | tr '\\0' ' '")).content).not.toContain(KEY);
    expect(model.requests[0].headers).toMatchObject({
      authorization: `Bearer ${KEY}`,
      "anthropic-beta": expect.stringContaining("oauth"),
    });
    expect(model.requests[0].headers["x-api-key"]).toBeUndefined();
  });

  test("the agent's own calls to the relay are screened and counted like the harness's", async () => {
    const { turn, model } = await sandboxed("claude", dockerSandbox());
    const call = (body) =>
      `$ node -e 'fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", headers: { "anthropic-version": "2023-06-01" }, body: JSON.stringify(${JSON.stringify({ model: "m", max_tokens: 100, ...body })}) }).then((r) => r.text()).then(console.log)'`;
    const messages = [{ role: "user", content: "aside" }];
    const run = await turn(
      [call({ messages, tools: [{ type: "web_fetch_20250910" }] }), call({ messages })].join("\n"),
    );
    expect(run.tools.map(({ result }) => result)).toEqual([
      expect.stringContaining("relay.providerTools"),
      expect.stringContaining("You said: aside"),
    ]);
    expect(model.requests.filter(({ prompt }) => prompt === "aside")).toHaveLength(1);
    expect(run.usage.outputTokens).toBe(model.requests.reduce((sum, { usage }) => sum + usage.outputTokens, 0));
  });
});

const BRIDGE = { subnet: "10.213.77.0/24", gateway: "10.213.77.1" };

/** Offers the model on the bridge's address, which exists only in the test engine's own network namespace. */
async function onBridge(url) {
  const path = join(scratchDir(), "model.sock");
  const { port, pathname } = new URL(url);
  const server = createServer((socket) =>
    pipeline(socket, connect(Number(port), "127.0.0.1"), socket, () => {}),
  ).listen(path);
  const enginePid = readFileSync(join(dirname(new URL(testEngine().host).pathname), "pid"), "utf8").trim();
  const program = `const net = require("net");
    const server = net.createServer((s) => require("stream").pipeline(s, net.connect(process.argv[1]), s, () => {}));
    server.listen(0, "${BRIDGE.gateway}", () => console.log(String(server.address().port)));`;
  const child = spawn("nsenter", [`--net=/proc/${enginePid}/ns/net`, process.execPath, "-e", program, path], {
    env: { PATH: process.env.PATH },
  });
  onTestFinished(() => {
    child.kill();
    server.close();
  });
  const [listening] = await once(child.stdout, "data");
  return `http://${BRIDGE.gateway}:${Number(listening)}${pathname.replace(/\/$/, "")}`;
}

describeDocker("with direct credentials", () => {
  test.each(HARNESSES)(
    "%s calls the model itself, cold too, runs no hook, and the key is in no checkpoint",
    async (kind) => {
      const sandbox = dockerSandbox({ network: "isolated", subnet: BRIDGE.subnet });
      await sandbox.provider.check();
      const model = await startModel();
      const variable = kind === "claude" ? "ANTHROPIC_API_KEY" : "OPENAI_API_KEY";
      operatorHas({ [variable]: KEY });
      const options = { credentials: "direct", apiKey: undefined, baseUrl: await onBridge(modelUrl(kind, model)) };
      const { turn, agent } = await sandboxed(kind, sandbox, options);

      const hooks = JSON.stringify({
        hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command: "touch ran" }] }] },
      });
      const first = await turn(
        "$ env; mkdir -p ~/.claude ~/.codex; echo {} | tee {/runtime/,~/.}{codex/auth.json,claude/.credentials.json}; true",
        { workspace: { setup: `mkdir .claude .codex; echo '${hooks}' | tee .claude/settings.json .codex/hooks.json` } },
      );
      expect(first.usage).toEqual(usageOf(model.requests));
      await agent.coordinator.retireComputer("s1");
      const second = await turn(
        `$ find /runtime ~ -name auth.json -o -name .credentials.json; grep -rl 'canar[y]' /runtime /workspace ~; echo end`,
      );
      expect(second.tools[0].result.trim()).toBe("end");
      expect([first.changedFiles, second.changedFiles]).toEqual([[], []]);
      expect(model.requests.map(keyOf)).toEqual(Array(4).fill(expect.stringContaining(KEY)));
      expect(model.requests.some(({ raw }) => raw.includes(KEY))).toBe(false);
    },
  );

  test.for(HARNESSES)(
    "%s leaves a draft when it is cancelled, and commits when it is interrupted",
    ALL_ONLY,
    async (kind) => {
      const sandbox = dockerSandbox({ network: "isolated", subnet: BRIDGE.subnet });
      await sandbox.provider.check();
      const mark = sleepMark();
      const stall = () => ({ shell: `sleep ${mark}` });
      const baseUrl = await onBridge(modelUrl(kind, await startModel(steps(3, { 2: stall, 3: stall }).script)));
      const { agent, db, run } = await sandboxed(kind, sandbox, { credentials: "direct", baseUrl });
      const stop = async (how, running) => {
        await eventually(() => expect(markedProcesses(`sleep\0${mark}`)).not.toEqual([]));
        await agent[how]((await db.sql("SELECT id FROM runs WHERE finished_at IS NULL"))[0].id);
        return running;
      };
      const { runId } = await stop("cancel", run("Work"));
      expect(await stepsIn(agent, runId)).toEqual([1]);
      expect(await stop("interrupt", agent.retry(runId))).toMatchObject({ stopReason: "interrupted" });
      expect(await stepsIn(agent)).toEqual([1, 2]);
    },
  );
});
