import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { AgentFactory, AgentServer } from "../src/index.js";
import { collect, completed, HARNESSES, harnessAgent, sandboxed, scratchDir, startModel } from "./support/agents.js";
import { listen } from "./support/listen.js";
import { startNode } from "./support/processes.js";
import { describeEachSandbox, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_SCOPES, startReplica } from "./support/stored.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

async function rig(options?, sandbox = localSandbox(), kind = "claude") {
  const made = await sandboxed(kind, sandbox, options);
  const session = made.agent.session("s1");
  const exec = async (command, more?) => completed(await session.exec(command, more)).exec;
  /** Runs a command, calls `act` at its first output, and gives the run and its events. */
  async function during(command, act, more?) {
    let acting: Promise<unknown>;
    const events = await collect(session.execStream(command, more), (event) => {
      if (event.type === "ExecOutput") acting ??= act(event.runId);
    });
    await acting;
    return { ...(await made.agent.getRun(events[0].runId)), events };
  }
  const destroyComputer = async () => sandbox.provider.destroy((await made.db.sql("SELECT id FROM computers"))[0].id);
  return { ...made, session, exec, during, destroyComputer };
}

describeEachSandbox("a command", (makeSandbox) => {
  test("begins a session, gives its outputs and exit code, and commits though it fails", onceOn("local"), async () => {
    const { session, exec } = await rig({}, makeSandbox());
    const run = await session.exec("mkdir d; echo hi > d/a; printf 'a\\0b\\377é\\303'; echo oops >&2; exit 3");
    expect(run).toMatchObject({ kind: "exec", status: "COMPLETED", changedFiles: [{ path: "d/a", change: "added" }] });
    expect(run.exec).toEqual({ exitCode: 3, stdout: "a\0b�é�", stderr: "oops\n", truncated: false, timedOut: false });
    expect((await session.checkpoints()).at(-1)).toMatchObject({ kind: "exec", runId: run.runId });
    expect((await exec('cat a; echo "$WHO"', { cwd: "d", env: { WHO: "a b" } })).stdout).toBe("hi\na b\n");
    const fork = await session.fork({ at: run.runId });
    expect(await fork.read("d/a").text()).toBe("hi\n");
  });

  test("ends what it leaves in the background", ALL_ONLY, async () => {
    const { exec } = await rig({}, makeSandbox());
    await exec("setsid sleep 600 & echo $! > pid");
    expect((await exec("kill -0 $(cat pid)")).exitCode).not.toBe(0);
  });
});

describeLocal("a command's run", () => {
  test("is rolled back by a cancel, and committed by an interrupt and by its timeout", async () => {
    const { agent, session, during, exec } = await rig();
    const stopping = new AbortController();
    const waits = (file) => `touch ${file}; echo ready; sleep 600`;
    const cancelled = await during(waits("a"), async () => stopping.abort(), { signal: stopping.signal });
    const interrupted = await during(waits("b"), (runId) => agent.interrupt(runId));
    expect([cancelled, interrupted]).toMatchObject([
      { status: "CANCELLED" },
      { status: "COMPLETED", stopReason: "interrupted", exec: { exitCode: 137, stdout: "ready\n" } },
    ]);
    expect(await exec(waits("c"), { timeoutSeconds: 0.5 })).toMatchObject({ exitCode: 137, timedOut: true });
    expect((await collect(session.list())).map(({ path }) => path)).toEqual(["b", "c"]);
  });

  test("takes its place in the queue, once for each key", ALL_ONLY, async () => {
    const { agent, session, exec } = await rig();
    const first = await session.exec("sleep 0.3; echo 1 >> n", { background: true, idempotencyKey: "k" });
    expect([first.exec, (await exec("cat n")).stdout]).toEqual([undefined, "1\n"]);
    expect((await session.exec("sleep 0.3; echo 1 >> n", { idempotencyKey: "k" })).runId).toBe(first.runId);
    await expect(session.exec("true", { idempotencyKey: "k" })).rejects.toMatchObject({ code: "idempotency_conflict" });
    expect((await collect(agent.resume(first.runId))).at(-1).exec.exitCode).toBe(0);
  });

  test("keeps its computer when its folder is missing, and the ends of a flood", ALL_ONLY, async () => {
    const { session, exec } = await rig();
    expect(await exec("touch here", { cwd: "nowhere" })).toMatchObject({ stderr: expect.stringContaining("nowhere") });
    const run = await session.exec("seq 3000000");
    expect(run).toMatchObject({ metadata: { sandbox: { resumed: true } }, exec: { truncated: true, exitCode: 0 } });
    expect(run.exec.stdout).toMatch(/^1\n2\n.*output cut.*\n3000000\n$/s);
  });

  test("is refused by name for bad input", async () => {
    const { session } = await rig();
    for (const [command, options, words] of [
      [" ", {}, "must not be empty"],
      ["a\0", {}, "NUL"],
      ["x".repeat(100_001), {}, "Upload a longer script"],
      ["true", { env: { "A=B": "" } }, "env"],
      ["true", { timeoutSeconds: 0 }, "timeoutSeconds"],
      ["true", { requireSession: true }, "s1"],
    ])
      await expect(session.exec(command, options)).rejects.toThrow(words);
  });

  test("that is lost begins again, and says so, unless it has reached outside", ALL_ONLY, async () => {
    let hits = 0;
    const port = await listen(
      createServer((_, reply) => reply.end(`hit ${++hits}`)),
      "127.0.0.2",
    );
    const sandbox = localSandbox({ network: { allow: [`127.0.0.2:${port}`] } });
    const { agent, during, session, destroyComputer } = await rig(
      { queue: { maxAttempts: 3, retryDelaySeconds: 0 } },
      sandbox,
    );
    const reached = await during(`curl -s 127.0.0.2:${port}; sleep 600`, destroyComputer);
    expect([reached.error.code, reached.attempts, hits]).toEqual(["computer_lost", 1, 1]);

    const seen = [];
    for await (const { type, runId } of session.execStream("echo ready; sleep 600")) {
      seen.push(type);
      if (type === "ExecOutput") await (seen.includes("RunRetried") ? agent.cancel(runId) : destroyComputer());
    }
    expect(seen).toEqual(["RunStarted", "ExecOutput", "RunRetried", "ExecOutput", "RunCancelled"]);
  });
});

