import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { eventually, gate, untilAborted } from "../../../test/support/agents.js";
import { listen } from "../../../test/support/listen.js";
import { echoRequest, previewRig } from "../../../test/support/preview-rig.js";
import { beginVisit, NAVIGATION, openPreviewSocket, visit } from "../../../test/support/previews.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { TurnholdError } from "../../core/errors.js";

const CARRIERS = {
  async listen({ url }, { body = undefined, ...options } = {}) {
    const { sent, answered } = beginVisit(url, options);
    if (body) body.pipe(sent);
    else sent.end();
    const response = await answered;
    return { status: response.statusCode, header: (name) => response.headers[name], body: response };
  },
  async fetch({ server, url }, { path = "/", body = undefined, ...init } = {}) {
    const request = new Request(url + path.slice(1), {
      ...init,
      body: body && ReadableStream.from(body),
      duplex: "half",
    });
    const { status, headers, body: answer } = await server.fetch(request);
    const header = (name) => (name === "set-cookie" ? headers.getSetCookie() : (headers.get(name) ?? undefined));
    return { status, header, body: answer ? Readable.fromWeb(answer) : Readable.from([]) };
  },
};

/** Counts what is taken of 4 GiB. */
function endless() {
  const piece = Buffer.alloc(65_536);
  const source = Object.assign(
    new Readable({
      read() {
        source.taken += piece.length;
        source.push(source.taken > 2 ** 32 ? null : piece);
      },
    }),
    { taken: 0 },
  );
  return source;
}

async function takenOnceStalled(source) {
  let before = -1;
  const hasStalled = () => {
    const isSame = source.taken === before && before > 0;
    before = source.taken;
    return isSame;
  };
  await expect.poll(hasStalled, { interval: 150, timeout: 60_000 }).toBe(true);
  return source.taken;
}

