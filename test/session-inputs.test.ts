import { expect, test } from "vitest";
import { z } from "zod";
import { TurnholdClient } from "../src/client/index.js";
import { AgentFactory, ClaudeAgent } from "../src/index.js";
import { functionAgent, KEY, newDb, scratchDir, startModel } from "./support/agents.js";
import { startApi } from "./support/http.js";
import { png } from "./support/media.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { startReplica } from "./support/stored.js";
import { ALL_ONLY } from "./support/tiers.js";

const F = "/agents/f";
const REFUSED = { code: 1, stderr: expect.stringContaining('There is no session "s" to continue') };
const saying = (inputSchema?) =>
  new AgentFactory({
    id: "f",
    inputSchema,
    factory: ({ input }) =>
      functionAgent({ attachments: { maxCount: input.files ?? 1 } }, async () => ({ content: JSON.stringify(input) })),
  });

async function withFactory(inputSchema?) {
  const replica = await startReplica({ agents: [saying(inputSchema)] });
  const ada = await replica.as("ada");
  const say = async (session_id, factory_input?, headers?) =>
    JSON.parse((await ada.run(F, "hi", { session_id, factory_input }, headers)).body.content);
  return { ...replica, ada, say };
}

test("a run that gives no factory input gets its own session's, until another replaces it", async () => {
  const { say } = await withFactory();
  await say("a", { tone: "dry\0" });
  await say("b", { tone: "warm" });
  expect([await say("a"), await say("b"), await say("c")]).toEqual([{ tone: "dry\0" }, { tone: "warm" }, {}]);
  await say("a", { tone: "loud" });
  await say("b", {});
  expect([await say("a"), await say("b")]).toEqual([{ tone: "loud" }, {}]);
});

test("a retry that gives no factory input is the same request after the session's has changed", async () => {
  const { say } = await withFactory();
  await say("a", { tone: "dry" });
  await say("a", undefined, { "idempotency-key": "k" });
  await say("a", { tone: "loud" });
  expect(await say("a", undefined, { "idempotency-key": "k" })).toEqual({ tone: "dry" });
});

test("a session of release 0.1.0 has the newest factory input that one of its runs gave", async () => {
  const { say, db } = await withFactory();
  for (const input of [{ tone: "dry" }, { tone: "warm" }, {}]) await say("a", input);
  await db.sql("UPDATE sessions SET factory_input = NULL");
  expect(await say("a")).toEqual({ tone: "warm" });
});

test("another user's factory input is never built from, and a deleted session is not a missing input", async () => {
  const { say, ada, as } = await withFactory(z.object({ tone: z.string() }));
  await say("a", { tone: "dry" });
  const bob = await as("bob");
  expect((await bob.run(F, "hi", { session_id: "a" })).body.detail).toMatch(/^factory_input\.tone/);
  await ada.send("DELETE", "/sessions/a");
  expect((await ada.run(F, "hi", { session_id: "a", require_session: true })).body.error_type).toBe(
    "session_not_found",
  );
});

test("a factory's limits are those of what it builds for the session", async () => {
  const { say, ada } = await withFactory();
  await say("a", { files: 3 });
  const limits = async (query) => (await ada.send("GET", `${F}/limits?${new URLSearchParams(query)}`)).body;
  expect(await limits({ session_id: "a" })).toMatchObject({ max_attachments: 3, workspace_sources: [] });
  expect(await limits({ factory_input: '{"files":0}' })).toMatchObject({ max_attachments: 0 });
});

test("a sent attachment comes back byte for byte, and only a real picture is served as one", async () => {
  const api = await startApi();
  const client = new TurnholdClient({ url: await api.listen() });
  const large = Buffer.alloc(2 ** 20 + 7, "é");
  const files = [
    new File([png()], "shot.txt", { type: "text/plain" }),
    new File(["<script>1</script>"], "50% é?#.html", { type: "text/html" }),
    new File(["<svg/>"], "a.svg", { type: "image/svg+xml" }),
    new File([large], "false.png", { type: "image/png" }),
  ];
  const run = await client.agent("fn").run({ message: "fail", files });
  const served = [];
  for (const file of files) {
    const response = await client.sessions.attachment(run, file.name);
    expect(Buffer.from(await response.arrayBuffer()).equals(Buffer.from(await file.arrayBuffer()))).toBe(true);
    expect(Object.fromEntries(response.headers)).toMatchObject({
      "x-content-type-options": "nosniff",
      "content-security-policy": expect.stringContaining("sandbox"),
    });
    served.push(`${response.headers.get("content-type")} ${response.headers.get("content-disposition").split(";")[0]}`);
  }
  expect(served).toEqual(["image/png inline", ...Array(3).fill("application/octet-stream attachment")]);
  await expect(client.sessions.attachment(run, "other")).rejects.toMatchObject({ code: "file_not_found" });
});

