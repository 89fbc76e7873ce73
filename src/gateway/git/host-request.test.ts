import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { scratchDir } from "../../../test/support/agents.js";
import { commit, git, newRepository, serveRepository } from "../../../test/support/git.js";
import { gatewayTo, TOKEN } from "../../../test/support/git-gateway.js";
import { lfsPointerOf } from "../../../test/support/lfs.js";
import { listen } from "../../../test/support/listen.js";
import { needsPrograms } from "../../../test/support/programs.js";
import { isExemptFromProxy } from "../../core/no-proxy.js";
import { CertificateAuthority } from "../secrets/authority.js";

needsPrograms("git", "git-lfs");
afterEach(() => void vi.unstubAllEnvs());

/** An https server whose authority this machine does not know. */
async function secured() {
  const authority = await CertificateAuthority.create();
  const bundle = join(scratchDir(), "ca.pem");
  writeFileSync(bundle, authority.certificate);
  const dir = newRepository({ a: "one" });
  const { url, requests } = await serveRepository(dir, TOKEN, { tls: await authority.identityOf("127.0.0.1") });
  return { dir, url, requests, bundle, ...(await gatewayTo(dir, url)) };
}

test("an https repository keeps its URL in the computer, and is reached only with an authority that the host names", async () => {
  const { dir, url, requests, bundle, sh, work } = await secured();
  vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
  expect(await sh("git fetch")).toMatch(/remote: turnhold got no answer .*UNABLE_TO_VERIFY/);
  expect(requests).toEqual([]);
  vi.stubEnv("GIT_SSL_CAINFO", bundle);
  commit(dir, { a: "two" });
  commit(work, { b: "mine" });
  expect(await sh("git pull -q --no-rebase; git push -q origin HEAD:bot/a; git remote get-url origin")).toBe(url);
  expect(git(dir, ["log", "-1", "--format=%s", "bot/a"])).toBe(`Merge branch 'trunk' of ${url} into trunk`);
  // Past the gateway, git must not take any server for the repository.
  expect(await sh("no_proxy=* git fetch")).toMatch(/public key does not match/);
});

test("the host's proxy is used, with its password, unless no_proxy names the server", async () => {
  const { url, bundle, sh } = await secured();
  const plain = url.replace("https", "http");
  const asked = [];
  const proxy = createServer(({ url }, reply) => asked.push(url) && reply.writeHead(502).end());
  proxy.on("connect", ({ url: to, headers }, client) => {
    asked.push([to, headers["proxy-authorization"]]);
    client.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {})).pipe(client);
  });
  for (const name of ["http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"]) vi.stubEnv(name, undefined);
  vi.stubEnv("SSL_CERT_FILE", bundle);
  vi.stubEnv("all_proxy", `http://ada:p%40ss@127.0.0.1:${await listen(proxy)}`);
  const list = "git -c protocol.version=0 ls-remote -q --heads";
  expect(await sh(list)).toMatch(/refs\/heads\/trunk$/);
  await (await gatewayTo(newRepository({ a: "" }), plain)).sh(list);
  vi.stubEnv("no_proxy", "127.0.0.0/8");
  expect(await sh(list)).toMatch(/refs\/heads\/trunk$/);
  expect(asked).toEqual([
    [new URL(url).host, `Basic ${btoa("ada:p@ss")}`],
    `${plain}/info/refs?service=git-upload-pack`,
  ]);
});

test("git-lfs finds the gateway for an https URL too", async () => {
  const access = { token: () => Promise.reject(new Error("none")) };
  const { sh } = await gatewayTo(newRepository({ a: "" }), "https://git.invalid/acme/app", { access });
  expect(await sh(`printf '${lfsPointerOf("one")}' | git lfs smudge`)).toContain("workspaces.gitToken failed");
});

test.for([
  ["git.example.com", "a, .example.com", true],
  ["example.com", "example.com", true],
  ["badexample.com", "example.com", false],
  ["10.1.2.3", "10.0.0.0/8", true],
  ["10.1.2.3", "2.3,::1", false],
  ["example.com", "", false],
])("%s with no_proxy=%s goes straight there: %s", ([host, list, isExempt]) => {
  expect(isExemptFromProxy(host, { NO_PROXY: list })).toBe(isExempt);
});