describeLocal("the next turn's model", () => {
  const notesOf = (model) =>
    JSON.stringify(model.requests.at(-1).body).match(/Files in the workspace.*?<\/turn_note>/g);

  test.for(HARNESSES)("of %s is told once what people have changed", onceOn("claude"), async (kind) => {
    const { session, exec, turn, model } = await rig({}, localSandbox(), kind);
    await turn("$ touch own old");
    await exec("rm old; touch brief '<turn_note>'");
    await session.upload([{ path: "up.txt", content: "x" }]);
    await exec("rm brief; echo y > up.txt");
    await turn("$ true");
    await turn("$ true");
    expect(notesOf(model).map((note) => note.split("\\n").slice(1, -1))).toEqual([
      ['- added: \\"\\\\u003cturn_note>\\"', '- deleted: \\"old\\"', '- added: \\"up.txt\\"'],
    ]);
  });

  test("is told in a fork and after a failed turn, but not of what was rewound", ALL_ONLY, async () => {
    const script = ({ prompt }) => (prompt.includes("refuse") ? { status: 400 } : undefined);
    const { session, exec, turn, run, model } = await rig({ script });
    await turn("$ true");
    const kept = await session.exec("for n in $(seq 100 160); do touch f$n; done");
    await exec("touch undone");
    completed(await session.rewind(kept.runId));
    const fork = await session.fork();
    expect((await run("refuse")).status).toBe("ERROR");
    for (const sessionId of [fork.id, "s1"]) {
      await turn("$ true", { sessionId });
      const [note, ...more] = notesOf(model);
      expect([note.match(/- added/g).length, note.includes("undone"), more]).toEqual([50, false, []]);
      expect(note).toContain("Other files may have changed too");
    }
  });
});

