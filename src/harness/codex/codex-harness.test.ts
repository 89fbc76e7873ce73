import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesUnder, harnessRig, KEY, replies } from "../../../test/support/harness-rig.js";
import { HARNESSES } from "../definitions.js";
import { requireHarness } from "../installation.js";

test("a command runs, and is reported, through the JavaScript exec tool too", async () => {
  const rig = await harnessRig("codex", { script: replies({ go: [{ shell: "echo nested", viaExec: true }] }) });
  await rig.turn("go");
  expect(rig.events.filter((event) => event.id)).toMatchObject([{ name: "exec_command" }, { result: "nested\n" }]);
  expect(rig.requests[1].toolResults).toEqual(["nested\n"]);
});

test("a script that is still running at the end of the turn does not outlive it", async () => {
  const endless = { tool: "exec", args: "yield_control(); await new Promise((done) => setTimeout(done, 600000));" };
  const rig = await harnessRig("codex", { script: replies({ go: [endless] }) });
  await rig.turn("go");
  await rig.harness.settle();
  expect(rig.harness.pid).toBeUndefined();
  expect((await rig.turn("next")).content).toContain("turn 2");
});

test("a full context is compacted, and the turn goes on without running anything twice", async () => {
  let isFull = true;
  const script = ({ compaction, toolResults }) => {
    if (compaction) isFull = false;
    return toolResults.length > 0 && isFull ? { streamError: "contextTooLong" } : undefined;
  };
  const rig = await harnessRig("codex", { script });
  expect((await rig.turn("$ echo once | tee -a log")).content).toMatch(/\nonce$/);
  expect(readFileSync(join(rig.cwd, "log"), "utf8")).toBe("once\n");
  expect(rig.requests.filter(({ compaction }) => compaction)).toHaveLength(1);
  rig.expectExactUsage();
});

test("a context that is still full after a compaction fails the turn", async () => {
  const script = ({ compaction }) => (compaction ? undefined : { streamError: "contextTooLong" });
  const rig = await harnessRig("codex", { script });
  await expect(rig.turn("go")).rejects.toThrow(/context/);
  expect(rig.requests.map(({ compaction }) => Boolean(compaction))).toEqual([false, true, false]);
});

test("reasoningEffort, serviceTier and config reach the model, also when they change", async () => {
  const rig = await harnessRig("codex");
  await rig.turn("one", {
    settings: { reasoningEffort: "high", serviceTier: "priority", config: { model_verbosity: "high" } },
  });
  expect(rig.requests[0].body).toMatchObject({
    reasoning: { effort: "high" },
    service_tier: "priority",
    text: { verbosity: "high" },
  });
  await rig.turn("two", { settings: { reasoningEffort: "xhigh" } });
  expect(rig.requests[0].raw).toContain('"effort":"xhigh"');
  expect(rig.requests[0].body.service_tier).toBeUndefined();
});

test("modelProvider picks a provider from config, whose key the shell does not see", async () => {
  const rig = await harnessRig("codex");
  const own = { name: "Own", base_url: `${rig.model.anthropicUrl}/own`, env_key: "OPENAI_API_KEY" };
  const { content } = await rig.turn("$ env", {
    settings: { modelProvider: "own", config: { model_providers: { own } } },
  });
  expect(rig.requests[0]).toMatchObject({ path: "/own/responses", headers: { authorization: `Bearer ${KEY}` } });
  expect(content).toContain("HOME=");
  expect(content).not.toContain(KEY);
});

test.each([
  [{ modelProvider: "unknown" }],
  [{ config: { model_verbosity: 3 } }],
  [{ mcpServers: { old: { type: "sse", url: "http://127.0.0.1/sse" } } }],
  [{ mcpServers: { broken: { command: "/no/such/server" } } }],
])("%j is refused as a bad setting, in a new conversation and an old one", async (settings) => {
  const rig = await harnessRig("codex");
  await expect(rig.turn("hi", { settings })).rejects.toMatchObject({ code: "invalid_settings" });
  await rig.turn("one");
  await expect(rig.turn("two", { settings })).rejects.toMatchObject({ code: "invalid_settings" });
  expect(rig.requests).toEqual([]);
});

