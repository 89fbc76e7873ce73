import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { CustomSandbox, MemoryStore, smallestOf } from "../../../test/support/extensions.js";
import { describeLocal, localSandbox } from "../../../test/support/sandboxes.js";
import { TurnholdError } from "../../index.js";
import { testCheckpointStore, testProvider } from "../index.js";

/** Runs only the claim whose name holds these words. */
function runClaim(suite, make, words) {
  const claims = [];
  suite(make, (name, body) => name.includes(words) && claims.push(body));
  expect(claims).toHaveLength(1);
  return claims[0]();
}

test("a store that keeps the contract passes, and is left empty", async () => {
  const store = new MemoryStore();
  await testCheckpointStore(() => store);
  expect(store.values.size).toBe(0);
});

const { put, get } = MemoryStore.prototype;
const never = new AbortController().signal;
const secondHalf = (key) => key.split("/")[1];

test.each([
  ["ignores the range", "any range", (store) => ({ get: async (key) => store.values.get(key) })],
  [
    "writes the whole buffer behind a view",
    "any range",
    (store) => ({ put: (key, bytes, signal) => put.call(store, key, new Uint8Array(bytes.buffer), signal) }),
  ],
  [
    "gives null",
    "unknown or a deleted",
    (store) => ({ get: async (...args) => (await get.apply(store, args)) ?? null }),
  ],
  ["deletes nothing", "unknown or a deleted", () => ({ delete: async () => {} })],
  [
    "uses half of the key",
    "keeps apart",
    (store) => ({
      put: (key, ...rest) => put.call(store, secondHalf(key), ...rest),
      get: (key, ...rest) => get.call(store, secondHalf(key), ...rest),
    }),
  ],
  ["ignores the signal", "aborted", (store) => ({ put: (key, bytes) => put.call(store, key, bytes, never) })],
  ["fails its check", "own check", () => ({ check: () => Promise.reject(new Error("no access")) })],
  ["has no delete", "delete: must be a method", () => ({ delete: undefined })],
])("a store that %s fails", async (_, words, fault) => {
  const store = new MemoryStore();
  await expect(testCheckpointStore(() => Object.assign(store, fault(store)))).rejects.toThrow(words);
});

test("a store that fails is left empty too", async () => {
  const store = Object.assign(new MemoryStore(), { get: async () => Buffer.from("wrong") });
  await expect(testCheckpointStore(() => store)).rejects.toBeInstanceOf(AggregateError);
  expect(store.values.size).toBe(0);
});

test("testProvider says what it needs when it is given a provider, or always the same sandbox", async () => {
  const sandbox = localSandbox();
  for (const make of [() => sandbox, () => localSandbox().provider])
    await expect(testProvider(make)).rejects.toThrow("a function that makes a new Sandbox");
});

test("turnhold/testing loads no package", () => {
  const hook = `export const resolve = (name, _, next) => /^(\\.|node:|file:)/.test(name) ? next(name) : Promise.reject(name)`;
  const script = `(await import("node:module")).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    console.log(typeof (await import("./dist/testing/index.js")).testProvider)`;
  const options = { env: {}, encoding: "utf8" };
  expect(execFileSync(process.execPath, ["--input-type=module", "--eval", script], options)).toBe("function\n");
});

describeLocal("testProvider", () => {
  /** Makes sandboxes of a sound provider with some members replaced, and gives all that they have created. */
  function altered(change) {
    const [{ provider: sound }, created] = [localSandbox(), []];
    const create = (identity) => sound.create(identity).then(() => void created.push(identity));
    const left = async () => (await Promise.all(created.map(({ namespace }) => sound.list(namespace)))).flat();
    return { make: () => new CustomSandbox(change({ ...sound, create })), created, left };
  }

  test("passes a provider with only the required members, and leaves no computer", async () => {
    const { make, created, left } = altered(smallestOf);
    await testProvider(make);
    expect(created).not.toEqual([]);
    expect(await left()).toEqual([]);
  });

  test.each([
    [
      "names another engine each time",
      "the engine",
      () => ({ engine: async () => ({ id: crypto.randomUUID(), memoryBytes: 1 }) }),
    ],
    [
      "holds two computers of one name",
      "racing creations",
      (sound) => ({ list: async (namespace) => (await sound.list(namespace)).flatMap((one) => [one, { ...one }]) }),
    ],
    ["lists nothing", "a list holds", () => ({ list: async () => [] })],
    [
      "calls a busy computer lost",
      "racing connections",
      (sound) => ({
        connect: (id) => sound.connect(id).catch(() => Promise.reject(new TurnholdError("computer_lost", "gone"))),
      }),
    ],
    [
      "passes the host's variables on",
      "unprivileged",
      () => {
        let inner = localSandbox().provider;
        const fromHost = () => Object.entries(process.env).filter(([name]) => name.startsWith("TURNHOLD_CONTRACT"));
        return {
          create(identity) {
            inner = localSandbox({ env: Object.fromEntries(fromHost()) }).provider;
            return inner.create(identity);
          },
          connect: (id) => inner.connect(id),
        };
      },
      "a variable of the host's",
    ],
    [
      "only says that it has paused",
      "a pause freezes",
      (sound) => ({ pause: async () => true, find: async (id) => ({ ...(await sound.find(id)), state: "paused" }) }),
      "a process ran during the pause",
    ],
    [
      "finds what it has destroyed",
      "never started",
      (sound) => ({ find: async (id) => (await sound.find(id)) ?? { id, state: "stopped" } }),
    ],
  ])("fails a provider that %s, and leaves no computer", async (_, words, fault, message) => {
    const { make, left } = altered((sound) => ({ ...sound, ...fault(sound) }));
    await expect(runClaim(testProvider, make, words)).rejects.toMatchObject({
      name: "AssertionError",
      message: expect.stringContaining(message ?? ""),
    });
    expect(await left()).toEqual([]);
  });
});
