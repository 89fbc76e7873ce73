import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { collect } from "../../test/support/agents.js";
import { startGuest } from "../../test/support/checkpoint-guest.js";
import { newFileStore, rowCounts, signal } from "../../test/support/checkpoint-host.js";
import { filesRig } from "../../test/support/session-files.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { checkCheckpoints } from "../sessions/check.js";
import { bytesOf, textOf } from "../workspace/browse/names.js";

const paths = async (entries) => (await collect(entries)).map(({ path }) => path);
const codeOf = (work) =>
  work.then(
    () => "no error",
    ({ code }) => code,
  );

test("any name becomes well-formed text that names it again", () => {
  const piece = fc.oneof(
    fc.uint8Array({ maxLength: 4 }).map((bytes) => Buffer.from(bytes)),
    fc.constantFrom("é", "😀", "\uef80", "\uefff", "\ufffd").map((text) => Buffer.from(text)),
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const name = Buffer.concat(pieces).toString("latin1");
      expect([bytesOf(textOf(name)), textOf(name).isWellFormed()]).toEqual([name, true]);
    }),
  );
  expect(textOf("caf\xc3\xa9 \xe9")).toBe("café \uefe9");
});

test("files are listed, read by range, searched and archived as they were at any kept turn", async () => {
  const { rig, session, turn } = await filesRig();
  const first =
    await turn(`mkdir -p src/deep build empty; echo old > src/a.txt; echo build > .gitignore; echo needle > build/out
    head -c 2500K /dev/urandom > big; truncate -s 4M big; echo tail >> big; ln -s /etc link; printf 'needle\\0' > bin
    { seq 30000; echo 'a NeEdLe é, needle'; yes needle | head -20000; } > src/deep/hay; echo odd > $'\\xff'; chmod 750 $'\\xff'
    n=$(printf 'n%.0s' {1..200}); mkdir $n; ln -s $n/$n $n/$n`);
  await turn("echo new > src/a.txt; find . -exec touch -h -d @1700000000 {} +");

  expect(await paths(session.list("/workspace/src/"))).toEqual(["src/a.txt", "src/deep"]);
  expect(await paths(session.list("src", { recursive: true }))).toEqual(["src/a.txt", "src/deep", "src/deep/hay"]);
  expect(await paths(session.list("", { includeIgnored: false }))).not.toContain("build");
  expect(await session.stat("\uefff")).toMatchObject({
    type: "file",
    sizeBytes: 4,
    mode: 0o750,
    modifiedAt: new Date(1.7e12),
  });
  expect(await session.stat("link")).toMatchObject({ type: "symlink", target: "/etc" });
  expect([
    await session.read("src/a.txt").text(),
    await session.read("./src//a.txt", { at: first.runId }).text(),
  ]).toEqual(["new\n", "old\n"]);
  const big = readFileSync(`${rig.guest.workspace}/big`);
  for (const [offset, length] of [[0], [2 ** 20 - 1, 2], [2_500_000, 2 ** 21], [big.length, 1], [7, 0]]) {
    const expected = big.subarray(offset, length === undefined ? undefined : offset + length);
    expect((await session.read("big", { offset, length }).bytes()).equals(expected), `${offset}`).toBe(true);
  }

  const refusals = {
    file_not_found: [session.read("nope"), session.read("link/passwd"), session.archive("nope")],
    invalid_request: [
      ...["link", "src", "../runtime", "/runtime/x", "a\0"].map((path) => session.read(path)),
      session.read("big", { offset: -1 }),
      session.diff({ runId: first.runId, to: "latest" }),
    ],
    checkpoint_not_found: [session.read("big", { at: "yesterday" }), session.diff({ runId: crypto.randomUUID() })],
  };
  for (const [code, streams] of Object.entries(refusals)) {
    expect(await Promise.all(streams.map((stream) => codeOf(stream.bytes())))).toEqual(streams.map(() => code));
  }

  const hay = { path: "src/deep/hay", line: 30_001, snippet: "a NeEdLe é, needle", matchCount: 20_002 };
  expect(await session.search("needle")).toMatchObject({ matches: [hay], truncated: false });
  expect(await session.search("needle", { includeIgnored: true, limit: 1 })).toMatchObject({
    matches: [{ path: "build/out" }],
    truncated: true,
  });
  expect([(await session.search("E É,")).matches.length, (await session.search("n.*e")).matches.length]).toEqual([
    1, 0,
  ]);

  const copy = startGuest();
  execFileSync("tar", ["-xpzC", copy.workspace], { input: await session.archive().bytes(), ...copy.user });
  const below = async (guest) => (await guest.describe()).replace(/^.*\n/, "");
  expect(await below(copy)).toBe(await below(rig.guest));
});

