import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { collect, harnessAgent, startModel } from "../../../../test/support/agents.js";
import { faulty, lose } from "../../../../test/support/faulty-fetch.js";
import { startApi } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { TurnholdClient } from "../../../client/index.js";
import { AgentFactory } from "../../../compose/factory/factory.js";

const session_id = "s";

/** A session whose only turn appended a line to a.txt, and was then refused by the model. */
async function failedTurn(serve = (agent, _sandbox) => agent()) {
  const replies = [{ shell: "echo Needle >> a.txt" }, { error: "quota" }];
  const [model, sandbox] = [await startModel(() => replies.shift()), localSandbox()];
  const agent = () => harnessAgent("claude", { model, sandbox, maxTokens: 1_000_000 });
  const api = await startApi({ agents: [serve(agent, sandbox)] });
  const faults = [];
  const client = new TurnholdClient({ url: "http://localhost", fetch: faulty(api, faults) });
  const coder = client.agent("coder");
  const failed = await coder.run({ message: "Write it", session_id });
  expect(failed).toMatchObject({ status: "ERROR", draft: { can_continue: true } });
  const textOf = async (query?) => (await client.files.content({ session_id, path: "a.txt", ...query })).content;
  return { api, client, coder, failed, faults, model, textOf };
}

describeLocal("a draft over HTTP", () => {
  test("every file route reads it by its run's id, and no answer may be cached", async () => {
    const { api, client, failed, textOf } = await failedTurn();
    const at = failed.run_id;
    const get = async (route, query) => {
      const answer = await api.get(`/filesystem/${route}?${new URLSearchParams({ session_id, ...query })}`);
      expect([route, answer.status, answer.headers.get("cache-control")]).toEqual([
        route,
        200,
        "no-store, no-transform",
      ]);
      return answer.body;
    };
    const listed = { entries: [{ path: "a.txt" }] };
    for (const route of ["entries", "files", "search"]) {
      expect(await get(route, { at, query: route === "search" ? "needle" : "" })).toMatchObject(listed);
    }
    expect((await get("content", { at, path: "a.txt" })).content).toBe("Needle\n");
    expect(await get("download", { at, path: "a.txt" })).toBe("Needle\n");
    for (const ends of [{ run_id: at }, { to: at }]) {
      expect(await get("changes", { ...ends, count_lines: true })).toMatchObject({ entries: [{ added_lines: 1 }] });
      expect(await get("diff", ends)).toContain("+Needle");
    }
    expect(await get("diff", { from: at })).toContain("-Needle");
    const archive = await client.files.archive({ session_id, at });
    expect(gunzipSync(await archive.arrayBuffer()).toString()).toContain("Needle");
    expect(await textOf({ session_id: (await client.sessions.fork(session_id, { at })).session_id })).toBe("Needle\n");
    expect((await get("files", {})).entries).toEqual([]);
    expect(await client.sessions.runs(session_id)).toMatchObject([{ draft: failed.draft }]);
    expect((await api.get(`/sessions/s/runs/${at}`)).body.draft).toEqual(failed.draft);
  });

  test("keep makes it the session's state by one run, even after a lost reply", async () => {
    const { client, coder, failed, faults, textOf } = await failedTurn();
    faults.push(lose);
    const kept = await coder.wait(await client.sessions.keep(failed, { idempotencyKey: "k" }));
    expect(kept).toMatchObject({ kind: "keep", stop_reason: "interrupted", changed_files: [{ path: "a.txt" }] });
    expect((await client.sessions.keep(failed, { idempotencyKey: "k" })).run_id).toBe(kept.run_id);
    expect([await textOf(), (await client.sessions.runs(session_id)).length]).toEqual(["Needle\n", 2]);
  });

  test("a retry goes on from it, within the agent's token limit", ALL_ONLY, async () => {
    const { coder, failed, textOf } = await failedTurn();
    await expect(coder.retry(failed, { maxTokens: 1_000_001 })).rejects.toMatchObject({ status: 400 });
    const events = await collect(coder.retryStream(failed, { maxTokens: 900_000 }));
    expect([events.at(-1).event, await textOf()]).toEqual(["RunCompleted", "Needle\n"]);
  });

  test("an operator's requeue goes on from it", ALL_ONLY, async () => {
    const { client, coder, failed, textOf } = await failedTurn();
    const { id } = await client.queue.requeue(failed.run_id, { force: true });
    expect([(await coder.wait({ run_id: id, session_id })).status, await textOf()]).toEqual(["COMPLETED", "Needle\n"]);
  });

  test("once discarded, even after a lost reply, it is nowhere to be found", ALL_ONLY, async () => {
    const { client, coder, failed, faults, textOf } = await failedTurn();
    faults.push(lose);
    await client.sessions.discard(failed);
    expect((await coder.get(failed)).draft).toBeUndefined();
    await expect(textOf({ at: failed.run_id })).rejects.toMatchObject({ status: 404 });
    for (const action of ["keep", "discard"])
      await expect(client.sessions[action](failed)).rejects.toMatchObject({ status: 404, code: "draft_not_found" });
  });

  test("once the session has moved on, keep, retry and requeue point to a fork", ALL_ONLY, async () => {
    const { api, coder, failed, textOf } = await failedTurn();
    await coder.run({ message: "$ touch b.txt", session_id });
    expect((await coder.get(failed)).draft.can_continue).toBe(false);
    const { run_id } = failed;
    const refusal = { error_type: "session_moved_on", detail: expect.stringMatching(/fork/i) };
    for (const path of [
      `/sessions/s/runs/${run_id}/keep`,
      `/agents/coder/runs/${run_id}/retry`,
      `/queue/jobs/${run_id}/requeue?force=true`,
    ])
      expect(await api.post(path, undefined, { "idempotency-key": "new" }), path).toMatchObject({
        status: 409,
        body: refusal,
      });
    expect(await textOf({ at: run_id })).toBe("Needle\n");
  });

  test("another session's routes do not reach it", ALL_ONLY, async () => {
    const { client, coder, failed, textOf } = await failedTurn();
    const other = await coder.run({ message: "hi", session_id: "other" });
    const named = { session_id: other.session_id, run_id: failed.run_id };
    for (const ask of [
      () => client.sessions.keep(named),
      () => client.sessions.discard(named),
      () => client.files.changes(named),
      () => textOf({ session_id: "other", at: failed.run_id }),
    ])
      await expect(ask()).rejects.toMatchObject({ status: 404 });
  });

  test("a factory's agent keeps one too", ALL_ONLY, async () => {
    const built = (factory, sandbox) => new AgentFactory({ id: "coder", factory, sandboxes: [sandbox] });
    const { client, coder, failed, textOf } = await failedTurn(built);
    await coder.wait(await client.sessions.keep(failed));
    expect(await textOf()).toBe("Needle\n");
  });
});