test("sandboxMode holds, and nothing is written to the user's configuration", async () => {
  const config = { sandbox_workspace_write: { exclude_slash_tmp: true, exclude_tmpdir_env_var: true } };
  const rig = await harnessRig("codex", { sandboxed: false, settings: { config } });
  const made = (name) => existsSync(join(rig.cwd, name));
  await rig.turn("$ touch inside ../outside");
  expect([made("inside"), made("../outside")]).toEqual([true, false]);
  await rig.turn("$ touch second", { settings: { sandboxMode: "read-only" } });
  expect(made("second")).toBe(false);
  expect(rig.events.slice(0, 2)).toMatchObject([
    { args: { command: expect.stringContaining("touch second") } },
    { result: expect.stringContaining("Read-only file system"), isError: true },
  ]);
  await rig.turn("$ touch ../outside", { settings: { sandboxMode: "full-access" } });
  expect(made("../outside")).toBe(true);
  expect(["config.toml", "auth.json"].filter((name) => existsSync(join(rig.stateDir, name)))).toEqual([]);
});

test("without user namespaces a confining sandboxMode is refused before any model request", async () => {
  const host = {};
  const rig = await harnessRig("codex", { host });
  const binary = filesUnder(requireHarness(HARNESSES.codex.package).binaryDir).find((path) =>
    path.endsWith("/bin/codex"),
  );
  host.codexBin = join(rig.root, "codex");
  const confined = "bwrap --unshare-user --uid 1000 --disable-userns --dev-bind / /";
  rig.write(host.codexBin, `#!/bin/sh\nexec ${confined} '${binary}' "$@"\n`);
  chmodSync(host.codexBin, 0o755);

  for (const sandboxMode of ["read-only", "workspace-write"]) {
    const refusal = { code: "policy_unsupported", message: expect.stringContaining("full-access") };
    await expect(rig.turn("$ echo hi", { settings: { sandboxMode } })).rejects.toMatchObject(refusal);
  }
  expect(rig.model.requests).toEqual([]);
  expect((await rig.turn("$ echo hi")).content).toMatch(/\nhi$/);
});

test("a request to leave the sandbox is denied, or goes to the reviewer, and never waits for a person", async () => {
  const escalate = {
    tool: "exec_command",
    args: { cmd: "touch out", sandbox_permissions: "require_escalated", justification: "Test" },
  };
  const isReview = ({ headers }) => headers["x-openai-subagent"] !== undefined;
  const script = (request) =>
    isReview(request) ? { output: { outcome: "allow" } } : replies({ go: [escalate] })(request);
  const settings = { sandboxMode: "read-only" };
  const rig = await harnessRig("codex", { script, settings });
  await rig.turn("go");
  expect(existsSync(join(rig.cwd, "out"))).toBe(false);
  expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
  await rig.turn("go", { settings: { approvalMode: "auto_review" } });
  expect(rig.requests.some(isReview)).toBe(true);
  expect(existsSync(join(rig.cwd, "out"))).toBe(true);

  const asking = await harnessRig("codex", {
    script,
    settings,
    host: { threadOptions: { approvalPolicy: "on-request" } },
  });
  await asking.turn("go");
  expect(asking.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
  expect(existsSync(join(asking.cwd, "out"))).toBe(false);
});

test("with no secret, a stored login is used and left as it was", async () => {
  const rig = await harnessRig("codex", { sandboxed: false });
  const login = JSON.stringify({ OPENAI_API_KEY: "stored-key" });
  rig.write(join(rig.stateDir, "auth.json"), login);
  await rig.turn("one");
  await rig.turn("two", { access: { baseUrl: rig.baseUrl } });
  expect(rig.requests[0].headers.authorization).toBe("Bearer stored-key");
  expect(readFileSync(join(rig.stateDir, "auth.json"), "utf8")).toBe(login);
});

test("native options apply, and an ephemeral conversation lasts as long as its process", async () => {
  const host = {
    ephemeral: true,
    turnOptions: { effort: "high" },
    clientOptions: { clientInfo: { name: "my_app", version: "2" } },
  };
  const rig = await harnessRig("codex", { host });
  await rig.turn("one");
  await rig.turn("two");
  expect(rig.requests[0]).toMatchObject({
    prompts: ["one", "two"],
    headers: { originator: "my_app" },
    body: { reasoning: { effort: "high" } },
  });
  expect(rig.transcript()).toBeUndefined();
  await rig.harness.close();
  await expect(rig.turn("three")).rejects.toMatchObject({ code: "native_state_missing" });
});