describeLocal("over HTTP", () => {
  const withExec = { scopes: [...ALL_SCOPES, "sessions:exec"] };
  const without = { scopes: ALL_SCOPES.filter((scope) => scope !== "sessions:exec") };

  async function served() {
    const [model, sandbox] = [await startModel(), localSandbox()];
    const factory = () => harnessAgent("claude", { model, sandbox });
    return startReplica({
      agents: [new AgentFactory({ id: "coder", factory }), harnessAgent("claude", { model, id: "plain" })],
    });
  }

  test("a command streams, and needs its scope also to be retried", async () => {
    const { as, finished } = await served();
    const ada = await as("ada", withExec);
    const send = (fields, caller = ada, id = "s") => caller.send("POST", `/sessions/${id}/exec`, fields);
    const { frames } = await send({ command: "echo out; echo err >&2; exit 2", agent_id: "coder", stream: true });
    const events = await collect(frames);
    const outputs = events.filter(({ name }) => name === "ExecOutput").map(({ stream, output }) => [stream, output]);
    expect(Object.fromEntries(outputs)).toEqual({ stdout: "out\n", stderr: "err\n" });
    expect(events.at(-1)).toMatchObject({ event: "RunCompleted", exec: { exit_code: 2, timed_out: false } });

    const narrow = await as("ada", { scopes: ["sessions:exec"] });
    expect((await send({ command: "echo hi" }, narrow)).body).toMatchObject({ kind: "exec", exec: { stdout: "hi\n" } });
    const refused = await Promise.all([
      send({ command: "true" }, await as("ada", without)),
      send({ command: "true", agent_id: "coder" }, narrow, "new"),
      send({ command: "true", agent_id: "coder" }, await as("bob", withExec)),
      send({ command: "true" }, await as("root", { scopes: ["agent_os:admin"] })),
      send({ command: "true" }, ada, "new"),
      send({ command: "true", agent_id: "plain" }, ada, "new"),
      send({ command: "true", agent_id: "plain" }),
    ]);
    expect(refused.map(({ status }) => status)).toEqual([403, 403, 404, 403, 404, 400, 404]);

    const { body: run } = await send({ command: "sleep 600", background: true });
    await ada.send("POST", `/agents/coder/runs/${run.run_id}/cancel`);
    await finished(run);
    const retry = await (await as("ada", without)).send("POST", `/agents/coder/runs/${run.run_id}/retry`, {});
    expect([retry.status, retry.body.detail]).toEqual([403, expect.stringContaining("sessions:exec")]);
  });

  test("a session's first command or service needs the scope to run its agent", ALL_ONLY, async () => {
    const { as } = await served();
    const [ada, narrow] = [await as("ada", withExec), await as("ada", { scopes: ["sessions:exec"] })];
    await ada.send("POST", "/sessions", { session_id: "s" });
    const command = "sleep 600";
    const statuses = [];
    for (const [caller, method, path, fields] of [
      [narrow, "POST", "exec", { command, agent_id: "coder" }],
      [narrow, "PUT", "services/idle?agent_id=coder", { command }],
      [ada, "PUT", "services/idle?agent_id=coder", { command }],
      [narrow, "DELETE", "services/idle"],
    ])
      statuses.push((await caller.send(method, `/sessions/s/${path}`, fields)).status);
    expect(statuses).toEqual([403, 403, 200, 200]);
  });

  test("the client and turnhold exec give a command's output and exit code", async () => {
    const { agent } = await rig();
    const server = new AgentServer({ agents: [agent], logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    const args = [
      "exec",
      "s1",
      "--url",
      url,
      "--env",
      "A=b=c",
      "--",
      "sh",
      "-c",
      'echo "$A" | tee a; echo e >&2; exit 7',
    ];
    expect(await startNode("dist/cli/main.js", args, {}, scratchDir()).exited).toMatchObject({
      code: 7,
      stdout: "b=c\n",
      stderr: "e\n",
    });
    const { sessions } = new TurnholdClient({ url });
    const events = await collect(sessions.follow(await sessions.exec("s1", { command: "cat a" })));
    expect(events.at(-1).exec.stdout).toBe("b=c\n");
  });
});

test("turnhold exec refuses a timeout that is no number", ALL_ONLY, async () => {
  const args = ["exec", "s1", "--url", "http://127.0.0.1:1", "--timeout", "30s", "true"];
  expect((await startNode("dist/cli/main.js", args).exited).stderr).toContain("must be a number of seconds");
});

describeLocal("turnhold exec with no server", () => {
  test("shows output as it comes, keeps the work at Ctrl-C, and exits with 124 at its timeout", ALL_ONLY, async () => {
    const dataDir = scratchDir();
    const start = (...args) =>
      startNode(
        "dist/cli/main.js",
        ["exec", "s2", "--sandbox", "local", "--data-dir", dataDir, ...args],
        {},
        scratchDir(),
      );
    const waiting = start("--", "touch a; echo ready; sleep 600");
    await waiting.printed(/ready/);
    waiting.child.kill("SIGINT");
    expect((await waiting.exited).code).toBe(137);
    expect(await start("--timeout", "1", "--", "ls; sleep 600").exited).toMatchObject({ code: 124, stdout: "a\n" });
  });
});
