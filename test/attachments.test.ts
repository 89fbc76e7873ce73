import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import {
  collect,
  completed,
  functionAgent,
  HARNESSES,
  harnessAgent,
  KEY,
  newDb,
  sandboxed,
  scratchDir,
  scratchHome,
  startModel,
} from "./support/agents.js";
import { RUNS, startApi } from "./support/http.js";
import { attachedPaths, mediaIn, PDF, png } from "./support/media.js";
import { startNode } from "./support/processes.js";
import { describeAllSandboxes, describeDocker, describeLocal, dockerSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const UPLOADS = "/workspace/.turnhold/uploads";

/** What a turn that ran {@link hashAll} found, by file name. */
const hashesIn = (run) =>
  Object.fromEntries(
    [...run.tools[0].result.matchAll(/([0-9a-f]{64}) {2}(.+)/g)].map(([, hash, name]) => [name, hash]),
  );
const hashAll = ({ runId }) => `$ cd ${UPLOADS}/${runId} && sha256sum -- *`;

describeAllSandboxes("attachments", (makeSandbox) => {
  test.each(HARNESSES)(
    "reach %s by their bytes, under safe names, and last to a turn on another computer",
    onceOn("docker claude", "local codex"),
    async (kind) => {
      const { agent, model, turn } = await sandboxed(kind, makeSandbox());
      const [shot, binary] = [png(), Buffer.from([0, 255, 13, 10, 128])];
      const files = [
        ['Résumé d\'été "v2".pdf', 'Résumé d\'été "v2".pdf', PDF],
        ["../../etc/notes.txt", "notes.txt", "one"],
        ["C:\\Users\\Zoë\\notes.txt", "notes (2).txt", "two"],
        ["..", "file-4", binary],
        ["not really.png", "not really.png", "plain text"],
      ];
      const first = await turn("What is this?", {
        images: [{ name: "shot.txt", mediaType: "text/plain", content: shot }],
        files: files.map(([name, , content]) => ({
          name,
          content,
          ...(name.endsWith("png") && { mediaType: "image/png" }),
        })),
      });
      const names = ["shot.txt", ...files.map(([, safe]) => safe)];
      expect(first.attachments.map(({ name }) => name)).toEqual(names);
      expect(attachedPaths(model.requests[0])).toEqual(names.map((name) => `${UPLOADS}/${first.runId}/${name}`));
      const shown = [
        { type: "image/png", bytes: shot },
        ...(kind === "claude" ? [{ type: "application/pdf", bytes: PDF }] : []),
      ];
      expect(mediaIn(model.requests[0])).toEqual(shown);

      await agent.coordinator.retireComputer("s1");
      const later = await turn(hashAll(first));
      expect(later.metadata.sandbox.resumed).toBe(false);
      expect(hashesIn(later)).toEqual({
        "shot.txt": sha256(shot),
        ...Object.fromEntries(files.map(([, safe, content]) => [safe, sha256(content)])),
      });
      expect(mediaIn(model.requests.at(-1))).toEqual(shown);
    },
  );
});

describeDocker("in Docker", () => {
  test.each(HARNESSES)(
    "a 10 MB image over HTTP commits on %s, and its events stay small and replay",
    ALL_ONLY,
    async (kind) => {
      const look = (path) =>
        kind === "claude" ? { tool: "Read", args: { file_path: path } } : { tool: "view_image", args: { path } };
      const script = (request) =>
        request.prompt === "Look" && request.toolResults.length === 0 ? look(attachedPaths(request)[0]) : undefined;
      const { agent, db, model, turn } = await sandboxed(kind, dockerSandbox(), { script });
      const api = await startApi({ db, agents: [agent] });
      const photo = png(1830);
      expect(photo.length).toBeGreaterThan(10e6);
      const body = new FormData();
      body.set("message", "Look");
      body.set("session_id", "s1");
      body.set("files", new File([photo], "Capture d’écran.png"));
      const events = await collect((await api.call("POST", "/agents/coder/runs", { body })).frames);

      expect(events.at(-1).event).toBe("RunCompleted");
      expect(events.find(({ event }) => event === "ToolCallCompleted").tool).toMatchObject({ tool_call_error: false });
      expect(JSON.stringify(events).length).toBeLessThan(20_000);
      expect(mediaIn(model.requests[0]).map(({ type }) => type)).toEqual(kind === "claude" ? [] : ["image/png"]);
      const runId = events[0].run_id;
      expect(await collect((await api.post(`/agents/coder/runs/${runId}/resume`, {})).frames)).toEqual(
        expect.arrayContaining(events),
      );
      expect(hashesIn(await turn(hashAll({ runId })))).toEqual({ "Capture d’écran.png": sha256(photo) });
    },
  );

  test(
    "a turn whose computer is lost is sent the same bytes again, and a cancelled turn's attachments are not kept",
    ALL_ONLY,
    async () => {
      let hangs = true;
      const script = ({ prompt }) => (prompt === "Hang" || hangs ? { hang: true } : undefined);
      const sandbox = dockerSandbox();
      const { model, run, turn, computers } = await sandboxed("claude", sandbox, { script });
      const shot = png();
      const buffer = Buffer.from(shot);
      const running = run("Look", { images: [buffer] });
      await model.waitForRequest(() => true);
      buffer.fill(0);
      hangs = false;
      await sandbox.destroy((await computers())[0].id);
      const retried = completed(await running);
      expect(retried.attempts).toBe(2);
      expect(mediaIn(model.requests.at(-1))).toEqual([{ type: "image/png", bytes: shot }]);

      const cancel = new AbortController();
      model.waitForRequest(({ prompt }) => prompt === "Hang").then(() => cancel.abort());
      expect(await run("Hang", { files: [PDF], signal: cancel.signal })).toMatchObject({ status: "CANCELLED" });
      expect((await turn(`$ ls ${UPLOADS}`)).tools[0].result.trim()).toBe(retried.runId);
    },
  );
});

test.each(HARNESSES)(
  "on the host, %s is shown an image, and the file lasts for the turn unless it is kept",
  onceOn("codex"),
  async (kind) => {
    const [cwd, db, shot] = [scratchDir(), newDb(), png()];
    const onDisk = [];
    const model = await startModel((request) => void onDisk.push(readFileSync(attachedPaths(request)[0])));
    for (const keepUploads of [false, true]) {
      const agent = harnessAgent(kind, { db, model, cwd, env: scratchHome(), keepUploads });
      const [{ runId }] = await collect(agent.stream("Look", { images: [new File([shot], "a b.png")] }));
      expect(mediaIn(model.requests.at(-1))).toEqual([{ type: "image/png", bytes: shot }]);
      expect(existsSync(join(cwd, ".turnhold/uploads", runId, "a b.png"))).toBe(keepUploads);
    }
    expect(onDisk).toEqual([shot, shot]);
  },
);

describeLocal("the CLI", () => {
  test("attaches files of this machine, and refuses a path that is none", async () => {
    const [HOME, model, shot] = [scratchDir(), await startModel(), png()];
    writeFileSync(join(HOME, "écran 1.png"), shot);
    const env = { HOME, ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl };
    const attach = (path) =>
      startNode("dist/cli/main.js", ["run", "Look", "--sandbox", "local", "--attach", path], env, HOME).exited;
    expect(await attach("écran 1.png")).toMatchObject({ code: 0 });
    expect(mediaIn(model.requests[0])).toEqual([{ type: "image/png", bytes: shot }]);
    expect(attachedPaths(model.requests[0]).map((path) => basename(path))).toEqual(["écran 1.png"]);
    expect((await attach("missing.png")).stderr).toContain("missing.png does not exist");
  });
});

/** An agent that answers with the name and the hash of each attachment. */
const lister = (options?) =>
  functionAgent({ id: "lister", ...options }, async ({ attachments }) => ({
    content: attachments.map(({ name, content }) => `${name} ${sha256(content)}`).join("\n"),
  }));

test("what is not plain bytes, or is over a limit, is refused with the reason before anything is stored", async () => {
  const db = newDb();
  const agent = lister({ db });
  const sound = { content: Buffer.from([0, 1, 2]) };
  for (const [options, reason] of [
    [{ images: ["https://example.com/a.png"] }, /never fetched/],
    [{ images: [{ url: "https://example.com/a.png" }] }, /never fetched/],
    [{ files: [{ path: "report.pdf" }] }, /never fetched/],
    [{ files: [{ media_reference: "m1" }] }, /never fetched/],
    [{ files: [PDF, { ...sound, mediaType: "audio/mpeg" }] }, /^File 2: audio and video/],
    [{ files: [{ ...sound, mediaType: "video/mp4" }] }, /audio and video/],
    [{ files: [Buffer.alloc(0)] }, /empty/],
    [{ files: [PDF, new File([], "C:\\Users\\Zoë\\notes.txt")] }, /^"notes\.txt": the file is empty/],
    [{ files: [PDF, new File([Buffer.alloc(20 * 2 ** 20)], "big.bin")] }, /^"big\.bin": with it, .* larger than/],
    [{ images: [png()], files: Array(16).fill(PDF) }, /at most 16/],
    [{ files: [Buffer.alloc(20 * 2 ** 20), Buffer.alloc(1)] }, /larger than 20971520/],
  ]) {
    await expect(agent.run("Look", options)).rejects.toMatchObject({
      code: "invalid_request",
      message: expect.stringMatching(reason),
    });
  }
  const small = lister({ id: "small", db, attachments: { maxBytes: 512 * 1024 } });
  await expect(small.run("Look", { files: [Buffer.alloc(512 * 1024 + 1)] })).rejects.toThrow(/larger than 524288/);
  expect(await db.sql("SELECT FROM runs UNION ALL SELECT FROM sessions")).toEqual([]);

  const send = (content) => agent.run("Look", { files: [{ name: "a", content }], idempotencyKey: "k" });
  expect((await send("same")).runId).toBe((await send("same")).runId);
  await expect(send("other")).rejects.toMatchObject({ code: "idempotency_conflict" });
});

test("the run route takes uploads and JSON media byte for byte, and refuses references, audio and video", async () => {
  const api = await startApi({ agents: [lister()] });
  const [shot, latin1] = [png(), Buffer.from("caf\xe9\r\n", "latin1")];
  const body = new FormData();
  body.set("message", "Look");
  body.set("stream", "false");
  body.append("files", new File([latin1], "données.csv", { type: "text/csv" }));
  body.append("files", new File([PDF], "données.csv"));
  body.set("images", JSON.stringify([{ content: shot.toString("base64") }]));
  body.set("input_files", JSON.stringify([{ filename: "a.txt", mime_type: "text/plain", content: "héllo" }]));
  const { body: run } = await api.call("POST", "/agents/lister/runs", { body });
  expect(run.content.split("\n")).toEqual([
    `image-1.png ${sha256(shot)}`,
    `données.csv ${sha256(latin1)}`,
    `données (2).csv ${sha256(PDF)}`,
    `a.txt ${sha256("héllo")}`,
  ]);

  for (const [fields, reason] of [
    [{ images: [{ url: "https://example.com/a.png" }] }, /never fetched/],
    [{ input_files: [{ filepath: "report.pdf" }] }, /never fetched/],
    [{ images: [{ content: "data:image/png;base64,AAAA" }] }, /base64/],
    [{ audio: [{ content: "AAAA" }] }, /audio and video/],
    [{ videos: [{ content: "AAAA" }] }, /audio and video/],
  ]) {
    const refused = await api.call("POST", RUNS, { json: { message: "Look", ...fields } });
    expect(refused).toMatchObject({ status: 400, body: { detail: expect.stringMatching(reason) } });
  }
  expect(await api.db.sql("SELECT FROM runs")).toHaveLength(1);
});
