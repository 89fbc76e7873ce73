import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { onTestFinished, vi } from "vitest";
import { secretRulesSchema } from "../../src/core/secret-rule.js";
import { Gateway } from "../../src/gateway/gateway.js";
import { gate, scratchDir } from "./agents.js";
import { listen } from "./listen.js";

export const TOKEN = "made-up-token-canary-51c0de";

/** Has this process's proxies trust a server's certificate, as an operator would. */
export function trustOnHost(certificate, file = join(scratchDir(), "ca.pem")) {
  writeFileSync(file, certificate);
  vi.stubEnv("NODE_EXTRA_CA_CERTS", file);
  onTestFinished(() => vi.unstubAllEnvs());
}

/**
 * A gateway in mid-turn, with rules for example.com. Its look-ups are made up, and its every connection leads to one of
 * two loopback servers, which `answer` speaks for. `identity` is that of the one with TLS.
 */
export async function secretProxy(identity, { rules = [{}], allow = [], address = "93.184.216.34", answer } = {}) {
  const seen = { requests: [], connections: 0, checks: 0, refusals: [], pushes: [], warnings: [] };
  const serve = async (request, reply) => {
    const { method, url, headers } = request;
    const body = await buffer(request).catch(() => {});
    seen.requests.push({ method, url, headers, body: String(body) });
    return answer ? answer(request, reply) : reply.end("ok");
  };
  const [plainPort, tlsPort] = [
    await listen(http.createServer(serve)),
    await listen(https.createServer(identity, serve)),
  ];
  // As in a computer, the gateway is given a stream that is no socket.
  const port = await listen(
    createServer({ noDelay: true }, (socket) => {
      const stream = Duplex.from({ readable: socket, writable: socket }).on("error", () => {});
      gateway.accept(stream.once("close", () => socket.destroy()));
    }),
  );
  const gateway = new Gateway(port, {
    resolve: async () => [address],
    async connect(_, port) {
      seen.connections++;
      return connect({ port: port === 80 ? plainPort : tlsPort, host: "127.0.0.1", noDelay: true }).on(
        "error",
        () => {},
      );
    },
  });
  const authority = await gateway.egress.authority();
  const usual = { host: "example.com", headers: () => ({ Authorization: `Bearer ${TOKEN}` }) };
  const turn = {
    allow,
    beforeConnect: async () => void seen.checks++,
    onRefused: ({ reason }) => seen.refusals.push(reason),
    secrets: {
      rules: secretRulesSchema.parse(rules.map((rule) => ({ ...usual, ...rule }))),
      authority,
      context: { runId: "r1", signal: new AbortController().signal },
      onPushRefused: (refusal) => seen.pushes.push(refusal),
      onWarning: (text) => seen.warnings.push(text),
    },
  };
  const end = gate();
  void gateway.egress.during(turn, () => end.opened);
  onTestFinished(() => end.open());

  const tunnel = async (host = "example.com", ca = authority.certificate) => {
    const socket = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
    socket.write(`CONNECT ${host}:443 HTTP/1.1\r\n\r\n`);
    await once(socket, "data");
    return Object.assign(
      connectTls({ socket, servername: host, ca }).on("error", () => {}),
      { raw: socket },
    );
  };
  const agent = new http.Agent({ keepAlive: true });
  agent.createConnection = ({ host }, done) => void tunnel(host).then((socket) => done(null, socket));
  /** A path goes by TLS, as it is written, and an http:// URL goes plain. */
  const open = async (path, { host = "example.com", body, ...options } = {}) => {
    const via = path.startsWith("/") ? { agent, host, port: 443, defaultPort: 443 } : { host: "127.0.0.1", port };
    const request = http.request({ ...via, path, ...options, headers: { host, ...options.headers } }).end(body);
    return (await once(request, "response"))[0];
  };
  const send = async (path, options?) => {
    const response = await open(path, options);
    const bytes = await buffer(response);
    return { status: response.statusCode, headers: response.headers, bytes, text: String(bytes), response };
  };
  return { gateway, seen, tunnel, open, send, endTurn: end.open };
}
