// What it costs to have the proxy end TLS and add a secret, against a tunnel to the same server.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DockerSandbox } from "turnhold/docker";
import { Gateway } from "../src/gateway/gateway.js";
import { CertificateAuthority } from "../src/gateway/secrets/authority.js";
import { interleaved, type Side } from "./measure.js";
import type { Setting } from "./parts.js";
import { compare } from "./report.js";

const HOST = "127.0.0.1";

/** Answers /<count>/<bytes> with that many pieces of that size, of random bytes. */
const SERVER = `
const random = require("crypto").randomBytes(2 ** 20);
const server = require("https").createServer(JSON.parse(process.argv[1]), async (request, response) => {
  const [, count, bytes] = request.url.split("/").map(Number);
  response.setHeader("content-length", count * bytes);
  for (let left = count; left > 0; left--)
    if (!response.write(random.subarray(0, bytes))) await require("events").once(response, "drain");
  response.end();
}).listen(0, "${HOST}", () => console.log(server.address().port));
process.stdin.resume().on("end", () => process.exit());`;

/** Makes its requests on 15 kept connections, as npm does, and prints the milliseconds that they took. */
const CLIENT = `
const { proxy, port, path, requests, ca } = JSON.parse(process.argv[1]);
const secureContext = tls.createSecureContext({ ca });
const agent = new http.Agent({ keepAlive: true });
agent.createConnection = (_, done) => void http.request({ host: "127.0.0.1", port: proxy, method: "CONNECT", path: "${HOST}:" + port })
  .on("connect", (_, socket) => done(null, tls.connect({ socket, host: "${HOST}", secureContext }))).end();
const get = () => new Promise((resolve) => http.get({ agent, host: "${HOST}", port, path }, (response) => {
  if (response.statusCode !== 200) process.exit(1);
  response.resume().on("end", resolve);
}));
const started = performance.now();
let left = requests;
const work = async () => { while (left-- > 0) await get(); };
Promise.all(Array.from({ length: 15 }, work)).then(() => process.stdout.write(String(performance.now() - started), () => process.exit()));`;

const LOADS = [
  { name: "2,000 requests of 4 KiB", path: "/1/4096", requests: 2000 },
  { name: "One download of 256 MiB", path: `/256/${2 ** 20}`, requests: 1 },
];

export default async function ({ docker, rounds, scratchDir }: Setting): Promise<void> {
  const serverAuthority = await CertificateAuthority.create();
  process.env.NODE_EXTRA_CA_CERTS = join(scratchDir, "server-ca.pem");
  writeFileSync(process.env.NODE_EXTRA_CA_CERTS, serverAuthority.certificate);
  const identity = JSON.stringify(await serverAuthority.identityOf(HOST));
  const server = spawn(process.execPath, ["-e", SERVER, identity], { stdio: ["pipe", "pipe", "inherit"] });
  const port = Number(await once(server.stdout, "data"));
  const computer = await new DockerSandbox(docker).create({ sessionId: randomUUID() });
  try {
    const proxy = (await computer.guest.hello({})).gatewayPort;
    const { accept, egress } = new Gateway(proxy);
    computer.guest.onConnection(accept);
    const authority = await egress.authority();
    const ca = [serverAuthority.certificate, authority.certificate];
    const tunnelled = { allow: [`${HOST}:${port}`], async beforeConnect() {}, onRefused() {} };
    const secrets = {
      rules: [{ host: `${HOST}:${port}`, headers: () => ({ authorization: `Bearer ${randomUUID()}` }) }],
      authority,
      context: { runId: "r", sessionId: "s", agentId: "a", metadata: {}, signal: new AbortController().signal },
      onPushRefused() {},
      onWarning: console.error,
    };
    for (const { name, ...load } of LOADS) {
      const side =
        (turn: Parameters<typeof egress.during>[0]): Side =>
        async () => {
          const argv = ["node", "-e", CLIENT, JSON.stringify({ proxy, port, ca, ...load })];
          const { exitCode, stdout, stderr } = await egress.during(turn, () => computer.exec(argv));
          if (exitCode !== 0) throw new Error(`A request failed. ${stderr}`);
          return Number(stdout);
        };
      const sides = { secret: side({ ...tunnelled, secrets }), tunnel: side(tunnelled) };
      const { secret, tunnel } = await interleaved({ rounds: Math.min(rounds, 5), restMs: 100 }, sides);
      compare(`${name}, with a secret added`, secret, ["a tunnel", tunnel], { atMost: 3 });
    }
  } finally {
    server.stdin.end();
    await computer.destroy();
  }
}
