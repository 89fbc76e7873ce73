import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { eventually, gate, harnessAgent, startModel } from "../../../../test/support/agents.js";
import { faulty } from "../../../../test/support/faulty-fetch.js";
import { startApi } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { TurnholdClient } from "../../../client/index.js";

const session_id = "s";

describeLocal("an open run over HTTP", () => {
  test("every file route follows it from its start, through its savepoints, to its commit", async () => {
    const replies = [{ shell: "echo Needle > a.txt" }, { shell: "echo more >> a.txt" }, { text: "Done." }];
    const gates = replies.map(() => gate());
    let asked = 0;
    const model = await startModel(async () => {
      const at = asked++;
      await gates[at].opened;
      return replies[at];
    });
    const api = await startApi({
      agents: [harnessAgent("claude", { model, sandbox: localSandbox(), savepointSeconds: 0 })],
    });
    const client = new TurnholdClient({ url: "http://localhost", fetch: faulty(api, []) });
    const coder = client.agent("coder");
    const run = await coder.submit({ message: "Write it", session_id });
    const at = run.run_id;
    const get = (route, query, headers?) =>
      api.get(`/filesystem/${route}?${new URLSearchParams({ session_id, ...query })}`, headers);
    const textOf = async () => (await get("content", { at, path: "a.txt" })).body.content;

    expect((await get("files", { at })).body.entries).toEqual([]);
    expect((await get("changes", { run_id: at })).body.entries).toEqual([]);
    const refusal = { status: 400, message: expect.stringContaining("still open") };
    await expect(client.sessions.fork(session_id, { at })).rejects.toMatchObject(refusal);

    gates[0].open();
    await eventually(async () => expect(await textOf()).toBe("Needle\n"));
    const { checkpoint_id } = (await get("content", { at, path: "a.txt" })).body;
    const listed = { entries: [{ path: "a.txt" }], checkpoint_id: expect.any(String) };
    for (const [route, query] of [
      ["entries", { at }],
      ["files", { at: checkpoint_id }],
      ["search", { at, query: "needle" }],
      ["changes", { run_id: at }],
    ]) {
      expect((await get(route, query)).body, route).toMatchObject({ ...listed, checkpoint_id });
    }
    const [download, diff] = [await get("download", { at, path: "a.txt" }), await get("diff", { run_id: at })];
    expect([download.body, diff.body]).toEqual(["Needle\n", expect.stringContaining("+Needle")]);
    for (const { headers } of [download, diff])
      expect([headers.get("x-checkpoint-id"), headers.get("cache-control")]).toEqual([
        checkpoint_id,
        "no-store, no-transform",
      ]);
    const archive = await client.files.archive({ session_id, at });
    expect(gunzipSync(await archive.arrayBuffer()).toString()).toContain("Needle");
    expect((await get("files", {})).body.entries).toEqual([]);
    await expect(client.sessions.fork(session_id, { at: checkpoint_id })).rejects.toMatchObject(refusal);
    await expect(client.sessions.rewind(session_id, { to: at })).rejects.toMatchObject(refusal);

    gates[1].open();
    await eventually(async () => expect(await textOf()).toBe("Needle\nmore\n"));
    expect((await get("files", { at: checkpoint_id })).status).toBe(404);
    const resumed = await get(
      "download",
      { at, path: "a.txt" },
      { range: "bytes=3-", "if-range": download.headers.get("etag") },
    );
    expect([resumed.status, resumed.body]).toEqual([200, "Needle\nmore\n"]);

    gates[2].open();
    await coder.wait(run);
    expect(await textOf()).toBe("Needle\nmore\n");
  });
});
