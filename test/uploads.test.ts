import { once } from "node:events";
import { createReadStream, openAsBlob, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { HttpListener } from "../src/server/listener.js";
import { eventually, scratchDir } from "./support/agents.js";
import { withScriptedGuest } from "./support/scripted-guest.js";

const stored = async (db) =>
  (await db.sql("SELECT (SELECT count(*) FROM uploads) + (SELECT count(*) FROM runs) AS n"))[0].n;

test("a file that is missing, has changed, is given twice or stalls is refused, and nothing is kept", async () => {
  const { agent, db } = await withScriptedGuest();
  const path = join(scratchDir(), "log");
  writeFileSync(path, "one");
  const changed = await openAsBlob(path);
  writeFileSync(path, "one more");
  const upload = (second, options?) =>
    agent.session("s1").upload(
      [
        { path: "a", content: "x" },
        { path: "b", ...second },
      ],
      options,
    );
  for (const [words, second] of [
    [/ENOENT/, () => ({ content: createReadStream(`${path}.missing`) })],
    [/is not being written/, () => ({ content: changed })],
    [/other than bytes/, () => ({ content: Readable.from([{ row: 1 }]) })],
    [/two files for "a"/, () => ({ path: "./a", content: "y" })],
  ]) {
    await expect(upload(second())).rejects.toMatchObject({
      code: "invalid_request",
      message: expect.stringMatching(words),
    });
  }
  const missing = () => createReadStream(`${path}.missing`);
  await expect(agent.run("go", { files: [{ content: missing() }] })).rejects.toThrow(/ENOENT/);
  await expect(agent.run("go", { workspace: { archive: missing() } })).rejects.toThrow(/ENOENT/);
  const stop = new AbortController();
  const stalled = upload({ content: new PassThrough() }, { signal: stop.signal });
  await eventually(async () => expect(await stored(db)).toBe(1));
  stop.abort();
  await expect(stalled).rejects.toMatchObject({ name: "AbortError" });
  expect(await stored(db)).toBe(0);
});

test("a user whose unfinished uploads pass 4 GiB is refused another, and no other user is", async () => {
  const { agent, db } = await withScriptedGuest();
  await db.sql("INSERT INTO uploads (id, user_id, size) VALUES (gen_random_uuid(), 'ada', 2 ^ 32 - 1)");
  const server = new AgentServer({ db, agents: [agent], logger: false });
  onTestFinished(() => server.close());
  const upload = async (user) => {
    const url = `http://localhost/agents/coder/uploads?session_id=${user}&user_id=${user}&path=a&background=true`;
    return (await server.fetch(new Request(url, { method: "POST", body: "xy" }))).status;
  };
  expect(await upload("ada")).toBe(429);
  const refusal = { code: "queue_full", message: expect.stringContaining("unfinished uploads") };
  const workspace = { archive: Buffer.from("xy") };
  await expect(agent.run("go", { userId: "ada", workspace })).rejects.toMatchObject(refusal);
  expect(await stored(db)).toBe(1);
  expect(await upload("bob")).toBe(202);
});

test.each(["leaves", "goes silent"])("a client that %s in mid-upload leaves no bytes and no run", async (how) => {
  const { agent, db } = await withScriptedGuest();
  const server = new AgentServer({ db, agents: [agent], logger: false });
  const listener = new HttpListener((sent) => server.fetch(sent), { stallMs: how === "leaves" ? undefined : 1000 });
  onTestFinished(() => listener.close(0).then(() => server.close()));
  await server.start();
  const port = await listener.listen("127.0.0.1", 0);
  const client = request(`http://127.0.0.1:${port}/agents/coder/uploads?session_id=s1&path=a`, { method: "POST" });
  const broken = once(client, "error");
  client.write(Buffer.alloc(3 << 20));
  if (how === "leaves") {
    await eventually(async () => expect(await db.sql("SELECT FROM upload_pieces")).toHaveLength(3));
    client.destroy();
  }
  await broken;
  await eventually(async () => expect(await stored(db)).toBe(0));
});