describe.each(Object.entries(CARRIERS))("through %s", (_, send) => {
  test("a request and its answer pass with their bytes as they are", async () => {
    const disposition = Buffer.from('attachment; filename="é中.txt"').toString("latin1");
    const rig = await previewRig(
      async (request, response) => {
        const body = gzipSync(await buffer(request));
        const seen = `${request.method} ${request.url} ${request.headers.range}`;
        const headers = {
          seen,
          "content-encoding": "gzip",
          "content-disposition": disposition,
          connection: "x-hop",
          "x-hop": "1",
        };
        response
          .writeHead(206, {
            ...headers,
            "set-cookie": ["a=1; Domain=localhost; Path=/", "b=domain=2; HttpOnly"],
            "content-length": body.length,
          })
          .end(body);
      },
      { basePath: "/api" },
    );
    const bytes = randomBytes(300_000);
    const { status, header, body } = await send(rig, {
      method: "DELETE",
      path: "/api/agents?a=%2F",
      headers: { range: "bytes=1-", "transfer-encoding": "chunked" },
      body: Readable.from([bytes]),
    });
    expect([
      status,
      ...["seen", "content-encoding", "content-disposition", "x-hop", "set-cookie", "referrer-policy"].map(header),
    ]).toEqual([
      ...[206, "DELETE /api/agents?a=%2F bytes=1-", "gzip", disposition, undefined],
      ...[["a=1; Path=/", "b=domain=2; HttpOnly"], "no-referrer"],
    ]);
    expect((await buffer(body)).equals(gzipSync(bytes))).toBe(true);
  });

  test("answers with and without a body share one connection", async () => {
    const rig = await previewRig(({ url }, response) =>
      response.writeHead(Number(url.slice(1)), { "content-length": 2 }).end("hi"),
    );
    const seen = [];
    for (const [method, path] of [
      ["GET", "/200"],
      ["HEAD", "/200"],
      ["GET", "/304"],
      ["GET", "/404"],
    ]) {
      const { status, header, body } = await send(rig, { method, path });
      seen.push(`${status} ${header("content-length")} ${await text(body)}`);
      await new Promise(setImmediate);
    }
    expect([seen, rig.computer.streams.length]).toEqual([["200 2 hi", "200 2 ", "304 2 ", "404 2 hi"], 1]);
  });

  test("an event stream arrives as it is written, and ends at the service when its viewer leaves", async () => {
    const rig = await previewRig((_, response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders(),
    );
    const [[, response], { body }] = await Promise.all([once(rig.backend, "request"), send(rig)]);
    response.write("data: 1\n\n");
    expect(String(await once(body, "data"))).toBe("data: 1\n\n");
    body.destroy();
    await once(response, "close");
  });

  test("a side that does not read holds the other back, in both directions", async () => {
    const [down, up] = [endless(), endless()];
    const rig = await previewRig((_, response) => down.pipe(response));
    const { body } = await send(rig, { method: "POST", body: up });
    body.on("error", () => {});
    expect(Math.max(await takenOnceStalled(down), await takenOnceStalled(up))).toBeLessThan(48 * 2 ** 20);
    body.destroy();
  });

  test("an answer that breaks off is not taken for a whole one", async () => {
    const rig = await previewRig((_, response) => response.write("part"));
    const [[request], { body }] = await Promise.all([once(rig.backend, "request"), send(rig)]);
    request.socket.destroy();
    await expect(text(body)).rejects.toThrow();
  });

  test("revoking ends a stream", async () => {
    const rig = await previewRig((_, response) => response.write("part"));
    const reading = expect(text((await send(rig)).body)).rejects.toThrow();
    await fetch(`${rig.api}/sessions/s1/previews/${rig.previewId}`, { method: "DELETE" });
    await reading;
    expect((await send(rig)).status).toBe(404);
  });
});

test("a WebSocket passes through a server that mounts upgrade, with the Host of a plain request", async () => {
  const { server, url, servicePort } = await previewRig();
  const port = await listen(
    createServer().on("upgrade", (...upgrade) => server.upgrade(...upgrade) || upgrade[1].destroy()),
  );
  const socket = await openPreviewSocket(url, {
    port,
    path: "/workflows/ws",
    protocols: ["vite-hmr"],
    headers: { origin: new URL(url).origin },
  });
  socket.send("headers");
  const [message] = await once(socket, "message");
  const host = `localhost:${servicePort}`;
  expect([socket.protocol, JSON.parse(message)]).toMatchObject(["vite-hmr", { host, origin: `http://${host}` }]);
});

test("a WebSocket that its viewer drops is closed at the service", async () => {
  const { url, computer } = await previewRig();
  (await openPreviewSocket(url)).terminate();
  await eventually(() => expect(computer.streams[0].destroyed).toBe(true));
});

test("malformed answers are each a 502, and the next request is served", async () => {
  const answers = [
    "nonsense\r\n\r\n",
    "",
    "HTTP/1.1 099 Low\r\n\r\n",
    "HTTP/1.1 999 High\r\ncontent-length: 0\r\n\r\n",
    "HTTP/1.1 101 Unasked\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
    "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
    "HTTP/1.1 200 OK\r\ntransfer-encoding: gzip\r\n\r\nab",
    "HTTP/1.1 200 OK\r\nx: a\u0001b\r\n\r\n",
    `HTTP/1.1 200 OK\r\nx: ${"a".repeat(70_000)}\r\n\r\n`,
  ];
  const left = [...answers, "HTTP/1.0 200 OK\r\n\r\nuntil the end"];
  const { url } = await previewRig(
    createTcpServer((socket) => socket.on("error", () => {}).once("data", () => socket.end(left.shift()))),
  );
  for (const answer of answers) expect((await visit(url)).status, answer.slice(0, 60)).toBe(502);
  expect((await visit(url)).text).toBe("until the end");
});

test("a request that meets a kept connection's end is repeated, and one that cannot be repeated takes a new one", async () => {
  const used = new Set();
  const { url } = await previewRig(({ socket }, response) =>
    used.has(socket) ? socket.destroy() : used.add(socket) && response.end(),
  );
  const statuses = [];
  for (const method of ["GET", "GET", "POST"]) statuses.push((await visit(url, { method })).status);
  expect([statuses, used.size]).toEqual([[200, 200, 200], 3]);
});

test("a request whose computer is lost before any answer is sent again", async () => {
  const lost = new TurnholdError("computer_lost", "Gone.");
  const { url, computer } = await previewRig((_, response) =>
    computer.streams.length === 1 ? computer.streams[0].destroy(lost) : response.end("again"),
  );
  expect((await visit(url)).text).toBe("again");
});

test("an answer that comes before the upload has been read reaches the viewer", async () => {
  const { url } = await previewRig((_, response) => response.writeHead(413).end("too much"));
  const headers = { connection: "keep-alive" };
  expect(await visit(url, { method: "POST", headers, body: Buffer.alloc(20 * 2 ** 20) })).toMatchObject({
    status: 413,
    text: "too much",
  });
});

test("while the computer starts, a browser gets a page that reloads, and any other request waits", async () => {
  const { url, computer } = await previewRig((_, response) => response.end("up"));
  const started = gate();
  computer.before = () => started.opened;
  const waiting = visit(url);
  const page = await visit(url, { headers: NAVIGATION });
  expect(page).toMatchObject({
    status: 503,
    headers: { "cache-control": "no-store", "referrer-policy": "no-referrer" },
  });
  expect(page.text).toContain('http-equiv="refresh"');
  started.open();
  expect([(await waiting).text, (await visit(url, { headers: NAVIGATION })).text]).toEqual(["up", "up"]);
});

test("a failure that comes after the waiting page is shown, as text, at its next reload", ALL_ONLY, async () => {
  const { url, computer } = await previewRig();
  const failed = gate();
  computer.before = () =>
    failed.opened.then(() => Promise.reject(new TurnholdError("service_unavailable", "It <b>crashed")));
  await visit(url, { headers: NAVIGATION });
  failed.open();
  computer.before = ({ signal }) => untilAborted(signal);
  const { status, text } = await visit(url, { headers: NAVIGATION });
  expect([status, text.includes("It &lt;b&gt;crashed"), text.includes("refresh")]).toEqual([502, true, false]);
});

test("the limit on awake computers is a 429, and other failures tell nothing of the server", async () => {
  const { url, computer } = await previewRig();
  const seen = [];
  for (const code of ["server_busy", "sandbox_unavailable"]) {
    computer.before = () => Promise.reject(new TurnholdError(code, "The detail."));
    const { status, text } = await visit(url, { headers: NAVIGATION });
    seen.push([status, text.includes("The detail.")]);
  }
  expect(seen).toEqual([
    [429, true],
    [502, false],
  ]);
});

test("Vite's ping does not wake a computer", async () => {
  const { url, computer } = await previewRig();
  computer.before = async ({ wake }) => wake !== "never";
  await expect(openPreviewSocket(url, { protocols: ["vite-ping"] })).rejects.toThrow("503");
});

test("a request beyond a session's connections waits for one", async () => {
  const { url, computer } = await previewRig(echoRequest, { maxPreviewConnections: 16 });
  const [first] = [await openPreviewSocket(url), await openPreviewSocket(url)];
  const { sent, answered } = beginVisit(url, { method: "POST", headers: { expect: "100-continue" } });
  await once(sent.end(), "continue");
  await new Promise(setImmediate);
  expect(computer.streams).toHaveLength(2);
  first.close();
  expect((await answered).statusCode).toBe(200);
});

describe("open sockets end, on another replica too, with", () => {
  const remove =
    (path) =>
    ({ api }) =>
      fetch(api + path, { method: "DELETE" });
  test.each([
    ["revoking all", remove("/sessions/s1/previews")],
    ["deleting the session", remove("/sessions/s1")],
    ["expiry", ({ db }) => db.sql("UPDATE previews SET expires_at = now() + interval '0.2 s'")],
  ])("%s", async (_, end) => {
    const rig = await previewRig();
    const { port } = await rig.another();
    const closed = once(await openPreviewSocket(rig.url, { port }), "close");
    await end(rig);
    await closed;
    const unknown = await visit(rig.url.replace(/\w{40}/, "0".repeat(40)), { port });
    expect(await visit(rig.url, { port })).toMatchObject({ status: 404, text: unknown.text });
  });
});

test("closing the server ends what is open", async () => {
  const { url, server, computer } = await previewRig((_, response) => response.write("part"));
  const { sent, answered } = beginVisit(url);
  sent.end();
  const ends = [text(await answered).catch(() => {}), once(await openPreviewSocket(url), "close")];
  await Promise.all([server.close(), ...ends]);
  expect(computer.streams.map(({ destroyed }) => destroyed)).toEqual([true, true]);
});
