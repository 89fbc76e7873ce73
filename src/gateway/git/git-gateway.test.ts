import { randomBytes } from "node:crypto";
import { createReadStream, existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { eventually, scratchDir } from "../../../test/support/agents.js";
import { commit, git, newRepository, serveRepository, writeFiles } from "../../../test/support/git.js";
import { gatewayTo, TOKEN } from "../../../test/support/git-gateway.js";
import { listen } from "../../../test/support/listen.js";
import { needsPrograms } from "../../../test/support/programs.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { FLUSH, packet } from "./pkt-line.js";
import { refusePush } from "./refusal.js";

needsPrograms("git");

const ZERO = "0".repeat(40);
const COMMIT = "git commit -q --allow-empty -m Mine";
const isPush = (url) => url.endsWith("/git-receive-pack");
const refsOf = (dir) => git(dir, ["for-each-ref", "--format=%(refname)"]).split("\n");

async function served({ intercept, ...options } = {}) {
  const dir = newRepository({ "a.txt": "one\n" });
  const { url, requests } = await serveRepository(dir, TOKEN, { intercept });
  return { dir, url, requests, ...(await gatewayTo(dir, url, options)) };
}

/** Stands in for ssh: it runs the command here, as a server would. */
const fakeSsh = () =>
  `sh ${writeFiles(scratchDir(), { ssh: 'for last; do :; done; eval "git $(echo "$last" | cut -c5-)"' })}/ssh`;

const KINDS = {
  http: async (dir) => (await serveRepository(dir, TOKEN)).url,
  file: async (dir) => `file://${dir}`,
  ssh: async (dir) => `ssh://git@git.invalid:2222${dir}`,
};

describe.for(Object.keys(KINDS))("a repository with a URL of the kind %s", (kind) => {
  const once = kind === "http" ? {} : ALL_ONLY;
  async function reached() {
    const dir = newRepository({ "a.txt": "one\n" });
    return { dir, ...(await gatewayTo(dir, await KINDS[kind](dir), { hostEnv: { GIT_SSH_COMMAND: fakeSsh() } })) };
  }

  test.for([2, 0])("is fetched in protocol %i, after a long negotiation and in part", once, async (version) => {
    const { dir, sh, work } = await reached();
    // So many that git compresses its request, and needs several.
    const commits = Array.from(
      { length: 120 },
      (_, at) => `commit refs/heads/own\ncommitter A <a@b> ${4e9 + at} +0000\ndata 0\n`,
    );
    git(work, ["fast-import", "--quiet"], commits.join("\n"));
    const head = commit(dir, { "a.txt": "two\n" });
    const run = `git -c protocol.version=${version}`;
    const shallow = `${run} clone -q --depth 1 "$(git config remote.origin.url).git/" ../part; cd ../part`;
    const deepened = `git rev-list --count HEAD; ${run} fetch -q --unshallow; git rev-list --count HEAD`;
    expect(await sh(`${run} pull -q --ff-only; git rev-parse HEAD; ${shallow}; ${deepened}`)).toBe(`${head}\n1\n2`);
  });

  test("takes a push that is too large for one buffer, from a shallow clone", once, async () => {
    const { dir, sh, work } = await reached();
    commit(dir, { "a.txt": "two\n" });
    await sh("git fetch -q --depth 1; git reset -q --hard origin/trunk");
    const head = commit(work, { big: randomBytes(1_500_000) });
    expect(await sh("git push -q origin HEAD:refs/heads/bot/big")).toBe("");
    expect(git(dir, ["rev-parse", "bot/big"])).toBe(head);
  });
});

describe("a push", () => {
  test("of which one ref is refused sends nothing upstream, and git prints the reasons", async () => {
    const { sh, requests, refusals, url, work } = await served();
    commit(work, { big: randomBytes(1_500_000) });
    const output = await sh("git push origin HEAD:refs/heads/bot/a HEAD:trunk");
    expect(output).toContain("! [remote rejected] HEAD -> trunk (not a branch of the bot)");
    expect(output).toContain("! [remote rejected] HEAD -> bot/a (not pushed, since turnhold refused another ref");
    expect(requests.filter(isPush)).toEqual([]);
    expect(refusals).toEqual([{ url, ref: "refs/heads/trunk", reason: "not a branch of the bot" }]);
  });

  test("can make a tag that the rule allows, but delete nothing, nor have options or a signature", async () => {
    const { sh, dir } = await served({ push: { refusal: async () => undefined } });
    git(dir, ["config", "receive.advertisePushOptions", "true"]);
    git(dir, ["config", "receive.certNonceSeed", "seed"]);
    expect(await sh("git tag -am One v1; git push -q origin v1")).toBe("");
    expect(await sh("git push origin :v1")).toContain("(turnhold never lets a ref be deleted)");
    expect(await sh("git push -o merge origin HEAD:refs/heads/a")).toContain("does not support push options");
    expect(await sh("git push --signed origin HEAD:refs/heads/a")).toContain("does not support --signed push");
    expect(refsOf(dir)).toEqual(["refs/heads/trunk", "refs/tags/v1"]);
  });

  test("is told why none is allowed even if the token only reads, and even of an empty repository", async () => {
    const intercept = (request, reply) => request.url.includes("receive-pack") && reply.writeHead(403).end();
    const { sh, dir } = await served({ intercept, push: { refusal: "no rule" } });
    expect(await sh(`${COMMIT}; git push`)).toContain("! [remote rejected] trunk -> trunk (no rule)");
    git(dir, ["update-ref", "-d", "refs/heads/trunk"]);
    expect(await sh("git push")).toContain("! [remote rejected] trunk -> trunk (no rule)");
  });

  test("waits to be recorded, and is refused if that fails", async () => {
    const recorded = {};
    const beforeEffect = vi.fn(async () => {
      recorded.busy = gateway.git.isBusy;
      throw new Error("no lease");
    });
    const { sh, requests, gateway } = await served({ push: { beforeEffect } });
    expect(await sh("git push origin HEAD:refs/heads/bot/a")).toContain("(turnhold could not record that this run");
    expect([recorded.busy, gateway.git.isBusy, requests.filter(isPush)]).toEqual([true, false, []]);
  });

  test("that git would not make is read whole before anything is sent", async () => {
    const { address, requests, refusals, dir } = await served();
    const id = git(dir, ["rev-parse", "HEAD"]);
    const command = (ref, more = "") => packet(`${ZERO} ${id} ${ref}\0 report-status${more}`);
    const post = async (packets, headers?, encode = (bytes) => bytes) => {
      const body = encode(Buffer.concat([...packets, FLUSH]));
      return (await fetch(`${address}/git-receive-pack`, { method: "POST", body, headers })).text();
    };
    const gzip = { "content-encoding": "gzip" };
    expect(await post([command("refs/heads/bot/../trunk")])).toContain("not a valid name");
    expect(await post([command("refs/heads/bot/a", " push-options")])).toContain("no push options");
    expect(await post([packet("push-cert\0 report-status"), command("refs/heads/bot/a")])).toContain("it is signed");
    expect(await post([command("refs/heads/trunk")], gzip, gzipSync)).toContain("not a branch of the bot");
    expect(await post([command("refs/heads/bot/a")], gzip)).toContain("not valid gzip");
    expect(await post([command("refs/heads/bot/a"), Buffer.from("0001")])).toContain("not in git's protocol");
    expect(await post([Buffer.from("ffe0")])).toContain("ends too early");
    expect(await post(Array(1001).fill(command("refs/heads/bot/a")))).toContain("more than 1,000 refs");
    expect(await post(Array(45_000).fill(packet(`shallow ${id}`)))).toContain("more than 2 MiB");
    await post(Array.from({ length: 200 }, (_, at) => command(`refs/\u001b${at}${"x".repeat(900)}`)));
    expect([requests, refusals.length]).toEqual([[], 100]);
    expect(refusals.at(-1).ref).toMatch(/^refs\/\ufffd\w{249}$/);
  });

  test.for(["GET", "POST"])("can be refused with a message at its %s, whoever serves it", async (method) => {
    const intercept = (request, reply) => request.method === method && refusePush(request, reply, "Not this way");
    const dir = newRepository({ a: "" });
    const { url } = await serveRepository(dir, undefined, { intercept });
    const { sh, work } = await gatewayTo(dir, url, { route: { pushesItself: true } });
    commit(work, { big: randomBytes(1_500_000) });
    expect(await sh("git push")).toMatch(/remote: Not this way|\[remote rejected\] trunk -> trunk \(Not this way\)/);
  });
});

describe("the gateway", () => {
  test("reaches nothing else on the git host, and asks for no token until git wants one", async () => {
    const token = vi.fn();
    const { address, url, sh, requests } = await served({ access: { token }, isProxied: false });
    expect(await sh(`git ls-remote ${url}-other`)).toContain(`remote: turnhold lets git reach only ${url} and`);
    const paths = ["", "/config", "/sub/HEAD", "/%2e%2e/other/HEAD", "/objects/info/alternates", "/info/refs"];
    paths.push("/info/refs?service=git-upload-archive", "/info/refs?service=git-upload-pack&service=git-receive-pack");
    for (const path of paths) expect((await fetch(address + path)).ok, path).toBe(false);
    expect([requests, token.mock.calls]).toEqual([[], []]);
  });

  test("refuses an LFS batch with far more values than one needs", async () => {
    const { address } = await served();
    const body = JSON.stringify({ operation: "download", objects: [], transfers: Array(2000).fill("basic") });
    expect((await fetch(`${address}/info/lfs/objects/batch`, { method: "POST", body })).status).toBe(422);
  });

  test.for(["hasOwnWay", "hasSecretsRule"])(
    "leaves a repository with a longer name to a computer that %s",
    async (way) => {
      const { url, sh } = await served({ route: { [way]: true }, isProxied: false });
      const others = [`${url}-other`, `${url}2.git`, `${url}.github.io`];
      expect(await sh(others.map((other) => `git ls-remote --get-url ${other}`).join(";"))).toBe(others.join("\n"));
    },
  );

  test("fetches the submodules that are allowed, and pushes to none", async () => {
    const [dir, lib] = [newRepository({ a: "" }), newRepository({ b: "" })];
    const [{ url }, allowed, refused] = await Promise.all([dir, lib, lib].map((it) => serveRepository(it, TOKEN)));
    const access = { refusalOfSubmodule: async (it) => (it === refused.url ? "the rule says no" : undefined) };
    const { sh } = await gatewayTo(dir, url, { access, submodules: [allowed.url, refused.url] });
    expect(await sh(`git submodule -q add ${allowed.url} lib; ls lib`)).toBe("b");
    expect(await sh("git -C lib push origin HEAD:refs/heads/bot/a")).toContain("only the session's own repository");
    expect(await sh(`git ls-remote ${refused.url}`)).toContain("the rule says no");
    expect(refused.requests).toEqual([]);
  });

  test.for([401, 302, 500])("gives back neither the token nor a header of an answer with status %i", async (status) => {
    const intercept = ({ headers: { authorization } }, reply) =>
      reply
        .writeHead(status, { "content-type": "text/plain", location: `/other?${TOKEN}`, "x-echo": authorization })
        .end(`Bad: ${authorization} ${TOKEN}`);
    const { address, requests } = await served({ intercept });
    const answer = await fetch(`${address}/info/refs?service=git-upload-pack`);
    expect(await answer.text()).toContain(`answered ${status} (Bad: Basic [token]`);
    expect([...answer.headers.keys()].join()).not.toMatch(/location|echo|authenticate/);
    expect(requests).toHaveLength(1);
  });

  test("masks the token where a server's hook quotes it", async () => {
    const { sh, dir } = await served();
    writeFileSync(join(dir, ".git/hooks/pre-receive"), `#!/bin/sh\necho by ${TOKEN}\n`, { mode: 0o755 });
    expect(await sh("git push -q origin HEAD:refs/heads/bot/a")).toBe(`remote: by ${"*".repeat(TOKEN.length)}`);
  });

  test("tells git that the token could not be had, but not the function's error", async () => {
    const { sh } = await served({ access: { token: () => Promise.reject(new Error(TOKEN)) } });
    const output = await sh("git fetch");
    expect(output).toContain("workspaces.gitToken failed");
    expect(output).not.toContain(TOKEN);
  });

  test("fetches from a server of plain files", ALL_ONLY, async () => {
    const dir = newRepository({ a: "one" });
    const server = createServer(({ url }, reply) => {
      const path = join(dir, ".git", url.replace(/^\/app|\?.*/g, ""));
      return existsSync(path) ? createReadStream(path).pipe(reply) : reply.writeHead(404).end();
    });
    const { sh } = await gatewayTo(dir, `http://127.0.0.1:${await listen(server)}/app`);
    commit(dir, { a: "two" });
    git(dir, ["gc", "-q"]);
    commit(dir, { a: "three" });
    git(dir, ["update-server-info"]);
    expect(await sh("git pull -q --ff-only; cat a")).toBe("three");
    expect(await sh("git push origin HEAD:refs/heads/bot/a")).toContain("a server of plain files");
  });

  test.for([
    ["ssh://git@git.invalid:2222/~ada/it's%20mine", "-p 2222 git@git.invalid git-upload-pack '~ada/it'\\''s mine'"],
    ["git@git.invalid:acme/app.git", "git@git.invalid git-upload-pack 'acme/app.git'"],
  ])("starts ssh for %s as git would", ALL_ONLY, async ([url, args]) => {
    const { sh } = await gatewayTo(newRepository({ a: "" }), url, { hostEnv: { GIT_SSH_COMMAND: "echo >&2" } });
    expect(await sh("git fetch")).toContain(`-o SendEnv=GIT_PROTOCOL ${args}`);
  });

  test("names what keeps a folder's repository from being opened", async () => {
    const dir = newRepository({ a: "" });
    const { sh } = await gatewayTo(dir, `file://${dirname(dir)}/gone`);
    expect(await sh("git fetch")).toMatch(/remote: turnhold could not open .* does not appear to be a git repository/);
  });

  test("passes on 16 requests at once, and ends them when it is suspended or its run ends", async () => {
    const held = new Set();
    const intercept = (_, reply) => held.add(reply.once("close", () => held.delete(reply)));
    const { address, gateway, end } = await served({ intercept });
    const ask = () =>
      fetch(`${address}/HEAD`).then(
        ({ status }) => status,
        () => "ended",
      );
    const first = Array.from({ length: 16 }, ask);
    await eventually(() => expect(held.size).toBe(16));
    expect(await ask()).toBe(503);
    gateway.suspend();
    expect([await Promise.all(first), await ask()]).toEqual([Array(16).fill("ended"), 503]);
    await eventually(() => expect(held.size).toBe(0));
    gateway.resume();
    const last = ask();
    await eventually(() => expect(held.size).toBe(1));
    await end();
    expect([await last, await ask()]).toEqual(["ended", 403]);
  });
});
