// How much later a streamed token reaches a program in a computer than one that calls the model itself.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { DockerSandbox } from "turnhold/docker";
import { Gateway } from "../src/gateway/gateway.js";
import { run } from "./inputs.js";
import { figuresOf } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, shown } from "./report.js";
import { API_KEY } from "./stage.js";

/** Streams 100 tokens, 10 ms apart. Each is the time of its sending, on a clock that containers share. */
const UPSTREAM = String.raw`
const server = require("http").createServer({ noDelay: true }, async (request, response) => {
  response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  for (let left = 100; left > 0; left--) {
    await new Promise((resolve) => setTimeout(resolve, 10));
    const delta = { type: "text_delta", text: "@" + process.hrtime.bigint() };
    response.write("event: content_block_delta\ndata: " + JSON.stringify({ type: "content_block_delta", index: 0, delta }) + "\n\n");
  }
  response.end();
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.resume().on("end", () => process.exit());`;

/** Prints how many milliseconds each token took. */
const CLIENT = String.raw`
const delays = [];
require("http").request(process.argv[1] + "/v1/messages", { method: "POST" }, (response) => {
  response.on("data", (text) => {
    const now = process.hrtime.bigint();
    for (const [, sent] of String(text).matchAll(/"@(\d+)"/g)) delays.push(Number(now - BigInt(sent)) / 1e6);
  }).on("end", () => console.log(JSON.stringify(delays)));
}).end(JSON.stringify({ model: "m", max_tokens: 100, stream: true, messages: [{ role: "user", content: "Go" }] }));`;

function delaysIn({ stdout, stderr }: { stdout: string; stderr: string }): number[] {
  const delays: number[] = JSON.parse(stdout || "[]");
  if (delays.length !== 100) throw new Error(`${delays.length} of 100 tokens arrived. ${stderr}`);
  return delays;
}

export default async function ({ docker, rounds }: Setting): Promise<void> {
  const upstream = spawn(process.execPath, ["-e", UPSTREAM], { stdio: ["pipe", "pipe", "inherit"] });
  const baseUrl = `http://127.0.0.1:${Number(await once(upstream.stdout, "data"))}`;
  const computer = await new DockerSandbox(docker).create({ sessionId: randomUUID() });
  try {
    const gateway = new Gateway((await computer.guest.hello({})).gatewayPort);
    computer.guest.onConnection(gateway.accept);
    const allow = { providerTools: false, storedObjects: false };
    const turn = { api: "anthropic", secret: { type: "apiKey", value: API_KEY }, baseUrl, allow } as const;
    const delays = { direct: [] as number[], relayed: [] as number[] };
    for (let round = 0; round < rounds; round++) {
      delays.direct.push(...delaysIn(await run(process.execPath, ["-e", CLIENT, baseUrl])));
      const relayed = gateway.relay.during({ ...turn, onUsage() {} }, (access) =>
        computer.exec(["node", "-e", CLIENT, `${access.baseUrl}`]),
      );
      delays.relayed.push(...delaysIn(await relayed));
    }
    const [direct, relayed] = [figuresOf(delays.direct), figuresOf(delays.relayed)];
    const sides = [shown(relayed), `direct: ${shown(direct)}`];
    bound("Delay that the relay adds to a token", relayed.median - direct.median, "ms", 2, sides);
  } finally {
    upstream.stdin.end();
    await computer.destroy();
  }
}
