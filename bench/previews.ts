// What a preview adds to a request, what waking a frozen computer adds to that, and what a large download holds.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Agent, get, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { PostgresDb } from "turnhold";
import { TurnholdClient } from "turnhold/client";
import { DockerSandbox } from "turnhold/docker";
import { type Figures, interleaved, type Side, timed } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, digits, shown } from "./report.js";
import { Server } from "./server.js";

const PORT = 4100;
const SMALL = 4096;
const LARGE = 200e6;
/** Requests are short, so each round of the benchmark makes this many. */
const REQUESTS_A_ROUND = 50;
/** With two sides, this is long enough for the proxy to have closed its connection to the service. */
const LONE_REST_MS = 1500;

/** Answers /<bytes> with that many. */
const SERVICE = `const piece = crypto.randomBytes(65536);
const server = http.createServer(async (request, response) => {
  let left = Number(request.url.slice(1));
  response.setHeader("content-length", left);
  for (; left > piece.length; left -= piece.length) if (!response.write(piece)) await events.once(response, "drain");
  response.end(piece.subarray(0, left));
}).listen(process.env.PORT, "127.0.0.1", () => console.log(server.address().port))`;

const agent = new Agent({ keepAlive: true });

/** `via` is the server to ask, if not the one in the URL. */
async function download(url: string, bytes: number, via = url): Promise<void> {
  const [{ host }, { port }] = [new URL(url), new URL(via)];
  const sent = get({ agent, host: "127.0.0.1", port, path: `/${bytes}`, headers: { host } });
  const response: IncomingMessage = (await once(sent, "response"))[0];
  let received = 0;
  for await (const piece of response) received += piece.length;
  if (received !== bytes) throw new Error(`A request got ${response.statusCode} and ${received} bytes.`);
}

const requestTo =
  (url: string, via?: string): Side =>
  () =>
    timed(() => download(url, SMALL, via));

function added(what: string, ours: Figures, direct: Figures, underMs: number): void {
  bound(`What a preview adds to ${what}`, ours.median - direct.median, "ms", underMs, [
    shown(ours),
    `direct: ${shown(direct)}`,
  ]);
}

async function withPreview<Result>(
  setting: Setting,
  schema: string,
  awakeSeconds: number,
  work: (url: string, server: Server) => Promise<Result>,
): Promise<Result> {
  const server = await Server.start(setting, { schema, agent: { awakeSeconds } });
  try {
    const client = new TurnholdClient({ url: server.url });
    await client.services.set("s1", "web", { command: `node -e '${SERVICE}'`, port: PORT, agent_id: "claude" });
    return await work((await client.previews.create("s1", { service: "web" })).url, server);
  } finally {
    await server.stop();
  }
}

/** The most that the server has resident during a download, in MB. */
async function peakDuring(server: Server, url: string, bytes: number): Promise<number> {
  writeFileSync(`/proc/${server.process.pid}/clear_refs`, "5");
  await download(url, bytes);
  return server.memory("VmHWM");
}

async function measureFrozen(setting: Setting, direct: Figures): Promise<void> {
  const schema = "previews_frozen";
  const sandbox = new DockerSandbox(setting.docker);
  await using db = new PostgresDb({ url: setting.databaseUrl, schema });
  const { namespace } = await db.open();
  await withPreview(setting, schema, 1, async (url) => {
    const frozen: Side = async () => {
      while ((await sandbox.list(namespace)).some(({ state }) => state !== "paused")) await sleep(20);
      return requestTo(url)();
    };
    const figures = (await interleaved({ rounds: setting.rounds, restMs: 0 }, { frozen })).frozen;
    added("a request to a frozen computer", figures, direct, 100);
  });
}

export default async function (setting: Setting): Promise<void> {
  const service = spawn(process.execPath, ["-e", SERVICE], {
    env: { PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.once("exit", () => service.kill());
  try {
    const directUrl = `http://127.0.0.1:${Number(await once(service.stdout, "data"))}`;
    const direct = await withPreview(setting, "previews", 600, async (url, server) => {
      const rounds = setting.rounds * REQUESTS_A_ROUND;
      const other = await Server.start(setting, { schema: "previews" });
      const sides = { preview: requestTo(url), direct: requestTo(directUrl) };
      const { preview, direct, forwarded } = await interleaved(
        { rounds, restMs: 0 },
        { ...sides, forwarded: requestTo(url, other.url) },
      ).finally(() => other.stop());
      added("a request of 4 KiB", preview, direct, 3);
      added("the same through another replica", forwarded, direct, 3);
      const lone = await interleaved({ rounds: setting.rounds, restMs: LONE_REST_MS }, sides);
      added("the same after 3 s of silence", lone.preview, lone.direct, 3);
      const small = await peakDuring(server, url, 2e6);
      const started = performance.now();
      const large = await peakDuring(server, url, LARGE);
      console.log(`    The download took ${digits(performance.now() - started)} ms`);
      bound("What a download of 200 MB adds to the server's memory", large - small, "MB", 10, [
        `${digits(large)} MB`,
        `2 MB: ${digits(small)} MB`,
      ]);
      return direct;
    });
    await measureFrozen(setting, direct);
  } finally {
    service.kill();
    agent.destroy();
  }
}
