import { once } from "node:events";
import { expect, test } from "vitest";
import { ClaudeAgent, CodexAgent } from "../../index.js";
import { DockerSandbox } from "../../sandbox/docker/index.js";

// Never reached: constructing an agent starts nothing.
const host = "unix:///nonexistent/docker.sock";
const sandbox = new DockerSandbox({ host });
const direct = { sandbox: new DockerSandbox({ host, network: "isolated" }), credentials: "direct" };

const refusal = (message) =>
  expect.objectContaining({ code: "invalid_settings", message: expect.stringMatching(message) });

test.each([
  [ClaudeAgent, { cwd: "/srv" }],
  [ClaudeAgent, { retries: 2 }],
  [ClaudeAgent, { env: { A: "b" } }],
  [ClaudeAgent, { options: {} }],
  [ClaudeAgent, { plugins: [{ type: "local", path: "/p" }] }],
  [CodexAgent, { cwd: "/srv", env: {} }],
  [CodexAgent, { codexBin: "/bin/codex" }],
  [CodexAgent, { ephemeral: true }],
  [CodexAgent, { threadOptions: {}, turnOptions: {}, clientOptions: {} }],
])("%o with %j is refused by name with a sandbox, and accepted on the host", (Agent, options) => {
  expect(() => new Agent({ sandbox, ...options })).toThrow(refusal(`${Object.keys(options).join(", ")}: host only`));
  expect(new Agent(options).id).toMatch(/^(claude|codex)$/);
});

test.each([
  [ClaudeAgent, { sandbox, requireNativeResume: false }, /requireNativeResume: always on/],
  [CodexAgent, { sandbox, strictPersistence: false }, /strictPersistence: always on/],
  [ClaudeAgent, { sandbox, credentials: "direct" }, /needs a sandbox with a network/],
  [ClaudeAgent, { warmComputerSeconds: 5 }, /warmComputerSeconds: has no effect without a sandbox/],
  [ClaudeAgent, { modelOutageSeconds: 5 }, /modelOutageSeconds: has no effect without a sandbox/],
  [CodexAgent, { sandbox, modelOutageSeconds: 5, modelRetries: 1 }, /modelOutageSeconds, modelRetries: /],
  [ClaudeAgent, { ...direct, modelOutageSeconds: 5 }, /modelOutageSeconds: needs the relay/],
  [ClaudeAgent, { ...direct, savepointSeconds: 0 }, /savepointSeconds: needs the relay/],
  [ClaudeAgent, { system_prompt: "x" }, /system_prompt: no such option/],
  [ClaudeAgent, { sandboxMode: "read-only" }, /sandboxMode: no such option/],
  [ClaudeAgent, { sandbox: "docker" }, /sandbox: must be a sandbox/],
  [ClaudeAgent, { maxTurns: 0 }, /maxTurns/],
  [ClaudeAgent, { db: "postgres://" }, /db: must be a PostgresDb/],
  [ClaudeAgent, { baseUrl: "localhost:8080" }, /baseUrl/],
  [ClaudeAgent, { baseUrl: () => "https://tenant.example" }, /needs an apiKey too/],
  [ClaudeAgent, { sandbox, checkpoints: { keep: 0 } }, /checkpoints\.keep/],
  [CodexAgent, { sandbox, config: { cwd: "/" } }, /config\.cwd/],
  [CodexAgent, { sandbox, modelProvider: "mine" }, /would bypass the relay/],
  [CodexAgent, { sandbox: "read-only", sandboxMode: "full-access" }, /disagree/],
])("bad settings are refused at construction (%#)", (Agent, options, message) => {
  expect(() => new Agent(options)).toThrow(refusal(message));
});

test("the string form of Codex's sandbox warns, and gives no computer", async () => {
  const warned = once(process, "warning");
  const agent = new CodexAgent({ sandbox: "read-only" });
  expect((await warned)[0]).toMatchObject({
    name: "DeprecationWarning",
    message: expect.stringContaining("sandboxMode"),
  });
  expect(() => agent.coordinator).toThrow(/has no sandbox/);
});

test("a sandboxed agent with no database says so on first use", async () => {
  await expect(new ClaudeAgent({ sandbox }).run("hi")).rejects.toMatchObject({ code: "database_required" });
});
