import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { TEST_BASE } from "../../../test/support/docker-engine.js";
import { describeDocker, dockerSandbox, testEngine } from "../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { follow, runBuild } from "./builder.js";
import { DockerClient } from "./client.js";
import { buildImage, imageState, rebuildImage } from "./image.js";
import { inspectImage } from "./image-labels.js";

const openClient = () => DockerClient.open(testEngine().host);

function newTag() {
  const tag = `turnhold-test-${randomUUID()}:1`;
  onTestFinished(async () => void (await (await openClient()).call("DELETE", `/images/${tag}`)));
  return tag;
}

async function derive(dockerfile, files?) {
  const tag = newTag();
  await runBuild(await openClient(), { dockerfile, files, tag });
  return tag;
}

async function start(image) {
  const computer = await dockerSandbox({ image }).create({ sessionId: randomUUID() });
  onTestFinished(() => computer.destroy());
  return computer;
}

test.each([
  [{ apt: ["jq; reboot"] }, "not a Debian package"],
  [{ apt: ["--allow-unauthenticated"] }, "not a Debian package"],
  [{ pip: ["a' 'b"] }, "not a Python requirement"],
  [{ pip: ["--index-url=x"] }, "not a Python requirement"],
  [{ base: "a\nRUN b" }, "base"],
  [{ tag: "Capital" }, "tag"],
])("%j is refused before any engine is asked", async (options, message) => {
  await expect(buildImage({ tag: "a", host: "unix:///nonexistent", ...options })).rejects.toMatchObject({
    code: "invalid_settings",
    message: expect.stringContaining(message),
  });
});

test.for([
  ["a bar and numbers", { progress: "[=>  ] 1MB/9MB", progressDetail: { current: 1, total: 9 } }],
  ["numbers alone, as from Docker 29", { progressDetail: { current: 1, total: 9 } }],
])("a pull's counts, given as %s, are not reported line by line", async ([_, count]) => {
  const messages = [
    { status: "Downloading", ...count },
    { status: "Pull complete", progressDetail: {} },
  ];
  const lines = [];
  const response = Readable.from(messages.map((each) => `${JSON.stringify({ id: "layer", ...each })}\n`));
  await follow(response, { onProgress: (line) => lines.push(line) });
  expect(lines).toEqual(["layer: Pull complete"]);
});

describeDocker("images", () => {
  test("a build on a known base sends only the guest, and gives an image in which both harnesses run", async () => {
    const target = { tag: newTag(), host: testEngine().host };
    expect(await imageState(target)).toBe("missing");
    const lines = [];
    await buildImage({ ...target, base: TEST_BASE, onProgress: (line) => lines.push(line) });
    expect(lines.filter((line) => /COPY|RUN/.test(line))).toEqual([expect.stringContaining("guest.mjs")]);
    expect(await imageState(target)).toBe("current");

    const { stdout } = await (await start(target.tag)).exec(
      "cd /opt/turnhold/node_modules; @anthropic-ai/claude-agent-sdk-*/claude --version; node @openai/codex/bin/codex.js --version",
    );
    expect(stdout).toMatch(/Claude Code.*codex-cli/s);
  });

  test("an image from another version is outdated and refused, and rebuilding keeps its base", async () => {
    const { host, image } = testEngine();
    const tag = await derive([`FROM ${image}`, "LABEL turnhold.guest=old turnhold.protocol=0"]);
    expect(await imageState({ tag, host })).toBe("outdated");
    await expect(start(tag)).rejects.toMatchObject({ code: "guest_incompatible" });
    await rebuildImage({ tag, host });
    expect(await imageState({ tag, host })).toBe("current");
    const { labels } = await inspectImage(await openClient(), tag);
    expect(JSON.parse(labels["turnhold.recipe"]).base).toBe(TEST_BASE);
  });

  test("an image without a guest is refused, and suggested as a base", async () => {
    await expect(start(TEST_BASE)).rejects.toThrow(`turnhold image build --base ${TEST_BASE}`);
  });

  test.each([
    ["exit 127", "cannot run node"],
    ["echo 20.18.3 2.36", "has Node 20.18.3"],
    ["echo 22.1.0", "has no glibc"],
  ])("a base whose node does %j is refused", async (script, problem) => {
    const base = await derive(
      [`FROM ${TEST_BASE}`, "COPY node /opt/node", "RUN install /opt/node /usr/local/bin/node"],
      {
        node: Buffer.from(`#!/bin/sh\n${script}`),
      },
    );
    await expect(buildImage({ tag: newTag(), base, host: testEngine().host })).rejects.toMatchObject({
      code: "image_build_failed",
      message: expect.stringMatching(`${problem}.*Node 20.19 or later`),
    });
  });

  test(
    "an image without perl is refused when it is built, and not at a session's first restore",
    ALL_ONLY,
    async () => {
      const base = await derive([`FROM ${TEST_BASE}`, "RUN rm /usr/bin/perl"]);
      const host = testEngine().host;
      await expect(buildImage({ tag: newTag(), base, host })).rejects.toThrow("The new image has no perl");
    },
  );

  test("a base that cannot be pulled names the remedy", async () => {
    // The engine's own loopback, where nothing listens.
    const base = "127.0.0.1:9/absent";
    await expect(buildImage({ tag: newTag(), base, host: testEngine().host })).rejects.toThrow(`docker pull ${base}`);
  });

  test("a failing step fails the build with its output", async () => {
    await expect(derive([`FROM ${TEST_BASE}`, "RUN echo no such $((1 + 1)) packages; exit 9"])).rejects.toThrow(
      /code: 9.*no such 2 packages/s,
    );
  });

  test("a context file that cannot be read fails the build", async () => {
    await expect(derive([`FROM ${TEST_BASE}`, "COPY a /a"], { a: "/nonexistent" })).rejects.toThrow("ENOENT");
  });

  test("an image's volumes become bounded memory, and its entry point is ignored", async () => {
    const tag = await derive([`FROM ${testEngine().image}`, "VOLUME /data/ /workspace", 'ENTRYPOINT ["false"]']);
    const client = await openClient();
    const computer = await start(tag);
    const { stdout } = await computer.exec("df --output=fstype,size --block-size=M /data /workspace");
    expect(stdout).toMatch(/tmpfs +64M\ntmpfs +2048M/);
    expect((await client.call("GET", "/volumes")).body.Volumes ?? []).toEqual([]);
  });
});
