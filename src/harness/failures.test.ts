import { rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { harnessRig, isRunning, KINDS, replies } from "../../test/support/harness-rig.js";
import { sparePort } from "../../test/support/spare-port.js";
import { ALL_ONLY, onceOn } from "../../test/support/tiers.js";

const reason = new Error("Cancelled by the test");

describe.each(KINDS)("%s", (kind) => {
  test.each([401, 403])("a %i fails the turn without a retry", onceOn("401"), async (status) => {
    const rig = await harnessRig(kind, { script: () => ({ status }) });
    await expect(rig.turn("hi")).rejects.toMatchObject({ code: "model_unauthorized" });
    // At a 403, Claude Code at once asks twice more with other beta features, and cannot be told not to.
    expect(rig.requests).toHaveLength(kind === "claude" && status === 403 ? 3 : 1);
  });

  test.each([
    [{ status: 429 }, "model_rate_limited"],
    [{ status: 429, headers: { "retry-after": "0" } }, "model_rate_limited"],
    [{ status: 500 }, "model_unavailable"],
    [{ status: 503 }, "model_unavailable"],
  ])("%j fails the turn after modelRetries", onceOn("claude retry", "codex 503"), async (reply, code) => {
    const rig = await harnessRig(kind, { script: () => reply, settings: { modelRetries: 1 } });
    await expect(rig.turn("hi")).rejects.toMatchObject({ code, message: expect.stringContaining(`${reply.status}`) });
    expect(rig.requests).toHaveLength(2);
  });

  test("a 400, a cut stream and a refused connection each name their cause", onceOn("codex"), async () => {
    const script = replies({ bad: [{ status: 400 }], cut: [{ cut: true }] });
    const rig = await harnessRig(kind, { script, settings: { modelRetries: 1 } });
    await expect(rig.turn("bad")).rejects.toMatchObject({ code: "model_rejected" });
    await expect(rig.turn("cut")).rejects.toMatchObject({ code: "model_unreachable" });
    const access = { secret: { type: "apiKey", value: "made-up" }, baseUrl: `http://127.0.0.1:${await sparePort()}` };
    await expect(rig.turn("refused", { access })).rejects.toMatchObject({ code: "model_unreachable" });
  });

  test.each([
    [{ text: "Half", stop: "length" }, "limit_reached", /cut off at its token limit\. Ask for less/],
    [{ text: "Half", stop: "filter" }, "model_rejected", /refused to answer.*Reword/s],
    [{ error: "contextTooLong" }, "model_rejected", /does not fit the model's context.*rewind/s],
    [{ error: "quota" }, "model_quota_exhausted", /Add credit/],
    [{ status: 413 }, "model_rejected", /too large\. Send smaller attachments/],
    [{ streamError: "server", text: "Half" }, "model_unavailable", /Try the turn again/],
  ])("%j is %s, with its own cause and remedy", async (reply, code, message) => {
    const rig = await harnessRig(kind, { script: () => reply, settings: { modelRetries: 1 } });
    await expect(rig.turn("hi")).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  });

  test("a passing 429 in the middle of a turn repeats neither the prompt nor a command", async () => {
    let refused = false;
    const script = ({ toolResults }) => {
      if (toolResults.length === 0 || refused) return undefined;
      refused = true;
      return { status: 429 };
    };
    const rig = await harnessRig(kind, { script });
    expect((await rig.turn("$ echo once")).content).toContain("once");
    expect(rig.requests.at(-1).prompts).toEqual(["$ echo once"]);
    expect(rig.eventsOf("toolStarted")).toHaveLength(1);
    rig.expectExactUsage();
  });

  test(
    "a transcript that is missing, empty or without history is refused before any model request",
    ALL_ONLY,
    async () => {
      const beforePrompt = (text) => text.slice(0, text.lastIndexOf("\n", text.search(/"role":"user"/)) + 1);
      for (const damage of [() => undefined, () => "", beforePrompt]) {
        const rig = await harnessRig(kind);
        await rig.turn("one");
        await rig.moveTranscript(damage);
        await expect(rig.turn("two")).rejects.toMatchObject({ code: "native_state_missing" });
        await expect(rig.turn("two", { nativeId: "not-a-uuid" })).rejects.toMatchObject({
          code: "native_state_missing",
        });
        expect(rig.requests).toEqual([]);
      }
    },
  );

  test("a process that dies fails its turn with the signal, and one that dies between turns is replaced", async () => {
    const script = ({ prompt }) =>
      prompt === "die" && process.kill(rig.harness.pid, "SIGKILL") ? { hang: true } : undefined;
    const rig = await harnessRig(kind, { script });
    await rig.turn("one");
    process.kill(rig.harness.pid, "SIGKILL");
    await expect.poll(() => rig.harness.pid, { timeout: 30_000 }).toBeUndefined();
    expect((await rig.turn("two")).content).toContain("turn 2");
    await expect(rig.turn("die")).rejects.toMatchObject({
      code: "harness_failed",
      message: expect.stringContaining("SIGKILL"),
    });
  });

  test("a binary that cannot run, or a missing folder, is named", async () => {
    const host = (path) => (kind === "claude" ? { options: { pathToClaudeCodeExecutable: path } } : { codexBin: path });
    const missing = await harnessRig(kind, { host: host("/no/such/binary") });
    await expect(missing.turn("hi")).rejects.toMatchObject({
      code: "harness_failed",
      message: expect.stringContaining("ENOENT"),
    });
    const wrong = await harnessRig(kind, { host: host("/bin/cat") });
    await expect(wrong.turn("hi")).rejects.toThrow(/exited with status 1.*cat: /s);
    rmSync(wrong.cwd, { recursive: true });
    await expect(wrong.turn("hi")).rejects.toMatchObject({ code: "invalid_settings" });
  });

  test("an abort stops a silent model, reports what was spent, and leaves the conversation usable", async () => {
    const rig = await harnessRig(kind, { script: replies({ hang: [{ shell: "true" }, { hang: true, text: "Hm" }] }) });
    await rig.turn("one");
    const abort = new AbortController();
    const onEvent = (event) => event.type === "text" && abort.abort(reason);
    await expect(rig.turn("hang", { signal: abort.signal, onEvent })).rejects.toBe(reason);
    await rig.requests.at(-1).closed;
    rig.expectExactUsage();
    await rig.turn("three");
    expect(rig.requests[0].prompts).toEqual(["one", "hang", "three"]);
    rig.expectExactUsage();
  });

  test("an abort ends a running command, and completes its call", async () => {
    const rig = await harnessRig(kind);
    const { command, pid } = rig.endlessCommand();
    const abort = new AbortController();
    const onEvent = (event) => event.type === "toolStarted" && void pid.then(() => abort.abort(reason));
    await expect(rig.turn(`$ ${command}`, { signal: abort.signal, onEvent })).rejects.toBe(reason);
    await expect.poll(async () => isRunning(await pid), { timeout: 30_000 }).toBe(false);
    expect(rig.eventsOf("toolCompleted")).toMatchObject([{ id: rig.eventsOf("toolStarted")[0].id, isError: true }]);
    rig.expectExactUsage();
  });

  test("an abort during start-up, or while the receiver is stuck, rejects with its reason", async () => {
    const rig = await harnessRig(kind);
    const early = new AbortController();
    const starting = rig.turn("one", { signal: early.signal });
    while (rig.harness.pid === undefined) await new Promise(setImmediate);
    const { pid } = rig.harness;
    early.abort(reason);
    await expect(starting).rejects.toBe(reason);
    expect(isRunning(pid)).toBe(false);
    expect(rig.requests).toEqual([]);

    const late = new AbortController();
    const onEvent = () => new Promise(() => late.abort(reason));
    await expect(rig.turn("two", { signal: late.signal, onEvent })).rejects.toBe(reason);
  });

  test("a receiver's error, or a close, ends the turn and its process", ALL_ONLY, async () => {
    const rig = await harnessRig(kind, { script: replies({ hang: [{ hang: true }] }) });
    await expect(rig.turn("one", { onEvent: () => Promise.reject(reason) })).rejects.toBe(reason);
    expect(rig.harness.pid).toBeUndefined();

    const failed = expect(rig.turn("hang")).rejects.toMatchObject({ code: "closed" });
    await rig.model.waitForRequest(({ prompt }) => prompt === "hang");
    const { pid } = rig.harness;
    await rig.harness.close();
    await failed;
    expect(isRunning(pid)).toBe(false);
  });

  test("settling ends a background command, and the next turn answers its own prompt", async () => {
    const script = async ({ prompt, toolResults }) => {
      if (prompt !== "start") return undefined;
      if (toolResults.length > 0) return pid.then(() => ({ text: "Started." }));
      return kind === "claude"
        ? { tool: "Bash", args: { command, run_in_background: true } }
        : { tool: "exec_command", args: { cmd: command, yield_time_ms: 250 } };
    };
    const rig = await harnessRig(kind, { script, settings: kind === "claude" && { backgroundWaitSeconds: 0 } });
    const { command, pid } = rig.endlessCommand();
    await rig.turn("start");
    const harnessPid = rig.harness.pid;
    expect(rig.eventsOf("toolCompleted")).toHaveLength(1);
    expect(isRunning(await pid)).toBe(true);

    await rig.harness.settle();
    await expect.poll(async () => isRunning(await pid), { timeout: 30_000 }).toBe(false);
    expect(rig.harness.pid).toBe(kind === "codex" ? harnessPid : undefined);
    expect((await rig.turn("next")).content).toBe("[scripted] This is turn 2. You said: next");
    expect(rig.requests).toHaveLength(1);
    expect(rig.eventsOf("toolCompleted")).toEqual([]);
    rig.expectExactUsage();
  });
});
