import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { text } from "node:stream/consumers";
import { addUsage, NO_USAGE } from "../../src/core/usage.js";
import { Gateway } from "../../src/gateway/gateway.js";
import { HARNESSES } from "../../src/harness/definitions.js";
import { KEY } from "./agents.js";
import { listen } from "./listen.js";

const PATHS = { claude: "/v1/messages?beta=true", codex: "/responses" };

/** A relay on a loopback port, before an upstream that keeps what it gets. */
export async function relayBefore(harness, { answer = (reply) => reply.end("{}"), ...settings } = {}) {
  const got = [];
  const upstream = createServer(async (request, reply) => {
    got.push({ url: request.url, headers: request.headers, body: await text(request) });
    answer(reply);
  });
  const port = await listen(createTcpServer((socket) => accept(socket)));
  const { relay, accept } = new Gateway(port);
  const meter = { usage: NO_USAGE };
  const turn = {
    api: HARNESSES[harness].api,
    secret: { type: "apiKey", value: KEY },
    baseUrl: `http://127.0.0.1:${await listen(upstream)}/base/`,
    allow: { providerTools: false, storedObjects: false },
    onUsage: (increase) => {
      meter.usage = addUsage(meter.usage, increase);
    },
    ...settings,
  };
  const post = (access, body, { path = PATHS[harness], ...init } = {}) =>
    fetch(access.baseUrl + path, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
      redirect: "manual",
      ...init,
    });
  const send = (body, init?) =>
    relay.during(turn, async (access) => {
      const reply = await post(access, body, init);
      return { status: reply.status, headers: reply.headers, body: await reply.text(), access };
    });
  return { relay, turn, got, post, send, meter, upstream };
}

export const sse = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
