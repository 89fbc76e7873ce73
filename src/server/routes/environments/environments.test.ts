import { expect, test } from "vitest";
import { collect, harnessAgent, newDb, startModel } from "../../../../test/support/agents.js";
import { faulty } from "../../../../test/support/faulty-fetch.js";
import { git, newRepository, serveRepository } from "../../../../test/support/git.js";
import { apiOn, JWT, signedIn } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { ALL_SCOPES, startReplica } from "../../../../test/support/stored.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { TurnholdClient } from "../../../client/index.js";

const PREPARE = "/agents/coder/environments";

/** The stream ends once it has had the set-up's output, so that its client has to ask again. */
async function endAfterOutput(send) {
  const response = await send();
  let text = "";
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (piece.includes("ToolCallOutput")) break;
  }
  return new Response(text, response);
}

describeLocal("the routes of environments", () => {
  /** Those whose names begin with "acme" share their environments. */
  async function start() {
    const dir = newRepository({ "a.txt": "one" });
    const { url: repository } = await serveRepository(dir, "made-up");
    const workspaces = {
      allowRepository: (url) => url.startsWith(repository),
      gitToken: () => "made-up",
      cacheScope: ({ userId }) => (userId?.startsWith("acme") ? "acme" : undefined),
    };
    const db = newDb();
    const coder = harnessAgent("claude", { model: await startModel(), db, sandbox: localSandbox(), workspaces });
    const replica = await startReplica({ db, agents: [coder] });
    async function clientOf(sub, faults = []) {
      const headers = await signedIn({ sub, scopes: ALL_SCOPES });
      return new TurnholdClient({ url: "http://localhost", headers, fetch: faulty(replica.api, faults) });
    }
    return { ...replica, dir, repository, clientOf };
  }

  test("a user prepares, lists and drops their own, and only an operator a wider scope's or a ref's", async () => {
    const { as, admin, service, dir, repository, clientOf } = await start();
    const [ada, bob, member] = [await clientOf("ada", [endAfterOutput]), await clientOf("bob"), await as("acme-1")];
    const workspace = { repository, setup: "echo installed" };
    let printed = "";
    const onEvent = (event) => {
      printed += event.output ?? "";
    };
    const own = await ada.agent("coder").prepare({ workspace, user_id: "bob" }, { onEvent });
    expect([own, printed]).toMatchObject([
      { status: "ready", user_id: "ada", commit: git(dir, ["rev-parse", "HEAD"]), ...workspace },
      "installed\n",
    ]);

    const ofRef = { workspace: { ...workspace, ref: "trunk" }, user_id: "acme-1" };
    expect((await member.send("POST", PREPARE, ofRef)).status).toBe(403);
    const { body: shared } = await admin.send("POST", PREPARE, ofRef);
    expect(shared).toMatchObject({ status: "ready", scope: "acme", ref: "trunk" });

    expect((await ada.environments.list()).data).toEqual([own]);
    expect((await bob.environments.list({ user_id: "ada" })).data).toEqual([]);
    expect((await admin.send("GET", "/environments?limit=1")).body).toMatchObject({
      data: [shared],
      meta: { total_count: 2 },
    });
    const unisolated = apiOn(service, { jwt: JWT, userIsolation: false });
    const listedFor = async (sub) => unisolated.get("/environments", await signedIn({ sub, scopes: ALL_SCOPES }));
    expect([(await listedFor("acme-1")).body.data, (await listedFor(undefined)).status]).toEqual([[], 403]);

    await expect(bob.environments.drop(own.environment_id)).rejects.toMatchObject({ code: "environment_not_found" });
    expect((await member.send("DELETE", `/environments/${shared.environment_id}`)).status).toBe(404);
    await ada.environments.drop(own.environment_id);
    expect((await admin.send("DELETE", `/environments/${shared.environment_id}`)).status).toBe(204);
    expect((await admin.send("GET", "/environments")).body.data).toEqual([]);
  });

  test("a build that is refused, fails or is dropped says so, and no session route knows it", ALL_ONLY, async () => {
    const { as, admin, repository } = await start();
    const ada = await as("ada");
    const prepare = (workspace, more?) =>
      ada.send("POST", PREPARE, { workspace: { repository, ...workspace }, ...more });
    expect((await prepare({ repository: `${new URL(repository).origin}/other` })).status).toBe(403);
    expect((await prepare({ repository: `${repository}-missing` })).body.error_type).toBe("source_unavailable");

    const { body: failed } = await prepare({ setup: "exit 3" });
    expect(failed).toMatchObject({ status: "failed", error_type: "setup_failed" });
    expect((await admin.send("POST", `/queue/jobs/${failed.run_id}/requeue?force=true`)).status).toBe(400);
    expect((await ada.send("POST", `/agents/coder/runs/${failed.run_id}/retry`, {})).status).toBe(404);

    const slow = { setup: "sleep 600" };
    const building = await prepare(slow, { background: true });
    expect(building).toMatchObject({ status: 202, body: { status: "building" } });
    const { frames } = await prepare(slow, { stream: true });
    await ada.send("DELETE", `/environments/${building.body.environment_id}`);
    expect((await collect(frames)).at(-1)).toMatchObject({ event: "error", error_type: "environment_not_found" });

    const { body: ready } = await prepare({});
    const { session_id: id, kind } = (await admin.send("GET", `/queue/jobs/${ready.run_id}`)).body;
    expect(kind).toBe("prepare");
    for (const [method, path, body] of [
      ["GET", `/sessions/${id}`],
      ["GET", `/filesystem/entries?session_id=${id}`],
      ["POST", `/sessions/${id}/fork`, {}],
      ["POST", `/sessions/${id}/rename`, { session_name: "Mine" }],
      ["POST", `/sessions/${id}/rewind`, { to: "start" }],
      ["POST", `/sessions/${id}/sync`, {}],
      ["POST", `/agents/coder/uploads?session_id=${id}&path=a`, {}],
      ["POST", "/agents/coder/runs", { session_id: id, message: "hi" }],
      ["POST", `/agents/coder/runs/${ready.run_id}/steer`, { message: "hi" }],
    ])
      expect((await ada.send(method, path, body)).status, path).toBe(404);
    for (const path of ["/sessions", "/filesystem/namespaces", `/sessions?parent_session_id=${id}`])
      expect((await admin.send("GET", path)).body.meta.total_count, path).toBe(0);
    await ada.send("DELETE", `/sessions/${id}`);
    expect((await prepare({})).body).toEqual(ready);
  });
});
