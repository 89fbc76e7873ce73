import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect, harnessAgent, newDb, startModel } from "../../../../test/support/agents.js";
import { apiOn, JWT, signedIn, startApi } from "../../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { Service } from "../../../compose/service.js";

const SCOPES = ["agents:read", "agents:run", "sessions:read", "sessions:write", "sessions:delete"];
const FIRST = String.raw`$ mkdir -p outputs docs; printf '\x89PNG\r\n\x1a\nrest' > 'outputs/é "1".html'; echo '<svg onload="x()"/>' > outputs/b.svg; printf 'aé€\nNeedle\nend' > docs/a.txt; ln -s a.txt docs/link; printf 'a\0' > bin; echo odd > $'\xff'`;

async function start() {
  const coder = harnessAgent("claude", { model: await startModel(), sandbox: localSandbox() });
  const api = await startApi({ agents: [coder], jwt: JWT });
  const ada = await signedIn({ sub: "ada", scopes: SCOPES });
  const run = (message, more) =>
    api.post("/agents/coder/runs", { message, session_id: "s", stream: false, ...more }, ada);
  const get = (route, query = {}, headers = ada) =>
    api.get(`/filesystem/${route}?${new URLSearchParams({ session_id: "s", ...query })}`, headers);
  const post = (path, json, headers = ada) => api.call("POST", path, { json, headers });
  return { api, ada, run, get, post };
}

const pathsOf = ({ body }) => body.entries.map(({ path }) => path);

