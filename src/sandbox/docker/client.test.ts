import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { DockerClient } from "./client.js";
import { endpointsFor, unreachable } from "./endpoint.js";
import { DockerSandbox } from "./index.js";
import { probeDocker } from "./probe.js";

function folderWith(files = {}) {
  const dir = mkdtempSync(join(tmpdir(), "turnhold-docker-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

const context = (name, Host) => ({
  [`.docker/contexts/meta/${createHash("sha256").update(name).digest("hex")}/meta.json`]: JSON.stringify({
    Endpoints: { docker: { Host } },
  }),
});

const answering = (body) => (_request, response) =>
  response.setHeader("content-type", "application/json").end(JSON.stringify(body));

async function listen(server, ...address) {
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(...address), "listening");
  return server.address();
}

test("an engine is named by host, DOCKER_HOST, DOCKER_CONTEXT and the current context, in that order", () => {
  const HOME = folderWith({
    ".docker/config.json": '{"currentContext":"current"}',
    ...context("current", "unix:///current.sock"),
    ...context("chosen", "tcp://[::1]:80"),
  });
  const found = (host, env) => endpointsFor(host, { HOME, ...env }).map(({ address }) => address);
  const env = { DOCKER_CONTEXT: "chosen", DOCKER_HOST: "tcp://127.0.0.1" };
  expect(found("unix:///given.sock", env)).toEqual([{ socketPath: "/given.sock" }]);
  expect(found(undefined, env)).toEqual([{ host: "127.0.0.1", port: 2375 }]);
  expect(found(undefined, { DOCKER_CONTEXT: "chosen" })).toEqual([{ host: "::1", port: 80 }]);
  expect(found(undefined, {})).toEqual([{ socketPath: "/current.sock" }]);
  expect(() => found(undefined, { DOCKER_CONTEXT: "gone" })).toThrow("docker context use");
  expect(() => found("ssh://me@box", {})).toThrow("Forward the socket");
});

test("when nothing names an engine, the usual sockets that exist are candidates", () => {
  const HOME = folderWith({ "run/docker.sock": "", ".colima/default/docker.sock": "" });
  expect(endpointsFor(undefined, { HOME, XDG_RUNTIME_DIR: `${HOME}/run` }).map(({ url }) => url)).toEqual([
    "unix:///var/run/docker.sock",
    `unix://${HOME}/run/docker.sock`,
    `unix://${HOME}/.colima/default/docker.sock`,
  ]);
});

test.each([
  ["1.41", "1.12", "/v1.41"],
  ["1.52", "1.44", "/v1.47"],
  ["1.60", "1.50", "/v1.50"],
  ["1.40", "1.12", "Upgrade to 20.10"],
])("an engine that speaks up to %s, from %s, gives: %s", async (ApiVersion, MinAPIVersion, expected) => {
  const socket = await listen(
    createServer(answering({ Version: "x", ApiVersion, MinAPIVersion })),
    `${folderWith()}/s`,
  );
  const outcome = DockerClient.open(`unix://${socket}`).then(({ prefix }) => prefix, String);
  expect(await outcome).toContain(expected);
});

test("the TLS variables verify the engine and present the client's certificate", async () => {
  const dir = folderWith();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem";
  const args = `${request} -out cert.pem -addext subjectAltName=IP:127.0.0.1`.split(" ");
  execFileSync("openssl", args, { cwd: dir, stdio: "ignore", env: { PATH: process.env.PATH } });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(dir, name)));
  const server = createTlsServer(
    { key, cert, ca: cert, requestCert: true },
    answering({ Version: "x", ApiVersion: "1.41" }),
  );
  const host = `tcp://127.0.0.1:${(await listen(server, 0, "127.0.0.1")).port}`;
  vi.stubEnv("DOCKER_TLS_VERIFY", "1").stubEnv("DOCKER_CERT_PATH", dir);
  onTestFinished(() => void vi.unstubAllEnvs());

  await expect(DockerClient.open(host)).rejects.toThrow("Check DOCKER_TLS_VERIFY and DOCKER_CERT_PATH");
  writeFileSync(join(dir, "ca.pem"), cert);
  expect((await DockerClient.open(host)).prefix).toBe("/v1.41");
});

test("no engine, and no permission, each name their remedy", async () => {
  const host = `unix://${folderWith()}/absent.sock`;
  expect(await probeDocker(host)).toEqual({ ok: false, reason: expect.stringMatching(/No Docker engine.*Start/) });
  await expect(new DockerSandbox({ host }).create({ sessionId: "s" })).rejects.toMatchObject({
    code: "sandbox_unavailable",
  });
  const denied = Object.assign(new Error("connect EACCES"), { code: "EACCES" });
  expect(unreachable(endpointsFor(host)[0], denied).message).toContain("usermod -aG docker");
});

test("a wait for a silent engine ends with its signal", async () => {
  const controller = new AbortController();
  const server = createServer(() => controller.abort(new Error("gave up")));
  const host = `unix://${await listen(server, `${folderWith()}/s`)}`;
  await expect(new DockerSandbox({ host }).list("a", { signal: controller.signal })).rejects.toThrow("gave up");
});
