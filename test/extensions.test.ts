import { describe, expect, test } from "vitest";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { AgentFactory, ClaudeAgent, computerLayout, TransientError } from "../src/index.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { completed, eventually, harnessAgent, newDb, sandboxed, startModel } from "./support/agents.js";
import { CustomSandbox, MemoryStore, smallestOf } from "./support/extensions.js";
import { startApi } from "./support/http.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { scriptedSandbox } from "./support/scripted-guest.js";
import { onceOn } from "./support/tiers.js";

const refusal = (words) => expect.objectContaining({ code: "invalid_settings", message: expect.stringMatching(words) });
const scripted = () => scriptedSandbox().sandbox.provider;

describe("a custom provider", () => {
  test.each([
    [undefined, /The provider of CustomSandbox: must be an object/],
    [{ kind: "x", engine() {}, create() {}, find() {} }, /connect: must be a method; destroy: must be a method/],
    [{ ...scripted(), kind: undefined }, /kind: must be a short name/],
    [{ ...scripted(), hasNetwork: "no" }, /hasNetwork/],
    [{ ...scripted(), resume: undefined }, /pause and resume come together/],
    [{ ...scripted(), hasNetwork: undefined, egress: ["example.com"] }, /egress can hold only with hasNetwork: false/],
    [{ ...scripted(), egress: ["https://example.com"] }, /egress\.0/],
  ])("that is incomplete or wrong is refused by name (%#)", (provider, words) => {
    expect(() => new CustomSandbox(provider)).toThrow(refusal(words));
  });

  test("that does not say so is taken to have a network", () => {
    const sandbox = new CustomSandbox(smallestOf(scripted()));
    const workspaces = { setupNetwork: { allow: [] } };
    expect(() => new ClaudeAgent({ id: "coder", sandbox, workspaces })).toThrow(refusal(/has a network/));
  });

  test.each([
    [{ engine: async () => ({}) }, "invalid_settings", 'The result of engine() of the provider "scripted": id:'],
    [{ connect: async () => ({}) }, "invalid_settings", "stream: must be a Duplex"],
    [
      { create: () => Promise.reject(new Error("no quota")) },
      "sandbox_unavailable",
      'create() of the provider "scripted" failed: no quota',
    ],
  ])("whose method goes wrong fails the run, and is named (%#)", async (fault, code, words) => {
    const { run } = await sandboxed("claude", new CustomSandbox({ ...scripted(), ...fault }));
    expect((await run("go")).error).toEqual({ code, message: expect.stringContaining(words) });
  });

  test("that throws a TransientError has the run wait until it is back", async () => {
    const sound = scripted();
    let isDown = false;
    const engine = () => (isDown ? Promise.reject(new TransientError("sandbox_unavailable", "down")) : sound.engine());
    const probing = { address: "here", probeSeconds: 0.05, polled: false };
    const { agent, db, turn } = await sandboxed(
      "claude",
      new CustomSandbox({ ...sound, probe: undefined, probing, engine }),
    );
    await turn("go");
    isDown = true;
    const running = turn("go", { sessionId: "s2" });
    await eventually(async () => {
      const [{ id }] = await db.sql("SELECT id FROM runs WHERE session_id = 's2'");
      expect((await agent.getRun(id)).waitingFor?.code).toBe("sandbox_unavailable");
    });
    isDown = false;
    expect((await running).attempts).toBe(1);
  });

  test("is given a layout that follows the options, and refuses a bad one", () => {
    const { env, folders } = computerLayout({ env: { A: "1" }, workspaceBytes: 2 ** 20 });
    expect([env.A, folders[0]]).toEqual(["1", { path: "/workspace", bytes: 2 ** 20, mode: "0755" }]);
    expect(() => computerLayout({ env: { HOME: "/" } })).toThrow(refusal(/env.HOME/));
  });
});

describe("a custom store", () => {
  test.each([
    [{ ...new MemoryStore(), put() {}, get() {}, delete() {} }, /checkpoints.store: .* extends CheckpointStore/],
    [Object.assign(new MemoryStore(), { get: undefined }), /checkpoints.store.get: must be a method/],
    [Object.assign(new MemoryStore(), { location: undefined }), /checkpoints.store.location: must be a string/],
    [Object.assign(new MemoryStore(), { location: "postgres" }), /location: is that of the default store/],
  ])("that is incomplete or wrong is refused by name (%#)", (store, words) => {
    const { sandbox } = scriptedSandbox();
    expect(() => new ClaudeAgent({ id: "coder", sandbox, checkpoints: { store } })).toThrow(refusal(words));
  });
});

describeLocal("with a real harness", () => {
  test("a provider with only the required members carries turns, all of them cold", async () => {
    const { provider } = localSandbox();
    const { turn } = await sandboxed("codex", new CustomSandbox({ ...smallestOf(provider), list: provider.list }));
    await turn("$ echo one > a");
    const { tools, metadata } = await turn("$ cat a");
    expect(tools[0].result).toContain("one");
    expect(metadata.sandbox).toMatchObject({ provider: "smallest", resumed: false });
  });

  /** Enough that a pack does not travel in the database. */
  const LARGE = "$ head -c 2M /dev/urandom > big; echo kept > a";

  test.each([
    [true, 1],
    [false, 2],
  ])(
    "after an outage, a store with repeatablePut: %s has cost %i attempts",
    onceOn("true"),
    async (repeatablePut, attempts) => {
      const store = Object.assign(new MemoryStore(), { repeatablePut });
      const keys = [];
      store.put = (key, ...rest) =>
        keys.push(key) <= 2
          ? Promise.reject(new TransientError("checkpoint_store_failed", "busy"))
          : MemoryStore.prototype.put.call(store, key, ...rest);
      const { turn } = await sandboxed("codex", localSandbox(), { checkpoints: { store } });
      expect((await turn(LARGE)).attempts).toBe(attempts);
      expect(keys.filter((key) => key === keys[0])).toHaveLength(repeatablePut ? 2 : 1);
    },
  );

  test("a command that has only a custom store's location says that it cannot open it", async () => {
    const { turn, db } = await sandboxed("codex", localSandbox(), { checkpoints: { store: new MemoryStore() } });
    await turn(LARGE);
    const { problems } = await checkCheckpoints(new Checkpoints(await db.open(), {}));
    expect(problems[0].message).toContain('"memory:test", a custom store, which cannot be opened by its location');
  });

  test("a server reads a factory's sessions through the custom store that the factory names", async () => {
    const [db, model, sandbox] = [newDb(), await startModel(), localSandbox()];
    const store = Object.assign(new MemoryStore(), { shared: true });
    const factory = () => harnessAgent("codex", { model, db, sandbox, checkpoints: { store } });
    completed(await factory().run(LARGE, { sessionId: "s1" }));
    const api = await startApi({ db, agents: [new AgentFactory({ id: "coder", factory, checkpointStores: [store] })] });
    const { status, body } = await api.get("/filesystem/download?session_id=s1&path=a");
    expect({ status, body }).toEqual({ status: 200, body: "kept\n" });
  });
});
