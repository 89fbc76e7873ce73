import { createServer } from "node:http";
import { queryObjects } from "node:v8";
import { expect, test } from "vitest";
import { eventually, KEY } from "../../test/support/agents.js";
import { listen } from "../../test/support/listen.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { anthropicApi } from "./anthropic.js";
import { forward } from "./forward.js";

test("a connection that is kept open to the model holds nothing of the request that opened it", ALL_ONLY, async () => {
  const upstream = createServer((request, reply) => request.resume().on("end", () => reply.end("{}")));
  upstream.keepAliveTimeout = 0;
  const sockets = [];
  upstream.on("connection", (socket) => sockets.push(socket));
  class Forwarding {
    api = anthropicApi;
    route = { path: "/v1/messages" };
    headers = {};
    body = Buffer.from("{}");
    signal = new AbortController().signal;
    upstream = { baseUrl, secret: { type: "apiKey", value: KEY } };
    onUsage() {}
  }
  const baseUrl = `http://127.0.0.1:${await listen(upstream)}`;
  const forwarded = [];
  const relay = createServer((_, reply) => forwarded.push(forward(new Forwarding(), reply)));

  const answer = await fetch(`http://127.0.0.1:${await listen(relay)}`, { headers: { connection: "close" } });
  expect(await answer.text()).toBe("{}");
  expect((await forwarded[0]).fault).toBeUndefined();

  await eventually(() => expect(queryObjects(Forwarding, { format: "count" })).toBe(0));
  expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false]);
});
