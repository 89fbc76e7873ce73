import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect } from "../../../test/support/agents.js";
import { commit, git, newRepository } from "../../../test/support/git.js";
import { nodeProgram } from "../../../test/support/node-program.js";
import { repositoryEntries, resolveRef } from "./repository.js";

const limits = { maxBytes: 1 << 20, maxEntries: 1000 };
const fetchAll = (url) => collect(repositoryEntries({ url, depth: 0 }, { token: async () => undefined }, limits, {}));

const startFetch = nodeProgram(
  import.meta.dirname,
  `import { repositoryEntries } from "./repository.js";
  const limits = { maxBytes: 2 ** 30, maxEntries: 1000 };
  await repositoryEntries({ url: process.argv[2], depth: 0 }, { token: async () => undefined }, limits, {}).next();`,
);

/** Short, since it has to hold a socket. */
function ownTmpDir() {
  const dir = mkdtempSync("/tmp/turnhold-");
  vi.stubEnv("TMPDIR", dir);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(dir, { recursive: true, force: true });
  });
  return dir;
}

/** A git server that sends the first 2 MiB of a pack, and never the rest. */
async function serveUnendingPack() {
  const packet = (text) => `${(text.length + 4).toString(16).padStart(4, "0")}${text}`;
  const server = createServer((request, response) => {
    if (request.method === "GET") {
      response.setHeader("content-type", "application/x-git-upload-pack-advertisement");
      return response.end(`${packet("# service=git-upload-pack\n")}0000${packet(`${"1".repeat(40)} HEAD\0\n`)}0000`);
    }
    // One blob of 64 MiB, in deflate's uncompressed blocks.
    response.write(`${packet("NAK\n")}PACK\0\0\0\x02\0\0\0\x01\xb0\x80\x80\x80\x02\x78\x01`, "latin1");
    for (let block = 0; block < 32; block++) response.write(`\0\xff\xff\0\0${"x".repeat(65_535)}`, "latin1");
    server.emit("pack", once(response, "close"));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/app`, sending: once(server, "pack") };
}

test("a download is stopped once it is more than a workspace holds, and leaves nothing", async () => {
  const dir = ownTmpDir();
  const { url, sending } = await serveUnendingPack();
  await expect(fetchAll(url)).rejects.toMatchObject({
    code: "checkpoint_too_large",
    message: expect.stringMatching(/download.*maxBytes is 1048576/),
  });
  await (await sending)[0];
  expect(readdirSync(dir)).toEqual([]);
});

test("a killed process takes its git with it, and the next fetch removes its folder, but never a live one's", async () => {
  const other = `file://${newRepository({ a: "" })}`;
  const dir = ownTmpDir();
  const { url, sending } = await serveUnendingPack();
  const { child, ended } = startFetch([url], { env: { TMPDIR: dir } });
  const [hungUp] = await sending;
  await fetchAll(other);
  expect(readdirSync(dir)).toHaveLength(1);
  child.kill("SIGKILL");
  await Promise.all([ended, hungUp]);
  expect(readdirSync(dir)).toHaveLength(1);
  await fetchAll(other);
  expect(readdirSync(dir)).toEqual([]);
});

test("a ref resolves to what a fetch of it checks out", async () => {
  const dir = newRepository({ a: "1" });
  const first = git(dir, ["rev-parse", "HEAD"]);
  for (const command of ["tag -am Release v1", "tag both", "update-ref refs/pull/1/head HEAD"])
    git(dir, command.split(" "));
  const second = commit(dir, { a: "2" });
  git(dir, ["branch", "both"]);
  const access = { token: async () => undefined };
  for (const [ref, expected] of [
    [undefined, { commit: second, branch: "trunk" }],
    ["both", { commit: second, branch: "both" }],
    ["v1", { commit: first }],
    ["pull/1/head", { commit: first }],
    [first, { commit: first }],
  ]) {
    const [repository, onCheckout] = [{ url: `file://${dir}`, ref, depth: 1 }, vi.fn()];
    await collect(repositoryEntries(repository, access, limits, { onCheckout }));
    expect(onCheckout.mock.calls).toEqual([[{ ...expected, submodules: [] }]]);
    expect(await resolveRef(repository, access, undefined)).toEqual({ ...expected, defaultBranch: "trunk" });
  }
  await expect(resolveRef({ url: `file://${dir}`, ref: "none" }, access, undefined)).rejects.toMatchObject({
    code: "source_unavailable",
  });
});
