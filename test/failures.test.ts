import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { FileCheckpointStore } from "../src/index.js";
import { collect, HARNESSES, harnessAgent, sandboxed, scratchDir, startModel } from "./support/agents.js";
import { describeDocker, describeEachSandbox, dockerSandbox } from "./support/sandboxes.js";
import { sparePort } from "./support/spare-port.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const MiB = 2 ** 20;

/** Commits one turn, has the next fail with this code, and shows that the session is as the first left it. */
async function expectRollback({ turn, run, recoveryPoint, computers, model }, message, code, text = /./) {
  const good = await turn("$ echo kept > a.txt");
  const failed = await run(message);
  expect(failed).toMatchObject({
    status: "ERROR",
    input: message,
    error: { code, message: expect.stringMatching(text) },
  });
  expect(failed.metadata.sandbox).toBeUndefined();
  expect(await recoveryPoint()).toBe(good.metadata.sandbox.checkpointId);
  expect(await computers()).toEqual([]);
  expect((await turn("$ ls -A; cat a.txt")).tools[0].result.trim()).toBe("a.txt\nkept");
  expect(model.requests.at(-1).prompts).toHaveLength(2);
}

describeEachSandbox("a turn that", (makeSandbox) => {
  test("fills the workspace is rolled back", onceOn("local"), async () => {
    const session = await sandboxed("claude", makeSandbox({ workspaceBytes: 16 * MiB }));
    await expectRollback(session, "$ cat /dev/zero > big; echo done", "workspace_full", /workspaceBytes/);
  });

  test("kills its harness is rolled back", onceOn("local"), async () => {
    const session = await sandboxed("codex", makeSandbox());
    await expectRollback(session, "$ touch b.txt; kill -9 $(pgrep -o -x codex)", "harness_failed");
  });
});

