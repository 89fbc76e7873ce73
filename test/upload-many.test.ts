import { randomBytes } from "node:crypto";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { multipart } from "../src/client/multipart.js";
import { AgentServer } from "../src/index.js";
import { collect, completed, sandboxed, scratchDir } from "./support/agents.js";
import { zipOf } from "./support/archives.js";
import { writeFiles } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { withScriptedGuest } from "./support/scripted-guest.js";
import { filesRig } from "./support/session-files.js";
import { ALL_ONLY } from "./support/tiers.js";

async function served(made) {
  const server = new AgentServer({ agents: [made.agent], logger: false });
  const { url } = await server.listen({ port: 0 });
  onTestFinished(() => server.close());
  const session = made.agent.session("s1");
  const post = (body, query = "") =>
    fetch(`${url}/agents/coder/uploads?session_id=s1${query}`, { method: "POST", body });
  const paths = async () =>
    (await collect(session.list("", { recursive: true })))
      .filter(({ type }) => type === "file")
      .map(({ path }) => path);
  return { ...made, url, session, post, paths, client: new TurnholdClient({ url }) };
}

const inSandbox = async () => served(await sandboxed("claude", localSandbox()));
const part = (name, text = "x") => ["files", new File([text], name)];

describeLocal("many files in one request", () => {
  test("are one run, arrive byte for byte, and are all held back by one file's conflict", async () => {
    const { client, session, paths } = await inSandbox();
    const coder = client.agent("coder");
    const upload = async (files, options?) => coder.wait(await coder.upload({ session_id: "s1", files }, options));
    const large = randomBytes(3 << 20);
    const files = [
      ...Array.from({ length: 1200 }, (_, n) => ({ path: `many/${n}`, content: `${n}`, if_version: "absent" })),
      { path: 'é "q"\r\n', content: "\r\n--\r\n", executable: true },
      { path: "empty", content: "" },
      { path: "large", content: large },
      { path: "lib", content: zipOf([{ name: "top/z", content: "zipped" }]), extract: true, strip_components: 1 },
    ];
    const run = await upload(files, { idempotencyKey: "k" });
    expect(run).toMatchObject({ status: "COMPLETED", changed_file_count: 1204 });
    expect((await upload(files, { idempotencyKey: "k" })).run_id).toBe(run.run_id);
    const texts = await Promise.all(["many/1199", 'é "q"\r\n', "empty", "lib/z"].map((it) => session.read(it).text()));
    expect(texts).toEqual(["1199", "\r\n--\r\n", "", "zipped"]);
    expect(large.equals(await session.read("large").bytes())).toBe(true);
    expect((await session.stat('é "q"\r\n')).mode).toBe(0o755);

    const refused = await upload([{ path: "new", content: "x" }, files[7]]);
    expect(refused).toMatchObject({ error_type: "file_conflict", content: expect.stringContaining('"many/7"') });
    expect(await paths()).not.toContain("new");
    expect(await client.sessions.runs("s1")).toHaveLength(2);
  });

  test("keep their names in a plain form, and the command line sends a folder so", async () => {
    const { post, paths, url, client } = await inSandbox();
    const form = new FormData();
    for (const name of ["a.txt", 'q "1%20"\r\n', "sub/é.txt"]) form.append("files", new Blob([name]), name);
    expect(await (await post(form, "&path=in")).json()).toMatchObject({ status: "COMPLETED" });

    const cwd = writeFiles(scratchDir(), { one: "1", "dir/two": "2", "dir/deep/three": "3", "linked/x": "" });
    symlinkSync("../one", join(cwd, "linked/out"));
    const upload = (...args) =>
      startNode("dist/cli/main.js", ["upload", ...args, "--session", "s1", "--url", url], {}, cwd).exited;
    const [sent, refused] = await Promise.all([upload("one", "dir"), upload("linked")]);
    expect(sent).toMatchObject({ code: 0, stdout: "Session s1: 3 files changed.\n" });
    expect(refused.stderr).toContain("linked/out is a link");
    expect(await paths()).toEqual(["dir/deep/three", "dir/two", "in/a.txt", 'in/q "1%20"\r\n', "in/sub/é.txt", "one"]);
    expect(await client.sessions.runs("s1")).toHaveLength(2);
  });

  test(
    "that were a session's first run can be undone over HTTP, and a source's first from the command line",
    ALL_ONLY,
    async () => {
      const { client, session, paths, agent, url } = await inSandbox();
      completed(await session.upload([{ path: "a", content: "x" }]));
      const rewind = await client.agent("coder").wait(await client.sessions.rewind("s1", { to: "start" }));
      expect(rewind).toMatchObject({ status: "COMPLETED", changed_files: [{ path: "a", change: "deleted" }] });
      expect(await paths()).toEqual([]);

      const workspace = { archive: zipOf([{ name: "given", content: "x" }]) };
      completed(await agent.run("$ rm given; touch made", { sessionId: "s2", workspace }));
      expect(
        (await startNode("dist/cli/main.js", ["sessions", "rewind", "s2", "start", "--url", url]).exited).code,
      ).toBe(0);
      expect((await collect(agent.session("s2").list())).map(({ path }) => path)).toEqual(["given"]);
    },
  );
});