test("a warm turn learns its changes and outputs without a query, and a read takes only the blocks that it needs", async () => {
  const store = newFileStore();
  const { db, rig, session, stage, turn } = await filesRig({ store });
  await turn(
    `mkdir -p wide vendor outputs; echo vendor > .gitignore; echo 1 > vendor/tracked
    (cd wide; seq 3000 | xargs touch); head -c 6M /dev/urandom > noise; echo small > zz`,
    "base",
  );
  await turn("echo 1 > vendor/new");
  const { results } = await stage("echo 2 | tee vendor/new vendor/tracked wide/1500 outputs/r.json; rm wide/7");
  const [queries, gets] = [vi.spyOn(db, "query"), vi.spyOn(store, "get")];
  expect((await results()).files).toEqual({
    changedFiles: [
      { path: "outputs/r.json", change: "added" },
      { path: "vendor/tracked", change: "modified" },
      { path: "wide/1500", change: "modified" },
      { path: "wide/7", change: "deleted" },
    ],
    changedFileCount: 4,
    outputs: [{ path: "outputs/r.json", mediaType: "application/json", sizeBytes: 2 }],
  });
  expect([queries.mock.calls, gets.mock.calls]).toEqual([[], []]);

  expect(await session.read("zz").text()).toBe("small\n");
  expect(gets.mock.calls.reduce((sum, [, { length }]) => sum + length, 0)).toBeLessThan(1.2 * 2 ** 20);
  await rig.delete();
});

test("a run lists the first thousand of its changes and outputs, however deep they lie", ALL_ONLY, async () => {
  const { session, turn, warnings } = await filesRig();
  const run = await turn(`mkdir outputs; (cd outputs; seq 1100 | xargs touch); echo '*.log' > .gitignore
    perl -e 'for (1..3000) { mkdir "z"; chdir "z" } open F, ">a.log"; open G, ">f"'`);
  expect([run.changedFiles.length, run.changedFileCount, run.outputs.length]).toEqual([1000, 1102, 1000]);
  expect(warnings).toEqual([expect.stringContaining("Some outputs")]);
  expect(await paths(session.changes({ path: "z" }))).toEqual([`${"z/".repeat(3000)}f`]);
});

test("outputs outlive their checkpoint and a repack, a reader follows one, and all goes with the session", async () => {
  const { db, rig, session, turn } = await filesRig({ keep: 1 });
  const first = await turn(`mkdir -p outputs/sub; echo outputs > .gitignore; head -c 9M /dev/urandom > a-scratch
    { printf '\\x89PNG\\r\\n\\x1a\\n'; head -c 100K /dev/urandom; } > outputs/chart.txt; echo '<b>' > outputs/sub/fake.png
    ln -s /etc/passwd outputs/link; echo same > outputs/same.csv; head -c 5M /dev/urandom > z-kept`);
  const [chart, kept] = ["outputs/chart.txt", "z-kept"].map((path) => readFileSync(`${rig.guest.workspace}/${path}`));
  expect(first.outputs.map(({ path, mediaType }) => `${path} ${mediaType}`)).toEqual([
    "outputs/chart.txt image/png",
    "outputs/same.csv text/csv",
    "outputs/sub/fake.png text/plain",
  ]);
  const [stale, unread] = [await session.view({ at: "latest" }), await session.view({ at: "latest" })];
  const second = await turn("rm a-scratch outputs/chart.txt; echo same > outputs/same.csv; chmod +x outputs/sub/*");
  expect(second.outputs).toMatchObject([{ path: "outputs/same.csv" }]);
  expect((await rig.checkpoints.collect(signal)).freedBytes).toBeGreaterThan(7 << 20);
  expect(await codeOf(stale.open("a-scratch").then((file) => collect(file.read())))).toBe("checkpoint_not_found");
  expect(Buffer.concat(await collect((await unread.open("z-kept")).read())).equals(kept)).toBe(true);

  await turn("rm z-kept");
  expect((await rig.checkpoints.collect(signal)).repackedPacks).toBeGreaterThan(0);
  expect(await codeOf(session.stat("", { at: first.runId }))).toBe("checkpoint_not_found");
  expect((await session.readOutput(first.runId, "outputs/chart.txt").bytes()).equals(chart)).toBe(true);
  expect([(await session.outputs()).length, await session.outputs(second.runId)]).toEqual([
    4,
    [{ ...second.outputs[0], runId: second.runId }],
  ]);
  expect(await codeOf(session.readOutput(second.runId, "outputs/chart.txt").bytes())).toBe("file_not_found");

  await rig.delete();
  await rig.checkpoints.collect(signal);
  expect(Object.values(await rowCounts(db))).toEqual([0, 0, 0, 0, 0, 0]);
});

