import { expect, test } from "vitest";
import { collect, harnessAgent, KEY, startModel } from "../../../../test/support/agents.js";
import { commit, git, newRepository, serveRepository } from "../../../../test/support/git.js";
import { signedIn } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { ALL_SCOPES, startReplica } from "../../../../test/support/stored.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { AgentFactory } from "../../../compose/factory/factory.js";

describeLocal("the routes that push and sync", () => {
  async function upstream() {
    const dir = newRepository({ "a.txt": "one\n" });
    const { url: repository } = await serveRepository(dir, "made-up");
    const workspaces = { allowRepository: () => true, gitToken: () => "made-up" };
    return { dir, repository, workspaces, model: await startModel(), sandbox: localSandbox() };
  }

  test("a factory's session is pushed once, where its caller's claims allow, and synced", async () => {
    const { dir, repository, workspaces, model, sandbox } = await upstream();
    const factory = ({ trusted }) => {
      const allowPush = (_url, ref) => ref === `refs/heads/${trusted.claims.branch}`;
      return harnessAgent("claude", { model, sandbox, workspaces: { ...workspaces, allowPush } });
    };
    const { as, api } = await startReplica({ agents: [new AgentFactory({ id: "coder", factory })] });
    const earlier = await as("ada", { branch: "old" });
    await earlier.run("/agents/coder", "$ echo mine > a.txt", { session_id: "s", workspace: { repository } });

    const ada = await as("ada", { branch: "new" });
    const root = await as("root", { branch: "new", scopes: ["agent_os:admin"] });
    expect((await ada.send("GET", "/sessions/s")).body.repository).toBe(repository);
    expect((await ada.send("POST", "/sessions/s/push", { branch: "old" })).status).toBe(403);
    expect((await ada.send("POST", "/sessions/s/push", { branch: "a..b" })).status).toBe(400);
    expect((await root.send("POST", "/sessions/s/push", { branch: "new" })).status).toBe(403);

    const headers = { ...(await signedIn({ sub: "ada", branch: "new", scopes: ALL_SCOPES })), "idempotency-key": "k" };
    const push = (more?) =>
      api.call("POST", "/sessions/s/push", { json: { branch: "new", message: "Mine", ...more }, headers });
    const accepted = await push({ background: true });
    const { body: run } = await push();
    const pushed = { branch: "new", commit: git(dir, ["rev-parse", "new"]), changed: true };
    expect([accepted.status, run]).toMatchObject([202, { run_id: accepted.body.run_id, kind: "push", push: pushed }]);
    const { frames } = await ada.send("GET", `/sessions/s/runs/${run.run_id}/events`);
    expect((await collect(frames)).at(-1)).toMatchObject({ event: "RunCompleted", push: pushed });

    const sync = { ref: "trunk", commit: commit(dir, { "a.txt": "theirs\n" }), conflicts: ["a.txt"] };
    const synced = async (fields) => (await ada.send("POST", "/sessions/s/sync", { ref: "trunk", ...fields })).body;
    expect(await synced({})).toMatchObject({ kind: "sync", status: "ERROR", error_type: "merge_conflict", sync });
    expect(await synced({ keep_conflicts: true })).toMatchObject({ status: "COMPLETED", sync });
  });

  test("a stored agent's chat starts from the environment that was prepared, and is pushed", ALL_ONLY, async () => {
    const { dir, repository, workspaces, model, sandbox } = await upstream();
    const claude = {
      ...{ harness: "claude", apiKey: KEY, baseUrl: model.anthropicUrl },
      workspaces: { ...workspaces, allowPush: () => true },
    };
    const { as } = await startReplica({ registry: { models: { claude }, sandboxes: { sandbox } } });
    const ada = await as("ada");
    await ada.store("agent", "coder", { harness: "claude", model: "claude", sandbox: "sandbox" });
    const workspace = { repository, setup: "true", cache: true };
    const { environment_id } = (await ada.send("POST", "/agents/coder/environments", { workspace })).body;
    const messages = [{ id: "m", role: "user", parts: [{ type: "text", text: "$ echo mine > b.txt" }] }];
    await (await ada.send("POST", "/agents/coder/chat", { id: "s", messages, workspace })).response.text();
    expect((await ada.send("GET", "/sessions/s/runs")).body).toMatchObject([
      { status: "COMPLETED", metadata: { prepared_environment: { environment_id, refreshed: false } } },
    ]);
    await ada.send("POST", "/sessions/s/push", { branch: "new" });
    expect(git(dir, ["show", "new:b.txt"])).toBe("mine");
  });
});