describeLocal("the FileSystem routes", () => {
  test("browse, download, diff, fork and rewind a session, for its user alone", async () => {
    const { api, ada, run, get, post } = await start();
    const first = (await run(FIRST)).body;
    const second = (await run("$ echo more >> docs/a.txt; rm bin")).body;
    expect(second.changed_files).toEqual([
      { path: "bin", change: "deleted" },
      { path: "docs/a.txt", change: "modified" },
    ]);
    const at = first.run_id;

    expect((await get("namespaces")).body.namespaces).toEqual(["s"]);
    expect((await get("entries", { directory: "docs/", limit: 1, page: 2 })).body).toMatchObject({
      directory: "docs",
      entries: [{ path: "docs/link", type: "symlink", target: "a.txt" }],
      usage: { bytes_limit: 2 ** 31 },
      meta: { total_count: 2 },
    });
    expect(pathsOf(await get("files", { at, sort_by: "size_bytes", sort_order: "desc", limit: 2 }))).toEqual([
      "outputs/b.svg",
      "docs/a.txt",
    ]);
    expect(pathsOf(await get("files", { query: "A.T" }))).toEqual(["docs/a.txt"]);
    const page = (await get("content", { at, path: "docs/a.txt", limit: 5 })).body;
    expect(page).toMatchObject({ content: "aé", line_count: 3, truncated: true, next_offset: 3 });
    expect((await get("content", { at, path: "docs/a.txt", offset: 3 })).body).toMatchObject({
      content: "€\nNeedle\nend",
      truncated: false,
    });
    expect((await get("content", { at, path: "bin" })).body).toMatchObject({ content: "", binary: true });
    expect((await get("download", { path: pathsOf(await get("entries")).at(-1) })).body).toBe("odd\n");
    expect((await get("search", { query: "needle" })).body.entries).toMatchObject([
      { path: "docs/a.txt", line: 2, snippet: "Needle" },
    ]);
    expect((await get("diff", { run_id: second.run_id, path: "docs" })).body).toContain("+endmore\n");
    expect((await get("changes", { from: "latest", to: at })).body.entries[0]).toEqual({
      path: "bin",
      change: "added",
    });
    const archive = await fetch(`${await api.listen()}/filesystem/archive?namespace=s&directory=docs`, {
      headers: ada,
    });
    expect(gunzipSync(await archive.arrayBuffer()).toString()).toMatch(/^docs\/a\.txt.*Needle/s);

    const ranged = (range, more?) => get("download", { path: "docs/a.txt" }, { ...ada, range, ...more });
    const tail = await ranged("bytes=-5");
    expect([tail.status, tail.body, tail.headers.get("content-range")]).toEqual([206, "more\n", "bytes 17-21/22"]);
    expect([(await ranged("bytes=22-")).status, (await ranged("bytes=1-2", { "if-range": '"old"' })).status]).toEqual([
      416, 200,
    ]);
    const refused = [
      [400, get("content", { path: "../x" })],
      [400, get("download", { path: "docs/link" })],
      [404, get("download", { path: "bin" })],
      [404, get("diff", { run_id: "none" })],
      [404, get("entries", { agent_id: "fn" })],
      [422, get("entries", { session_id: "" })],
      [403, get("entries", {}, await signedIn({ sub: "ada", scopes: ["sessions:other:read"] }))],
    ];
    expect((await Promise.all(refused.map(([, answer]) => answer))).map(({ status }) => status)).toEqual(
      refused.map(([status]) => status),
    );
    const bob = await signedIn({ sub: "bob", scopes: SCOPES });
    expect((await get("namespaces", { user_id: "ada" }, bob)).body.namespaces).toEqual([]);
    for (const route of ["entries", "files", "content", "search", "download", "archive", "diff", "changes"]) {
      expect((await get(route, { path: "docs/a.txt", query: "a", user_id: "ada" }, bob)).body.error_type, route).toBe(
        "session_not_found",
      );
    }

    const fork = await post("/sessions/s/fork", { at, session_id: "f" });
    expect(fork).toMatchObject({
      status: 201,
      body: { session_id: "f", user_id: "ada", chat_history: [{ content: FIRST }, {}] },
    });
    expect((await post("/sessions/s/fork", { session_id: "f" })).status).toBe(409);
    await api.run("on the host", { session_id: "h" }, ada);
    for (const route of ["entries", "diff"]) expect((await get(route, { session_id: "h" })).status).toBe(501);
    expect((await get("entries", { session_id: "h" }, bob)).status).toBe(404);
    expect((await post("/sessions/h/fork", {})).body.error_type).toBe("checkpoint_not_found");
    expect((await api.get("/sessions/f/checkpoints", ada)).body.forked_from).toEqual({ session_id: "s", run_id: at });
    expect((await get("diff", { session_id: "f", run_id: second.run_id })).status).toBe(404);
    expect((await post("/sessions/s/rewind", { to: at })).body).toMatchObject({ kind: "rewind", status: "COMPLETED" });
    expect((await api.get("/sessions/s/checkpoints", ada)).body.checkpoints).toMatchObject([
      { run_id: at, current: true, rewound: false },
      { run_id: second.run_id, current: false, rewound: true },
    ]);

    await run("$ head -c 200K /dev/urandom > a; truncate -s 1T z");
    const broken = fetch(`${await api.listen()}/filesystem/diff?session_id=s`, { headers: ada });
    await expect(broken.then((response) => response.arrayBuffer())).rejects.toThrow();
    expect(api.errors.splice(0)).toMatchObject([{ message: expect.stringContaining("holes") }]);
  });

  test("an output's URL works on any replica with no other authority, until it expires, and never as a page", async () => {
    const { api, ada, run, get } = await start();
    const { outputs, run_id } = (await collect((await run(FIRST, { stream: true })).frames)).at(-1);
    expect(outputs.map(({ media_type }) => media_type)).toEqual(["image/svg+xml", "image/png"]);
    for (const path of [`/agents/coder/runs/${run_id}?session_id=s`, `/sessions/s/runs/${run_id}`]) {
      expect((await api.get(path, ada)).body.outputs[0].url).toMatch(/signature=/);
    }
    const [svg, png] = outputs.map(({ url }) => url);
    const elsewhere = new Service({
      db: newDb({ schema: api.db.schema }),
      agents: [harnessAgent("codex", { id: "other", model: {} })],
    });
    const other = apiOn(elsewhere, { authenticate: () => undefined });
    const asImage = { "sec-fetch-site": "cross-site", "sec-fetch-dest": "image" };
    const served = async (answer) => {
      const { status, headers } = await answer;
      return [
        status,
        ...["content-type", "content-disposition", "content-security-policy"].map((name) => headers.get(name)),
      ];
    };
    const inert = "sandbox; default-src 'none'";
    expect(await served(other.get(png, asImage))).toEqual([
      200,
      "image/png",
      `inline; filename="_ _1_.html"; filename*=UTF-8''%C3%A9%20%221%22.html`,
      inert,
    ]);
    for (const answer of [other.get(svg), get("download", { path: "outputs/b.svg" })]) {
      expect(await served(await answer)).toEqual([
        200,
        "application/octet-stream",
        expect.stringMatching(/^attachment/),
        inert,
      ]);
    }

    const forged = [
      svg.replace("b.svg", "c.svg"),
      svg.replace("expires=", "expires=9"),
      svg.replace(run_id, crypto.randomUUID()),
      svg.slice(0, -1),
    ];
    for (const url of forged) expect((await other.get(url)).status, url).toBe(403);
    const now = vi.spyOn(Date, "now").mockReturnValue(outputs[0].expires_at * 1000);
    onTestFinished(() => now.mockRestore());
    expect((await other.get(svg)).body.detail).toMatch(/has expired/);
    now.mockRestore();
    await api.call("DELETE", "/sessions/s", { headers: ada });
    expect((await other.get(svg)).status).toBe(404);
  });
});