test("a session's outputs stop at their limit, warm or cold, and what is over it is still committed", async () => {
  const { rig, session, turn, warnings } = await filesRig({ maxTotalOutputBytes: 10 });
  const listed = async (script) => (await turn(script)).outputs.map(({ path }) => path.slice("outputs/".length));
  expect(await listed("mkdir outputs; cd outputs; printf 1234 > a")).toEqual(["a"]);
  expect(warnings).toEqual([]);
  expect(await listed("cd outputs; printf 1234567 > b; printf 1234 > c; truncate -s 1M d")).toEqual(["c"]);
  await rig.goCold();
  expect(await listed("cd outputs; printf 123 > a; printf 12 > e")).toEqual(["e"]);
  expect(warnings).toEqual(Array(2).fill(expect.stringContaining("Raise checkpoints.maxTotalOutputBytes")));
  expect(await session.read("outputs/b").text()).toBe("1234567");
});

test("a check finds damage to an output whose checkpoint has gone", async () => {
  const store = newFileStore();
  const { db, rig, turn } = await filesRig({ store, keep: 1 });
  await turn("mkdir outputs");
  const others = store.files();
  const { runId } = await turn("head -c 100K /dev/urandom > outputs/a");
  const [pack] = store.files().filter((path) => !others.includes(path));
  await turn("rm outputs/a");
  const problems = async () => (await checkCheckpoints(rig.checkpoints)).problems.filter((problem) => problem.runId);
  expect((await checkCheckpoints(rig.checkpoints)).problems).toEqual([]);

  const bytes = readFileSync(pack);
  writeFileSync(pack, Buffer.from(bytes).fill(0, 50_000, 50_100));
  expect(await problems()).toEqual([{ sessionId: rig.id, runId, message: expect.stringContaining("damaged") }]);
  writeFileSync(pack, bytes);
  await db.query("UPDATE output_segments SET used = '\\x00'");
  expect(await problems()).toMatchObject([{ runId, message: expect.stringContaining("none of its segments") }]);
});

test("forks that are made beside turns and a collector are whole once their parent has gone", async () => {
  const { rig, session, turn } = await filesRig({ keep: 1 });
  const rewrite = () => turn("head -c 200K /dev/urandom > data; echo $RANDOM > $RANDOM; sha256sum < data > sum");
  await rewrite();
  const forks = [];
  for (let round = 0; round < 8; round++) {
    let going = true;
    const meanwhile = async (work) => {
      do await work();
      while (going);
    };
    await Promise.all([
      (round < 7 ? rewrite() : rig.delete()).finally(() => (going = false)),
      meanwhile(() => rig.checkpoints.collect(signal)),
      meanwhile(() =>
        session.fork().then(
          (fork) => forks.push(fork),
          ({ code }) => expect(code).toBe("session_not_found"),
        ),
      ),
    ]);
  }
  await rig.checkpoints.collect(signal);
  expect(await checkCheckpoints(rig.checkpoints)).toMatchObject({ checkpoints: forks.length, problems: [] });
  for (const fork of [forks[0], forks.at(-1)]) {
    expect(await fork.read("sum").text()).toContain(hash("sha256", await fork.read("data").bytes()));
  }
});