test("an attachment is read only through its own session, by that session's user", async () => {
  const { ada, as } = await withFactory();
  const bob = await as("bob");
  const input_files = [{ filename: "a.txt", mime_type: "text/plain", content: "mine" }];
  const { run_id } = (await ada.run(F, "hi", { session_id: "a", input_files })).body;
  await bob.run(F, "hi", { session_id: "b" });
  const read = async (who, id) => (await who.send("GET", `/sessions/${id}/runs/${run_id}/attachments/a.txt`)).status;
  expect([await read(ada, "a"), await read(bob, "a"), await read(bob, "b")]).toEqual([200, 404, 404]);
});

test("the library gives an attachment back as a File", async () => {
  const agent = functionAgent({ db: newDb() }, async () => ({ content: "" }));
  const { runId } = await agent.run("hi", { files: [{ name: "a.csv", mediaType: "text/csv", content: "a,b" }] });
  const file = await agent.getAttachment(runId, "a.csv");
  expect([file.name, file.type, await file.text()]).toEqual(["a.csv", "text/csv", "a,b"]);
});

describeLocal("a factory's session with a workspace", () => {
  test(
    "gives its input to uploads, rewinds and forks, and its attachments to a fork that outlives it",
    ALL_ONLY,
    async () => {
      const [model, sandbox, built] = [await startModel(), localSandbox(), []];
      const factory = ({ input, sessionId }) => {
        built.push(`${sessionId} ${input.tier}`);
        return new ClaudeAgent({ apiKey: KEY, baseUrl: model.anthropicUrl, sandbox });
      };
      const api = await startApi({ agents: [new AgentFactory({ id: "f", factory })] });
      const url = await api.listen();
      const client = new TurnholdClient({ url });
      const agent = client.agent("f");
      const files = [new File(["kept"], "a.txt")];
      const first = await agent.run({ message: "hi", session_id: "s", factory_input: { tier: "old" }, files });
      const upload = (session_id, more?) =>
        agent.upload({ session_id, path: "b", content: "b", ...more }).then((run) => agent.wait(run));
      await upload("s", { factory_input: { tier: "new" } });
      built.length = 0;
      await upload("s");
      await api.call("POST", "/sessions/s/fork", { json: { session_id: "early", at: first.run_id } });
      await api.call("POST", "/sessions/s/fork", { json: { session_id: "empty", at: "start" } });
      await api.call("POST", "/sessions/early/rewind", { json: { to: "start" } });
      await agent.limits({ session_id: "empty" });
      expect(new Set(built)).toEqual(new Set(["s new", "early new", "empty new"]));

      // As release 0.1.0 left a fork.
      await client.sessions.fork("s", { session_id: "old" });
      const [bare] = await client.sessions.runs("old");
      await api.db.sql(`DELETE FROM attachments WHERE run_id = '${bare.run_id}'`);
      expect(await (await client.sessions.attachment(bare, "a.txt")).text()).toBe("kept");

      await client.sessions.delete("s");
      await expect(client.sessions.attachment(bare, "a.txt")).rejects.toMatchObject({ code: "file_not_found" });
      const [copy] = await client.sessions.runs("early");
      expect(await (await client.sessions.attachment(copy, "a.txt")).text()).toBe("kept");
      const args = [
        "upload",
        import.meta.filename,
        "--url",
        url,
        "--agent",
        "f",
        "--session",
        "s",
        "--require-session",
      ];
      expect(await startNode("dist/cli/main.js", args, {}, scratchDir()).exited).toMatchObject(REFUSED);
    },
  );
});

test("the CLI does not begin a session that it is told must exist", async () => {
  const api = await startApi();
  const args = ["run", "hi", "--url", await api.listen(), "--session", "s", "--require-session"];
  expect(await startNode("dist/cli/main.js", args, {}, scratchDir()).exited).toMatchObject(REFUSED);
  expect(await api.db.sql("SELECT FROM sessions")).toEqual([]);
});

test("the CLI's chat ends when its session has been deleted", async () => {
  const api = await startApi();
  const chat = startNode("dist/cli/main.js", ["chat", "--url", await api.listen(), "--session", "s"], {}, scratchDir());
  chat.child.stdin.write("one\n");
  await chat.printed(/\[session/);
  await api.call("DELETE", "/sessions/s");
  chat.child.stdin.end("two\n");
  expect(await chat.exited).toMatchObject(REFUSED);
  expect(await api.db.sql("SELECT FROM sessions")).toEqual([]);
});