describeDocker("in Docker", () => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test.each([
      [401, "model_unauthorized", 1],
      [429, "model_rate_limited", 2],
      [500, "model_unavailable", 2],
    ])(
      "a model that answers %i fails the run with %s",
      onceOn("claude 401", "codex 429"),
      async (status, code, requests) => {
        const script = () => ({ status, headers: { "retry-after": "0" } });
        const { run, model, recoveryPoint } = await sandboxed(kind, dockerSandbox(), { script, modelRetries: 1 });
        expect((await run("hello")).error).toMatchObject({ code, message: expect.stringContaining(String(status)) });
        expect(model.requests).toHaveLength(requests);
        expect(await recoveryPoint()).toBeNull();
      },
    );

    test("a model that cannot be reached fails the run, naming the address", ALL_ONLY, async () => {
      const host = `127.0.0.1:${await sparePort()}`;
      const { run } = await sandboxed(kind, dockerSandbox(), { modelRetries: 1, baseUrl: `http://${host}` });
      expect((await run("hello")).error).toMatchObject({
        code: "model_unreachable",
        message: expect.stringContaining(host),
      });
    });

    test.each([
      ["deletes", "rm"],
      ["cuts short", "truncate -s 300"],
    ])("an agent that %s its own transcript commits nothing", onceOn("claude deletes"), async (_, command) => {
      const session = await sandboxed(kind, dockerSandbox());
      await expectRollback(
        session,
        `$ touch b.txt; find /runtime -name '*.jsonl' | xargs ${command}`,
        "native_state_missing",
      );
    });
  });

  test("a harness that is killed for memory is named, and rolled back", ALL_ONLY, async () => {
    const session = await sandboxed("claude", dockerSandbox({ memoryBytes: 512 * MiB }));
    await expectRollback(
      session,
      "$ touch b.txt; echo 0 > /proc/$$/oom_score_adj; echo 1000 > /proc/$PPID/oom_score_adj; tail /dev/zero",
      "out_of_memory",
      /memoryBytes/,
    );
  });

  test(
    "a flood of processes stops at the limit, ends with its turn, and costs nothing that was committed",
    ALL_ONLY,
    async () => {
      const { turn, run } = await sandboxed("claude", dockerSandbox({ maxProcesses: 128, cpus: 1 }));
      await turn("$ echo kept > a.txt");
      const flood = "fork or do { POSIX::setsid; close STDOUT; close STDERR; fork // sleep 1 while 1 }";
      const untilFull = "while (defined($child = fork)) { $child or exit; wait } print $!";
      const { error, tools } = await run(`$ perl -MPOSIX -e '${flood}; ${untilFull}'`);
      // The harness dies if it needs a thread just then.
      if (error) expect(error.code).toBe("harness_failed");
      else expect(tools[0].result).toContain("Resource temporarily unavailable");
      expect((await turn("$ cat a.txt; pgrep -c perl")).tools[0].result).toMatch(/kept\n0/);
    },
  );

  test("a workspace over the checkpoint's limit is rolled back", ALL_ONLY, async () => {
    const session = await sandboxed("claude", dockerSandbox(), { checkpoints: { maxBytes: 2 * MiB } });
    await expectRollback(session, "$ head -c 3000000 /dev/urandom > big", "checkpoint_too_large");
  });

  test("an agent that writes into the guest's stream loses its turn, and nothing else", ALL_ONLY, async () => {
    const session = await sandboxed("claude", dockerSandbox());
    const guest = "$(pgrep -o -x turnhold-guest)";
    await expectRollback(session, `$ touch b.txt; echo some stray text > /proc/${guest}/fd/1`, "guest_misbehaved");
  });

  test("Codex's own policy is refused where it cannot hold, before the model is called", async () => {
    const { run, model } = await sandboxed("codex", dockerSandbox(), { sandboxMode: "workspace-write" });
    expect((await run("$ touch a")).error).toMatchObject({
      code: "policy_unsupported",
      message: expect.stringContaining("full-access"),
    });
    expect(model.requests).toEqual([]);
  });

  test.each([
    ["missing", (path) => rmSync(path)],
    ["empty", (path) => writeFileSync(path, "")],
    ["cut short", (path, bytes) => writeFileSync(path, bytes.subarray(0, bytes.length >> 1))],
    [
      "altered",
      (path, bytes) => writeFileSync(path, Buffer.from(bytes).fill(1, bytes.length >> 1, (bytes.length >> 1) + 8)),
    ],
  ])(
    "a pack that is %s is refused before the model is called, and mending it mends the session",
    ALL_ONLY,
    async (_, damage) => {
      const dir = scratchDir();
      const options = { checkpoints: { store: new FileCheckpointStore({ dir }) }, warmComputerSeconds: 0 };
      const { turn, run, model } = await sandboxed("claude", dockerSandbox(), options);
      await turn("$ echo kept > a.txt");
      const [path] = readdirSync(dir, { recursive: true })
        .filter((name) => name.endsWith(".pack"))
        .map((name) => join(dir, name));
      const [bytes, requests] = [readFileSync(path), model.requests.length];
      damage(path, bytes);
      expect((await run("go on")).error.code).toBe("checkpoint_corrupt");
      expect(model.requests).toHaveLength(requests);
      writeFileSync(path, bytes);
      expect((await turn("$ cat a.txt")).content).toContain("kept");
    },
  );

  test("a conversation that the checkpoint does not hold is refused before the model is called", ALL_ONLY, async () => {
    const { turn, run, model, db, agent } = await sandboxed("claude", dockerSandbox(), { warmComputerSeconds: 0 });
    const { nativeId } = (await turn("hello")).metadata.conversation;
    const asCodex = harnessAgent("codex", { model, db, sandbox: dockerSandbox(), id: agent.id });
    const onHost = harnessAgent("claude", { model, db, id: agent.id });
    expect((await asCodex.run("go on", { sessionId: "s1" })).error.code).toBe("native_state_missing");
    expect((await onHost.run("go on", { sessionId: "s1" })).error.code).toBe("native_state_missing");
    await db.sql("UPDATE checkpoints SET conversation = replace(conversation::text, $1, $2)::json", [
      nativeId,
      crypto.randomUUID(),
    ]);
    expect((await run("go on")).error.code).toBe("native_state_missing");
    expect(model.requests).toHaveLength(1);
  });

  test("a store that fails, and a cancel between capture and commit, leave nothing half-final", ALL_ONLY, async () => {
    let afterPut = async () => {};
    class Store extends FileCheckpointStore {
      put = (...args) => super.put(...args).then(() => afterPut());
    }
    const session = await sandboxed("claude", dockerSandbox(), {
      checkpoints: { store: new Store({ dir: scratchDir() }) },
    });
    const { agent, db, turn, run, recoveryPoint, computers } = session;
    const good = await turn("$ echo kept > a.txt");

    afterPut = () => Promise.reject(new Error("disk on fire"));
    expect((await run("$ rm a.txt")).error).toMatchObject({
      code: "checkpoint_store_failed",
      message: expect.stringContaining("on fire"),
    });

    // The flag without its notice: only the commit itself can see this cancel.
    afterPut = () => db.sql("UPDATE runs SET cancel_requested = true WHERE status = 'RUNNING'");
    const events = await collect(agent.stream("$ rm a.txt", { sessionId: "s1" }));
    expect(events.filter(({ type }) => /^Run(Completed|Cancelled|Error)/.test(type))).toMatchObject([
      { type: "RunCancelled", stage: "EXECUTING" },
    ]);
    expect(await db.sql("SELECT id FROM checkpoints WHERE kind <> 'draft'")).toEqual([
      { id: good.metadata.sandbox.checkpointId },
    ]);
    expect(await recoveryPoint()).toBe(good.metadata.sandbox.checkpointId);
    expect([await computers(), await db.sql("SELECT FROM computers")]).toEqual([[], []]);

    afterPut = async () => {};
    expect((await turn("$ cat a.txt")).content).toContain("kept");
  });

  test("a missing image or key fails the run with the remedy", async () => {
    const { run, db } = await sandboxed("claude", dockerSandbox({ image: "absent:1" }));
    expect((await run("hi")).error).toMatchObject({
      code: "image_missing",
      message: expect.stringContaining("turnhold image build"),
    });
    const keyless = harnessAgent("codex", {
      model: await startModel(),
      db,
      sandbox: dockerSandbox(),
      id: "other",
      apiKey: undefined,
    });
    expect((await keyless.run("hi")).error).toMatchObject({
      code: "credentials_missing",
      message: expect.stringContaining("OPENAI_API_KEY"),
    });
    expect(await db.sql("SELECT FROM computers")).toEqual([]);
  });
});
