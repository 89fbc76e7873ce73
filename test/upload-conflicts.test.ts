import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { AgentServer } from "../src/index.js";
import { collect, completed, eventually, gate, sandboxed, scratchDir } from "./support/agents.js";
import { zipOf } from "./support/archives.js";
import { writeFiles } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const conflict = (words) => ({ code: "file_conflict", message: expect.stringMatching(words) });

async function withSession(options?) {
  const made = await sandboxed("claude", localSandbox(), options);
  const session = made.agent.session("s1");
  return { ...made, session, upload: (...files) => session.upload(files), text: (path) => session.read(path).text() };
}

describeLocal("an upload", () => {
  test("keeps the mode of the file that it replaces, unless it brings its own", async () => {
    const { session, upload } = await withSession();
    completed(await upload(...["a", "b", "c"].map((path) => ({ path, content: "1", executable: true }))));
    completed(
      await upload(
        { path: "a", content: "2" },
        { path: ".", content: zipOf([{ name: "b", mode: 0, content: "2" }]), extract: true },
        { path: "c", content: "2", executable: false },
        { path: "d", content: "2" },
      ),
    );
    expect((await collect(session.list())).map(({ mode }) => mode)).toEqual([0o755, 0o755, 0o644, 0o644]);
  });

  test("with ifVersion writes over that version alone, and a conflict changes nothing", async () => {
    const { session, upload, text, recoveryPoint, computers } = await withSession();
    completed(await upload({ path: "a", content: "one", ifVersion: "absent" }));
    const read = session.read("a");
    const { version } = await read.stat();
    completed(await upload({ path: "a", content: "two", ifVersion: version }));
    expect(await read.text()).toBe("one");

    const before = [await recoveryPoint(), await computers()];
    for (const [file, words] of [
      [{ path: "a", ifVersion: version }, `"a" is no longer .* but at version ${(await session.stat("a")).version}`],
      [{ path: "a", ifVersion: "absent" }, '"a" already exists'],
      [{ path: "b", ifVersion: version }, '"b" does not exist'],
    ]) {
      const refused = await upload({ path: "innocent", content: "x" }, { ...file, content: "three" });
      expect(refused.error).toEqual(conflict(words));
    }
    expect([await recoveryPoint(), await computers()]).toMatchObject([before[0], [{ id: before[1][0].id }]]);
    expect(await text("a")).toBe("two");
    await expect(upload({ path: "a", content: "", ifVersion: null })).rejects.toThrow(/"absent" or "any"/);
  });

  test.for([50, 1])(
    "that waited behind a turn does not replace its work, with %i checkpoints kept",
    onceOn("50"),
    async (keep) => {
      const held = gate();
      const script = async ({ prompt }) => void (prompt.startsWith("hold") && (await held.opened));
      const { turn, upload, text, db, model } = await withSession({ script, checkpoints: { keep } });
      const workspace = {
        setup: "echo '*.log' > .gitignore; for f in edited gone forced other; do echo old > $f; done",
      };
      const running = turn("hold\n$ echo agent | tee edited forced new.log; rm gone", { workspace });
      await eventually(() => expect(model.requests).toHaveLength(1));
      const uploads = [];
      for (const file of [
        { path: "edited" },
        { path: "gone" },
        { path: ".", content: zipOf([{ name: "new.log", content: "mine" }]), extract: true },
        { path: "forced", ifVersion: "any" },
        { path: "other" },
      ]) {
        uploads.push(upload({ content: "mine", ...file }));
        await eventually(async () => expect(await db.sql("SELECT FROM runs")).toHaveLength(uploads.length + 1));
      }
      held.open();
      const { runId } = await running;
      expect((await Promise.all(uploads)).map(({ error }) => error)).toEqual([
        conflict(`"edited" was written by run ${runId}`),
        conflict('"gone" was deleted'),
        conflict('"new.log" was written'),
        undefined,
        undefined,
      ]);
      expect(await Promise.all(["edited", "forced", "other"].map(text))).toEqual(["agent\n", "mine", "mine"]);
      completed(await upload({ path: "edited", content: "now that the turn has been seen" }));
    },
  );

  test("that waited behind another upload replaces its file", async () => {
    const held = gate();
    const { turn, upload, text, db, model } = await withSession({ script: () => held.opened });
    const runs = [turn("hold")];
    await eventually(() => expect(model.requests).toHaveLength(1));
    for (const content of ["first", "second"]) {
      runs.push(upload({ path: "a", content }).then(completed));
      await eventually(async () => expect(await db.sql("SELECT FROM runs")).toHaveLength(runs.length));
    }
    held.open();
    await Promise.all(runs);
    expect(await text("a")).toBe("second");
  });

  test("takes its version from a listing, over HTTP and from the command line", ALL_ONLY, async () => {
    const { agent, session, upload, text } = await withSession();
    completed(await upload({ path: "a", content: "one" }));
    const server = new AgentServer({ agents: [agent], logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    const client = new TurnholdClient({ url });
    const coder = client.agent("coder");
    const [{ version: if_version }] = (await client.files.entries({ session_id: "s1" })).entries;
    const send = async () => coder.wait(await coder.upload({ session_id: "s1", path: "a", content: "2", if_version }));
    expect([await send(), await send()]).toMatchObject([{ status: "COMPLETED" }, { error_type: "file_conflict" }]);

    const cwd = writeFiles(scratchDir(), { a: "three" });
    chmodSync(join(cwd, "a"), 0o755);
    const turnhold = (...args) => startNode("dist/cli/main.js", [...args, "--url", url], {}, cwd).exited;
    const [stale, folder, file] = await Promise.all([
      turnhold("upload", "a", "--session", "s1", "--if-version", if_version),
      turnhold("sessions", "files", "s1"),
      turnhold("sessions", "files", "s1", "a"),
    ]);
    const { version } = await session.stat("a");
    expect([folder.stdout, file.stdout]).toEqual(Array(2).fill(`${version}\ta\n`));
    expect(stale).toMatchObject({ code: 1, stderr: expect.stringMatching(/file_conflict.*--if-version/) });
    expect((await turnhold("upload", "a", "--session", "s1", "--if-version", version)).code).toBe(0);
    expect([await text("a"), (await session.stat("a")).mode]).toEqual(["three", 0o755]);
  });
});