test("a form that is wrong anywhere is refused with its cause, and leaves no bytes, run or session", async () => {
  const { post, db } = await served(await withScriptedGuest({ checkpoints: { maxBytes: 1000 } }));
  const whole = multipart({}, [part("a"), part("b", "y".repeat(200))]);
  const cut = (length) => whole.slice(0, length, whole.type);
  const two = [{ path: "a" }, { path: "b" }];
  for (const [body, status, words, query] of [
    [multipart({ manifest: two }, [part("a")]), 400, "fewer files than the 2"],
    [multipart({ manifest: two }, [part("a"), part("b"), part("c")]), 400, "more files than the 2"],
    [multipart({ manifest: "[{" }, [part("a")]), 400, "not valid JSON"],
    [multipart({ manifest: " ".repeat(3 << 20) }, []), 413, "manifest is larger"],
    [multipart({ manifest: [{ path: "a", ifVersion: "any" }] }, [part("a")]), 400, "ifVersion"],
    [multipart({ manifest: [{ path: "../up" }] }, [part("a")]), 400, '"../up": path: must stay within'],
    [multipart({ session_id: "s2" }, [part("a")]), 400, '"session_id" in the wrong place'],
    [multipart({}, [part("a"), part("a")]), 400, 'two files for "a"'],
    [multipart({}, [part("a"), part("big", "x".repeat(1000))]), 413, 'With "big"'],
    [multipart({}, []), 400, "no files"],
    [cut(-100), 400, "not valid multipart"],
    [cut(-3), 400, "not valid multipart"],
    [cut(-300), 400, "not valid multipart"],
    [cut(0), 400, "not valid multipart"],
    [whole.slice(0, undefined, "multipart/form-data"), 400, "not valid multipart"],
    [whole, 404, "s1", "&require_session=true"],
  ]) {
    const response = await post(body, query);
    expect([response.status, (await response.json()).detail]).toEqual([status, expect.stringContaining(words)]);
  }
  expect(await db.sql("SELECT FROM uploads UNION ALL SELECT FROM sessions")).toEqual([]);
});

test("uploads cost no turn its checkpoint or its diff, and are themselves bounded", async () => {
  const { session, turn } = await filesRig({ keep: 2 });
  const uploads = async (count) => {
    for (let n = 0; n < count; n++) await turn("date +%N >> uploaded", "upload");
  };
  const kept = async () => (await session.checkpoints()).map(({ kind, runIndex }) => `${kind} ${runIndex}`);
  await turn("touch one");
  await uploads(2);
  const { runId } = await turn("touch two");
  await uploads(4);
  expect(await kept()).toEqual(["turn 1", "upload 3", "turn 4", "upload 7", "upload 8"]);
  expect(await collect(session.changes({ runId }))).toEqual([{ path: "two", change: "added" }]);
  await turn();
  await turn();
  expect(await kept()).toEqual(["upload 7", "upload 8", "turn 9", "turn 10"]);
});
