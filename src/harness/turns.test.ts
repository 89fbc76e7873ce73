import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { filesUnder, harnessRig, isRunning, KEY, KINDS, mcpServers, replies } from "../../test/support/harness-rig.js";
import { turnResultSchema } from "./turn.js";

describe.each(KINDS)("%s", (kind) => {
  test("a turn streams text, pairs its tool calls and counts the model's own tokens, one event at a time", async () => {
    const rig = await harnessRig(kind);
    let waiting = 0;
    const onEvent = async () => {
      expect(++waiting).toBe(1);
      await setImmediate();
      waiting--;
    };
    const result = await rig.turn("$ echo héllo | tee out.txt\n$ echo no; exit 3", { onEvent });

    expect(turnResultSchema.parse(result)).toMatchObject({
      content: "[scripted] Ran 2 commands:\nhéllo\nExit code 3\nno",
      harnessVersion: expect.stringMatching(/^\d+\.\d+\.\d+$/),
      model: rig.requests[0].body.model,
    });
    expect(readFileSync(join(rig.cwd, "out.txt"), "utf8")).toBe("héllo\n");
    const deltas = rig.eventsOf("text").map((event) => event.text);
    expect(deltas.length).toBeGreaterThan(1);
    expect(deltas.join("")).toBe(result.content);
    const tools = rig.events.filter((event) => event.id);
    expect(tools).toMatchObject([
      { type: "toolStarted", args: { command: expect.stringContaining("echo héllo") } },
      { type: "toolCompleted", id: tools[0].id, result: expect.stringContaining("héllo"), isError: false },
      { type: "toolStarted" },
      { type: "toolCompleted", id: tools[2].id, result: expect.stringContaining("Exit code 3"), isError: true },
    ]);
    expect(rig.requests).toHaveLength(3);
    rig.expectExactUsage();
  });

  test("a warm turn reuses the frozen process, and the transcript alone continues the conversation", async () => {
    const rig = await harnessRig(kind);
    execFileSync("git", ["init", "-q"], { cwd: rig.cwd });
    const { nativeId } = await rig.turn("$ mkdir sub && touch sub/new && cd sub");
    const { pid } = rig.harness;
    await rig.harness.settle();
    process.kill(pid, "SIGSTOP");
    process.kill(pid, "SIGCONT");

    expect((await rig.turn("$ pwd")).content).toMatch(/work$/);
    expect(rig.harness.pid).toBe(pid);
    rig.expectExactUsage();
    const systemOf = ({ body }) => body.system?.slice(1) ?? body.input.filter((item) => item.role === "developer");
    const warm = systemOf(rig.requests[0]);

    await rig.moveTranscript();
    expect(isRunning(pid)).toBe(false);
    expect(await rig.turn("third")).toMatchObject({ nativeId, content: expect.stringContaining("turn 3") });
    expect(rig.requests[0].prompts.slice(1)).toEqual(["$ pwd", "third"]);
    expect(systemOf(rig.requests[0])).toEqual(warm);
    expect(JSON.stringify(warm)).toContain("You work in an isolated computer");
    rig.expectExactUsage();
  });

  test("the transcript holds the answer when the result arrives", async () => {
    const rig = await harnessRig(kind, { script: ({ prompts }) => ({ text: `answer-${prompts.length}-end` }) });
    for (let turn = 1; turn <= 10; turn++) {
      await rig.turn("go");
      const text = readFileSync(rig.transcript(), "utf8");
      expect(text).toContain(`answer-${turn}-end`);
      expect(text.endsWith("\n")).toBe(true);
    }
  });

  test("another key restarts the process, and usage is still the turn's own after an orderly exit", async () => {
    const rig = await harnessRig(kind, {
      sandboxed: false,
      settings: kind === "codex" && { sandboxMode: "full-access" },
    });
    await rig.turn("one");
    const { pid } = rig.harness;
    expect(rig.requests[0].raw).not.toContain("isolated computer");

    await rig.turn("two", { access: { secret: { type: "apiKey", value: "second-key" }, baseUrl: rig.baseUrl } });
    expect(isRunning(pid)).toBe(false);
    expect(Object.values(rig.requests[0].headers).join()).toContain("second-key");
    expect(rig.requests[0].prompts).toEqual(["one", "two"]);
    rig.expectExactUsage();

    await rig.turn("anew", { nativeId: undefined });
    expect(rig.requests[0].prompts).toEqual(["anew"]);
  });

  test("the model and the instructions reach the model, also when they change during a conversation", async () => {
    const [first, second] = kind === "claude" ? ["claude-sonnet-4-5", "claude-haiku-4-5"] : ["gpt-5.1", "gpt-5.2"];
    const base = kind === "claude" ? "systemPrompt" : "baseInstructions";
    const rig = await harnessRig(kind);
    await rig.turn("one", { settings: { model: first, instructions: 'Be "terse".', [base]: "You are Ada." } });
    expect(rig.requests[0].body.model).toBe(first);
    for (const text of ["terse", "You are Ada.", "You work in an isolated computer"])
      expect(rig.requests[0].raw).toContain(text);

    const settings = { model: second, instructions: 'Be "florid".', [base]: "You are Bob." };
    await rig.turn("two", { settings });
    expect(rig.requests.at(-1).body.model).toBe(second);
    expect(rig.requests.at(-1).raw).toContain("You are Bob.");
    await rig.moveTranscript();
    await rig.turn("three", { settings });
    expect(rig.requests[0].raw.match(/florid/g)).toHaveLength(1);
  });

  test("only the given key is used, and neither the shell nor any file has it", async () => {
    const operator = [
      "ANTHROPIC_API_KEY",
      "ANTHROPIC_AUTH_TOKEN",
      "CLAUDE_CODE_OAUTH_TOKEN",
      "OPENAI_API_KEY",
      "CODEX_API_KEY",
    ];
    const own = operator.filter((name) => /OPENAI|CODEX/.test(name) === (kind === "codex"));
    const env = { ...Object.fromEntries(own.map((name) => [name, "operator-secret"])), CLAUDE_CODE_USE_BEDROCK: "1" };
    const rig = await harnessRig(kind, { env, settings: kind === "claude" && { settingSources: ["user"] } });
    const stored = {
      "auth.json": { OPENAI_API_KEY: "operator-secret" },
      ".credentials.json": {
        claudeAiOauth: { accessToken: "operator-secret", expiresAt: 4e12, scopes: ["user:inference"] },
      },
      "settings.json": { apiKeyHelper: "echo operator-secret", env: { ANTHROPIC_AUTH_TOKEN: "operator-secret" } },
    };
    for (const dir of [rig.stateDir, join(rig.home, `.${kind}`)]) {
      for (const [name, content] of Object.entries(stored)) rig.write(join(dir, name), JSON.stringify(content));
    }

    const { content } = await rig.turn("$ env");
    expect(content).toContain("HOME=");
    expect(content).not.toMatch(new RegExp(`${KEY}|operator-secret|SSL_CERT_FILE`));
    for (const { headers } of rig.requests) {
      expect(headers["x-api-key"] ?? headers.authorization).toContain(KEY);
      expect(JSON.stringify(headers)).not.toContain("operator-secret");
    }
    // In a sandbox this kills the process, so its files stay as they were while it ran.
    await rig.harness.close();
    expect(filesUnder(rig.root).filter((path) => readFileSync(path).includes(KEY))).toEqual([]);
  });

  test("with no secret the operator's environment is used, and with none at all the turn says so", async () => {
    const rig = await harnessRig(kind);
    await expect(rig.turn("one", { access: { baseUrl: rig.baseUrl } })).rejects.toMatchObject({
      code: "credentials_missing",
    });
    expect(rig.requests).toEqual([]);

    const prefix = kind === "claude" ? "ANTHROPIC" : "OPENAI";
    const other = await harnessRig(kind, {
      env: { [`${prefix}_API_KEY`]: "operator", [`${prefix}_BASE_URL`]: rig.baseUrl },
    });
    await other.turn("one", { access: {} });
    expect(Object.values(rig.model.requests[0].headers).join()).toContain("operator");
  });

  test("an output schema from zod gives a parsed answer, and may differ from turn to turn", async () => {
    const person = { name: "Ada", tags: ["x"], mail: "ada@example.com" };
    const rig = await harnessRig(kind, {
      script: replies({ person: [{ output: person }], count: [{ output: { count: 2 } }] }),
    });
    const schema = z.object({
      name: z.string(),
      tags: z.array(z.string()).min(1),
      mail: z.email(),
      age: z.int().optional(),
    });
    expect((await rig.turn("person", { outputSchema: z.toJSONSchema(schema) })).output).toEqual(person);
    expect(rig.requests[0].raw).toContain('"tags":{');
    expect(rig.eventsOf("toolStarted")).toEqual([]);
    rig.expectExactUsage();

    const outputSchema = z.toJSONSchema(z.object({ count: z.number() }));
    expect((await rig.turn("count", { outputSchema })).output).toEqual({ count: 2 });
    expect(await rig.turn("no JSON comes", { outputSchema })).not.toHaveProperty("output");
    expect(await rig.turn("no schema")).not.toHaveProperty("output");
    expect(rig.requests[0].body.text?.format).toBeUndefined();
    await expect(rig.turn("list", { outputSchema: { type: "array" } })).rejects.toMatchObject({
      code: "invalid_request",
    });
  });

  test("MCP calls and file edits are reported as tool calls", async () => {
    const calls = [];
    const rig = await harnessRig(kind, { settings: { mcpServers }, script: replies({ go: calls }) });
    const patch = "*** Begin Patch\n*** Add File: a.txt\n+text\n*** End Patch";
    calls.push(
      ...(kind === "claude"
        ? [
            { tool: "mcp__loud__shout", args: { text: "hey" } },
            { tool: "Write", args: { file_path: join(rig.cwd, "a.txt"), content: "text\n" } },
          ]
        : [
            { tool: "exec", args: 'text(await tools.mcp__loud__shout({ text: "hey" }))' },
            { tool: "exec", args: `await tools.apply_patch(${JSON.stringify(patch)})` },
          ]),
    );
    await rig.turn("go");
    expect(rig.events.filter((event) => event.id)).toMatchObject([
      { name: "mcp__loud__shout", args: { text: "hey" } },
      { result: "HEY!", isError: false },
      { name: kind === "claude" ? "Write" : "apply_patch" },
      { result: expect.stringContaining("a.txt"), isError: false },
    ]);
    expect(readFileSync(join(rig.cwd, "a.txt"), "utf8")).toBe("text\n");
  });

  test("an HTTP MCP server gets its headers", async () => {
    const server = createServer((_request, response) => response.writeHead(404).end());
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const remote = { url: `http://127.0.0.1:${server.address().port}/mcp`, headers: { "x-tenant": "t1" } };
    const tenants = [];
    server.on("request", ({ url, headers }) => url === "/mcp" && tenants.push(headers["x-tenant"]));
    const rig = await harnessRig(kind, { settings: { mcpServers: { remote } } });
    const outcome = await rig.turn("hi").catch((error) => error);
    expect(tenants).toContain("t1");
    // Claude Code goes on without a server that failed. Codex is told to insist on its servers.
    expect(outcome.code).toBe(kind === "codex" ? "invalid_settings" : undefined);
  });

  test("a subagent's calls and tokens belong to the turn, and its text does not", async () => {
    const task = "$ echo from-subagent";
    const spawn =
      kind === "claude"
        ? [{ tool: "Agent", args: { description: "Echo", prompt: task, subagent_type: "general-purpose" } }]
        : [
            {
              tool: "spawn_agent",
              namespace: "collaboration",
              args: { task_name: "echo", message: task, fork_turns: "none" },
            },
            { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
          ];
    const rig = await harnessRig(kind, { script: replies({ delegate: [...spawn, { text: "Done." }] }) });
    await rig.turn("delegate");
    expect(rig.eventsOf("toolCompleted").map((event) => event.result.trim())).toContain("from-subagent");
    expect(rig.eventsOf("toolCompleted")).toHaveLength(rig.eventsOf("toolStarted").length);
    expect(
      rig
        .eventsOf("text")
        .map((event) => event.text)
        .join(""),
    ).toBe("Done.");
    rig.expectExactUsage();
  });

  test("provider-side tools are offered only when they are allowed", async () => {
    const rig = await harnessRig(kind, {
      settings: kind === "codex" && { model: "gpt-5.1", config: { web_search: "live" } },
    });
    const search = kind === "claude" ? /WebSearch/ : /"type":"web_search"/;
    await rig.turn("one");
    const [{ raw, body, headers }] = rig.requests;
    expect(raw).not.toMatch(search);
    expect(body.store).not.toBe(true);
    expect(body.previous_response_id).toBeUndefined();
    expect(headers["content-encoding"]).toBeUndefined();
    await rig.turn("two", { providerTools: true, nativeId: undefined });
    expect(rig.requests[0].raw).toMatch(search);
  });

  test("a prompt that begins with a slash stays in the conversation", async () => {
    const rig = await harnessRig(kind);
    const prompts = ["/compact", "/clear", "/model haiku", "/etc/hosts is what?"];
    const ids = new Set();
    for (const prompt of prompts) ids.add((await rig.turn(prompt)).nativeId);
    expect(ids.size).toBe(1);
    expect(rig.requests[0].prompts).toEqual(prompts);
  });
});
