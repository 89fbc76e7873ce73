import { createHash, randomBytes } from "node:crypto";
import { chmodSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { collect, completed, eventually, gate, harnessAgent, sandboxed, scratchDir } from "./support/agents.js";
import { tarOf, zipOf } from "./support/archives.js";
import { commit, git, newRepository, serveRepository, writeFiles } from "./support/git.js";
import { startApi } from "./support/http.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const TOKEN = "made-up-git-token-canary-51c2";
const outputOf = (run) => run.tools.at(-1).result.trim();
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const upload = (agent, files, options?) => agent.session("s1", options).upload(files);
const storedUploads = async (db) => (await db.sql("SELECT count(*) FROM uploads"))[0].count;

describeDocker("a session that starts from a repository", () => {
  test("gets the ref's files and history, sets up once, and never sees the token", async () => {
    const dir = newRepository({ "a.txt": "one", "bin/run": "#!/bin/sh" });
    git(dir, ["checkout", "-qb", "feature/x"]);
    chmodSync(join(dir, "bin/run"), 0o755);
    symlinkSync("a.txt", join(dir, "link"));
    const head = commit(dir, { "é ü.txt": "two" }, "Second");
    git(dir, ["checkout", "-q", "trunk"]);
    const { url } = await serveRepository(dir, TOKEN);
    const asked = [];
    const gitToken = async (repository, { userId }) => asked.push([repository, userId]) && TOKEN;
    const script = ({ prompt }) => (prompt === "fail" ? { status: 400 } : undefined);
    const { agent, db, run, turn } = await sandboxed("claude", dockerSandbox(), { script, workspaces: { gitToken } });
    const workspace = { repository: url, ref: "feature/x", setup: "echo once >> .git/setups; echo ready" };

    const failed = await run("fail", { workspace, userId: "ada" });
    expect(failed).toMatchObject({ status: "ERROR", tools: [{ name: "workspace_setup", result: "ready\n" }] });
    const look =
      "$ git status -sb; git rev-parse HEAD; git log --format=%s; git remote get-url origin; cat .git/setups link; stat -c ' %a %u' bin/run";
    const seen = ["## feature/x...origin/feature/x", head, "Second", "First", url, "once", "one 755 1000"].join("\n");
    expect(outputOf(await turn(look, { userId: "ada" }))).toBe(seen);
    const search = `$ git commit -qm mine --allow-empty && grep -rlE 'made-up-git|${btoa(`x-access-token:${TOKEN}`).slice(24, 40)}' /workspace ~ /runtime/gitconfig /proc/[0-9]*/environ; echo searched`;
    expect(outputOf(await turn(search, { workspace, userId: "ada" }))).toBe("searched");
    expect(asked).toEqual([[url, "ada"]]);
    expect(JSON.stringify(await db.sql("SELECT request::text, s.workspace::text FROM runs, sessions s"))).not.toContain(
      TOKEN,
    );
    await expect(agent.run("hi", { sessionId: "s1", userId: "ada", workspace: { repository: url } })).rejects.toThrow(
      /already begun/,
    );
  });
});

describeLocal("a workspace", () => {
  test("that cannot be fetched or set up fails each turn before the model, until it is mended", ALL_ONLY, async () => {
    const dir = newRepository({ "a.txt": "one" });
    const first = git(dir, ["rev-parse", "HEAD"]);
    commit(dir, { "a.txt": "two" });
    const { url } = await serveRepository(dir, TOKEN);
    let token = "wrong";
    const { run, turn, model } = await sandboxed("codex", localSandbox(), { workspaces: { gitToken: () => token } });
    expect((await run("hi", { workspace: { repository: url } })).error.code).toBe("source_unavailable");
    expect((await run("with no workspace of its own")).error.code).toBe("source_unavailable");
    token = TOKEN;
    expect((await run("hi", { workspace: { repository: url, ref: "nope" } })).error.message).toMatch(
      /nope.*Check the URL, the ref/,
    );
    const broken = await run("hi", {
      workspace: { repository: url, setup: "touch half; echo no such package >&2; exit 7" },
    });
    expect(broken.error).toEqual({
      code: "setup_failed",
      message: expect.stringMatching(/exited with 7.*no such package/),
    });
    expect(model.requests).toEqual([]);
    expect(outputOf(await turn("$ ls; cat a.txt", { workspace: { repository: url, ref: first } }))).toBe("a.txt\none");
  });

  test("from a work tree has its uncommitted files and its history, but not what it ignores or its config", async () => {
    const folder = newRepository({ ".gitignore": "*.env\n", kept: "old", gone: "x", "big.bin": randomBytes(3 << 20) });
    git(folder, ["remote", "add", "origin", `https://user:${TOKEN}@example.com/app`]);
    writeFiles(folder, { kept: "new", "new/file": "", "secret.env": TOKEN });
    rmSync(join(folder, "gone"));
    const { agent, db, turn } = await sandboxed("claude", localSandbox());
    const { runId } = await agent.submit("$ git status -s; git log --format=%s; grep -rl made-up-git .; true", {
      sessionId: "s1",
      workspace: { folder },
    });
    rmSync(folder, { recursive: true });
    await collect(agent.resume(runId));
    expect(outputOf(completed(await agent.getRun(runId)))).toBe("D gone\n M kept\n?? new/\nFirst");
    expect(await storedUploads(db)).toBe(0);
    await turn("the same flags again", { workspace: { folder } });

    const plain = writeFiles(scratchDir(), { "d/a.env": "all of it" });
    expect(outputOf(await turn("$ cat d/a.env", { sessionId: "s2", workspace: { folder: plain } }))).toBe("all of it");
    await expect(agent.run("hi", { workspace: { folder } })).rejects.toMatchObject({ code: "source_unavailable" });
    expect(await storedUploads(db)).toBe(0);
  });

  test("from a tar or a zip has its names, modes and links, and nothing that leads out of it", async () => {
    const { run, turn } = await sandboxed("claude", localSandbox(), { checkpoints: { maxBytes: 1 << 20 } });
    const tar = await tarOf([
      { name: "top/bin/é", mode: 0o755, content: "x" },
      { name: "top/hard", type: "link", linkname: "top/bin/é" },
      { name: "top/link", type: "symlink", linkname: "bin/é" },
      { name: "top/pipe", type: "fifo" },
    ]);
    const zip = zipOf([
      { name: "top/bin/é", mode: 0o100755, content: "x" },
      { name: "top/hard", mode: 0o100755, content: "x" },
      { name: "top/link", mode: 0o120777, content: "bin/é" },
      { name: "__MACOSX/top/._hard" },
    ]);
    for (const [sessionId, archive] of Object.entries({ tar, zip })) {
      const listed = await turn("$ find . ! -type d -printf '%p %y %m %l\\n' | sort; cat link hard", {
        sessionId,
        workspace: { archive, stripComponents: 1 },
      });
      expect(outputOf(listed)).toBe("./bin/é f 755 \n./hard f 755 \n./link l 777 bin/é\nxx");
    }
    for (const [archive, code, words] of [
      [await tarOf([{ name: "../tmp/x" }]), "source_unavailable", /leads out/],
      [zipOf([{ name: "a\\..\\..\\x" }]), "source_unavailable", /leads out/],
      [
        await tarOf([{ name: "l", type: "symlink", linkname: "/tmp" }, { name: "l/x" }]),
        "invalid_request",
        /l is a file or a link/,
      ],
      [await tarOf([{ name: "bomb", content: Buffer.alloc(2 << 20) }]), "checkpoint_too_large", /maxBytes/],
      [
        (await tarOf([{ name: "cut", content: randomBytes(9000) }])).subarray(0, 5000),
        "source_unavailable",
        /whole tar/,
      ],
      [Buffer.from("not an archive"), "source_unavailable", /whole tar/],
    ]) {
      expect((await run("hi", { workspace: { archive } })).error).toEqual({
        code,
        message: expect.stringMatching(words),
      });
    }
  });

  test("whose set-up command reached a host still has its lost first turn run again", ALL_ONLY, async () => {
    const { url, requests } = await serveRepository(newRepository({ a: "" }), TOKEN);
    const sandbox = localSandbox();
    let lost = false;
    const script = async () => {
      if (lost) return;
      lost = true;
      await sandbox.provider.destroy((await computers())[0].id);
    };
    const workspaces = { setupNetwork: { allow: [new URL(url).host] } };
    const { run, computers } = await sandboxed("claude", sandbox, { script, workspaces });
    const setup = `curl -s --noproxy '' ${url}`;
    expect(await run("hi", { workspace: { setup } })).toMatchObject({ status: "COMPLETED", attempts: 2 });
    expect(requests).toHaveLength(1);
  });

  test("takes uploads byte for byte, in their place among the turns", ALL_ONLY, async () => {
    const held = gate();
    const script = async ({ prompt }) => void (prompt.startsWith("hold") && (await held.opened));
    const { agent, db, turn, model } = await sandboxed("codex", localSandbox(), {
      script,
      checkpoints: { maxBytes: 40 << 20 },
    });
    const parquet = randomBytes((25 << 20) + 1);
    const csv = Buffer.from("\ufeffné;1\r\n", "utf16le");
    const before = turn("hold\n$ ls | wc -l; ln -s /tmp out");
    await eventually(() => expect(model.requests).toHaveLength(1));
    const uploading = upload(agent, [
      { path: "/workspace/data/big.parquet", content: Readable.from([parquet.subarray(0, 5), parquet.subarray(5)]) },
      { path: "data/né 1.csv", content: new Blob([csv]) },
      { path: "data/empty", content: "" },
      { path: "vendor", content: zipOf([{ name: "z", content: "zipped" }]), extract: true },
    ]);
    await eventually(async () => expect(await db.sql("SELECT FROM runs")).toHaveLength(2));
    const after = turn("$ sha256sum data/* | cut -c1-64; cat vendor/z");
    held.open();
    expect(outputOf(await before)).toMatch(/^0$/m);
    expect(completed(await uploading)).toMatchObject({ kind: "upload", sessionSeq: 2 });
    expect(outputOf(await after)).toContain([sha256(parquet), sha256(""), sha256(csv), "zipped"].join("\n"));
    expect(model.requests.at(-1).prompts).toHaveLength(2);
    expect(await storedUploads(db)).toBe(0);

    await expect(upload(agent, [{ path: "../x", content: "x" }])).rejects.toThrow(/within \/workspace/);
    await expect(upload(agent, [{ path: "x", content: Buffer.alloc(41 << 20) }])).rejects.toMatchObject({
      code: "checkpoint_too_large",
    });
    await expect(upload(agent, [{ path: "x", content: "x" }], { userId: "bob" })).rejects.toMatchObject({
      code: "session_not_found",
    });
    expect(await storedUploads(db)).toBe(0);
    const through = await upload(agent, [
      { path: "fine", content: "x" },
      { path: "out/x", content: "x" },
    ]);
    expect(through.error.message).toMatch(/out is a file or a link/);
    expect(outputOf(await turn("$ ls | xargs"))).toMatch(/^data out vendor$/m);
  });

  test("over HTTP, is only a repository that the operator allows, an archive or an upload", async () => {
    const { url, requests } = await serveRepository(newRepository({ "a.txt": "one" }), TOKEN);
    const allowRepository = async (repository, { userId }) => userId === "ada" && repository.startsWith(url);
    const { agent, db, model } = await sandboxed("claude", localSandbox(), {
      workspaces: { allowRepository, gitToken: () => TOKEN },
    });
    const closed = harnessAgent("claude", { id: "closed", model, db, sandbox: localSandbox() });
    const api = await startApi({ db, agents: [agent, closed], maxBodyBytes: 10_000 });
    const start = (id, workspace, user_id = "ada") =>
      api.call("POST", `/agents/${id}/runs`, {
        json: { message: "$ head -c3 a.txt", stream: false, session_id: "s1", user_id, workspace },
      });
    for (const [status, refused] of [
      [403, start("closed", { repository: url })],
      [403, start("coder", { repository: url }, "bob")],
      [403, start("coder", { repository: `${url}/../other` })],
      [403, start("coder", { repository: "file:///etc" })],
      [400, start("coder", { repository: url.replace("//", "//user:secret@") })],
      [400, start("coder", { repository: url, ref: "--upload-pack=x" })],
      [400, start("coder", { folder: "/etc" })],
      [400, start("fn", { setup: "true" })],
    ]) {
      expect((await refused).status).toBe(status);
    }
    expect([requests, await db.sql("SELECT FROM sessions")]).toEqual([[], []]);
    expect((await start("coder", { repository: url })).body.tools[0].result).toBe("one");

    const send = (body, query = "path=a.txt&user_id=ada") =>
      api.call("POST", `/agents/coder/uploads?session_id=s1&${query}`, { body, headers: { "idempotency-key": "k" } });
    const bytes = "two".padEnd(50_000);
    const { body: sent } = await send(bytes);
    expect(sent).toMatchObject({ status: "COMPLETED", kind: "upload" });
    expect((await send(bytes)).body.run_id).toBe(sent.run_id);
    expect([
      (await send("other")).status,
      (await send("x", "path=a")).status,
      (await send("x", "path=..&user_id=ada")).status,
    ]).toEqual([409, 404, 400]);
    expect((await start("coder")).body.tools[0].result).toBe("two");
    expect(await storedUploads(db)).toBe(0);

    const form = new FormData();
    form.set("message", "$ cat b");
    form.set("stream", "false");
    form.set("workspace", JSON.stringify({ setup: "cp a b", strip_components: 1 }));
    form.set("workspace_archive", new File([zipOf([{ name: "top/a", content: "zipped" }])], "app.zip"));
    expect((await api.call("POST", "/agents/coder/runs", { body: form })).body.tools.at(-1).result).toBe("zipped");
  });
});
