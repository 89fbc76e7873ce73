import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collect, completed } from "./support/agents.js";
import { tarOf } from "./support/archives.js";
import { chunk, DATA, extent, file, folder, part, tree } from "./support/captures.js";
import { captureOf, ending, line, PLAIN_CAPTURE, withScriptedGuest } from "./support/scripted-guest.js";
import { ALL_ONLY } from "./support/tiers.js";

const MiB = 2 ** 20;

setFlagsFromString("--expose-gc");
const gc = runInNewContext("gc");
function heldBytes() {
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const awkward = fc.oneof(fc.constantFrom("", "\0", "\ud83d", "\\u0000", "__proto__"), fc.string({ unit: "binary" }));
const notANumber = fc.oneof(awkward, fc.constantFrom(null, -1, 0.5, 1e300, [], {}));
const ROUTES = ["hello", "restore", "unpack", "turn", "capture"];

test("any lie on any route fails that turn and commits nothing, while another session goes on", async () => {
  const { db, turn, runWith, recoveryPoint, computers } = await withScriptedGuest({ warmComputerSeconds: 0 });
  const kept = (await turn("go")).metadata.sandbox.checkpointId;
  const good = { hello: line({ gatewayPort: 1 }), turn: line(ending()), capture: PLAIN_CAPTURE };
  const replying = (route, reply) => [route, { reply }];
  const lies = fc.oneof(
    fc
      .tuple(fc.constantFrom(...ROUTES), fc.oneof(fc.uint8Array({ minLength: 1 }), fc.jsonValue().map(line)))
      .map((it) => replying(...it)),
    fc
      .tuple(fc.constantFrom(...Object.keys(good)), fc.nat())
      .map(([route, at]) => replying(route, good[route].slice(0, at % good[route].length))),
    fc
      .constantFrom(...Object.keys(good))
      .map((route) => replying(route, Buffer.concat([good[route], good[route]].map((it) => Buffer.from(it))))),
    fc.tuple(fc.nat(PLAIN_CAPTURE.length - 5), fc.integer({ min: 1, max: 255 })).map(([at, bits]) =>
      replying(
        "capture",
        PLAIN_CAPTURE.map((byte, index) => (index === at ? byte ^ bits : byte)),
      ),
    ),
    notANumber.map((memoryBytes) => replying("turn", line({ ...ending(), memoryBytes }))),
    notANumber.map((gatewayPort) => replying("hello", line({ gatewayPort }))),
    fc
      .tuple(fc.constantFrom(...ROUTES), fc.constantFrom("lease_lost", "computer_lost", "closed", "", 7))
      .map(([route, code]) => [route, { reply: good[route], outcome: { failure: { code, message: "" } } }]),
  );
  await fc.assert(
    fc.asyncProperty(lies, async ([route, { reply, outcome = {} }]) => {
      const lie = ({ channel }) => {
        channel.trailer = Buffer.from(JSON.stringify(outcome));
        return reply;
      };
      const [run] = await Promise.all([
        runWith({ [route]: lie }, { files: [Buffer.from("x")] }),
        turn("go", { sessionId: "s2" }),
      ]);
      expect(run).toMatchObject({ status: "ERROR", attempts: 1, error: { code: "guest_misbehaved" } });
    }),
    { seed: 2, numRuns: 40 },
  );
  expect((await runWith({ turn: () => line(ending({ nativeId: "another-one" })) })).error.code).toBe(
    "native_state_missing",
  );
  expect([await recoveryPoint(), await computers()]).toEqual([kept, []]);
  expect(await db.sql("SELECT id FROM checkpoints WHERE session_id = 's1'")).toEqual([{ id: kept }]);
  completed(await runWith({}));
});

test("any text in a well-formed reply is stored and read back, and breaks nothing", async () => {
  const { agent, runWith } = await withScriptedGuest();
  await fc.assert(
    fc.asyncProperty(
      fc.array(awkward, { minLength: 5, maxLength: 5 }),
      fc.boolean(),
      async ([a, b, c, d, e], fails) => {
        const call = { id: `1${a}`, name: b, args: { [`k${c}`]: d } };
        const turn = ({ channel }) => {
          const failure = { code: "harness_failed", message: e };
          if (fails) channel.trailer = Buffer.from(JSON.stringify({ failure }));
          return [
            { type: "toolCompleted", id: "never started", result: a, isError: false },
            { type: "toolStarted", ...call },
            { type: "text", text: c },
            { type: "usage", usage: { inputTokens: 9, outputTokens: 9, cacheReadTokens: 0, cacheWriteTokens: 0 } },
            ending({ content: e, harnessVersion: a, model: b }),
          ]
            .map(line)
            .join("");
        };
        const run = await agent.getRun((await runWith({ turn })).runId);
        expect(run).toMatchObject({ status: fails ? "ERROR" : "COMPLETED", tools: [call], usage: { inputTokens: 0 } });
        expect(fails ? run.error.message : run.content).toBe(e);
        await agent.session("s1").checkpoints();
      },
    ),
    { seed: 3, numRuns: 25 },
  );
});

test(
  "a reply without end is cut off early on every route, and a lying set-up leaves the session unbegun",
  ALL_ONLY,
  async () => {
    const { runWith, recoveryPoint, model } = await withScriptedGuest({
      checkpoints: { maxBytes: 4 * MiB, maxHomeBytes: 4 * MiB },
    });
    let sent = 0;
    const endless =
      (piece, first = "") =>
      async ({ channel }) => {
        const closed = once(channel, "close");
        channel.write(first);
        for (sent = 0; sent < 256 * MiB && !channel.destroyed; sent += piece.length)
          await Promise.race([new Promise((written) => channel.write(piece, written)), closed]);
      };
    const noise = Buffer.alloc(MiB, "x");
    const workspace = { archive: await tarOf([{ name: "a" }]), setup: "true" };
    const ran = { exitCode: 0, stdout: "", stderr: "", timedOut: false, truncated: false };
    for (const routes of [
      ...["hello", "unpack", "exec", "trim", "capture"].map((route) => ({ [route]: endless(noise) })),
      ...["", line(ran) + line(ran), line({ ...ran, exitCode: "0" })].map((reply) => ({ exec: () => reply })),
    ]) {
      expect((await runWith(routes, { workspace })).error.code).toBe("guest_misbehaved");
      expect([sent < 8 * MiB, await recoveryPoint()]).toEqual([true, null]);
    }
    const large = captureOf([chunk(noise)]);
    const [header, block] = [large.subarray(0, 8), large.subarray(large.indexOf("xxxx") - 15).subarray(0, MiB + 15)];
    for (const [code, routes] of [
      ["guest_misbehaved", { turn: endless(noise) }],
      ["limit_reached", { turn: endless(line({ type: "text", text: noise.toString() })) }],
      ["checkpoint_too_large", { capture: endless(block, header) }],
    ]) {
      expect((await runWith(routes, { workspace })).error.code).toBe(code);
      expect(sent).toBeLessThan(40 * MiB);
    }
    expect(model.requests).toEqual([]);
  },
);

/** Each level holds the one below under each of the names, and whatever `beside` gives. */
function nested(levels, names, beside = () => []) {
  const objects = [DATA, tree(file("f", extent(DATA)))];
  for (let n = 0; n < levels; n++)
    objects.push(tree(...names.map((name) => folder(name, objects.at(-1))), ...beside()));
  return objects;
}

const asOutputs = (objects) => () =>
  captureOf([...objects, tree(file("a", extent(DATA)), folder("outputs", objects.at(-1)))]);

test("a run's changes and outputs are those of its tree, whatever that calls a file", async () => {
  const { agent, runWith } = await withScriptedGuest();
  const session = agent.session("s1");
  const byte = fc.integer({ min: 1, max: 255 }).filter((code) => code !== 0x2f);
  const name = fc.array(byte, { minLength: 1 }).map((codes) => `n${String.fromCharCode(...codes)}`);
  const seconds = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
  const files = fc.uniqueArray(fc.tuple(name, seconds, fc.nat(0o7777), fc.constantFrom(1, 2 ** 52)), {
    selector: ([it]) => it,
    minLength: 1,
  });
  await fc.assert(
    fc.asyncProperty(files, async (given) => {
      await runWith({});
      const entries = given
        .map(([name, seconds, mode, length]) => ({
          ...file(name, { length }),
          mode,
          mtime: { seconds, nanoseconds: 0 },
        }))
        .sort((a, b) => (a.name < b.name ? -1 : 1));
      const link = { ...file("z"), type: "symlink", target: "/etc/passwd" };
      const run = completed(await runWith({ capture: asOutputs([DATA, tree(...entries, link)]) }));
      const listed = await collect(session.list("outputs"));
      const lengths = entries.map(({ extents }) => extents[0].length);
      expect(listed.slice(0, -1).map(({ sizeBytes }) => sizeBytes)).toEqual(lengths);
      expect(listed.at(-1).path).toBe("outputs/z");
      // The large ones are past what a session's outputs may come to.
      expect(run.outputs.map(({ path, sizeBytes }) => [path, sizeBytes])).toEqual(
        listed.filter((_, at) => lengths[at] === 1).map(({ path }) => [path, 1]),
      );
      expect(/maxTotalOutputBytes/.test(run.metadata.warnings)).toBe(lengths.some((length) => length > 1));
      expect(run.changedFiles.at(-1)).toEqual({ path: "outputs/z", change: "added" });
      for (const { path } of run.outputs)
        expect(await buffer(session.readOutput(run.runId, path, { length: 1 }))).toEqual(Buffer.of(0));
    }),
    { seed: 4, numRuns: 10 },
  );
});

test(
  "trees that are too deep to go through commit, and each reader refuses them in little memory",
  ALL_ONLY,
  async () => {
    const { agent, runWith } = await withScriptedGuest();
    const session = agent.session("s1");
    const links = Array.from({ length: 4000 }, (_, n) => ({ ...file(`l${1000 + n}`), type: "symlink", target: "t" }));
    for (const [words, objects] of [
      [/path of over/, nested(2000, ["n".repeat(255)])],
      [/large folders/, nested(100, ["a"], () => links)],
    ]) {
      const run = completed(await runWith({ capture: asOutputs(objects) }));
      expect(run.metadata.warnings).toEqual([
        expect.stringContaining("outputs"),
        expect.stringContaining("changed files"),
      ]);
      const before = heldBytes();
      let seen = 0;
      const watch = () => seen++ % 40 === 30 && expect(heldBytes() - before).toBeLessThan(150 * MiB);
      await expect(collect(session.list("", { recursive: true }), watch)).rejects.toThrow(words);
      if (objects.length > 1000) {
        for (const read of [() => buffer(session.archive()), () => buffer(session.diff()), () => session.search("x")])
          await expect(read()).rejects.toMatchObject({
            code: "invalid_request",
            message: expect.stringMatching(words),
          });
      }
      expect(String(await buffer(session.read("a")))).toBe("data");
    }
  },
);

test(
  "a wide tree and one that multiplies itself are read whole, and a reader stops when it is told to",
  ALL_ONLY,
  async () => {
    const { agent, runWith } = await withScriptedGuest();
    const session = agent.session("s1");
    const parts = [1, 2].map((n) =>
      part(...Array.from({ length: 2000 }, (_, at) => file(`${n * 10_000 + at}`, extent(DATA)))),
    );
    for (const [count, objects] of [
      [4000, [DATA, ...parts, tree(folder("wide", ...parts))]],
      [2048, nested(11, ["a", "b"])],
    ]) {
      await runWith({});
      const run = completed(await runWith({ capture: asOutputs(objects) }));
      expect([run.changedFileCount, run.changedFiles.length, run.outputs.length]).toEqual([count, 1000, 1000]);
      expect(String(await buffer(session.diff({ runId: run.runId }))).match(/^\+data$/gm)).toHaveLength(count);
      expect(String(gunzipSync(await buffer(session.archive("outputs")))).match(/data/g)).toHaveLength(count);
      expect(await session.search("data", { limit: 5 })).toMatchObject({ truncated: true, matches: { length: 5 } });
    }
    // Half a million entries, which an ignore rule keeps out of the run's own list.
    const [rule, many] = [chunk("many\n"), nested(17, ["a", "b"])];
    const top = tree(file(".gitignore", extent(rule)), folder("many", many.at(-1)));
    completed(await runWith({ capture: () => captureOf([rule, ...many, top]) }));
    for (const read of ["list", "archive"]) {
      const stop = new AbortController();
      const options = { includeIgnored: true, signal: stop.signal, ...(read === "list" && { recursive: true }) };
      await expect(collect(session[read]("many", options), () => stop.abort())).rejects.toMatchObject({
        name: "AbortError",
      });
    }
  },
);
