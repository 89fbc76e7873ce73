import { once } from "node:events";
import { createServer } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { expect, test } from "vitest";
import { gate, KEY } from "../../test/support/agents.js";
import { listen } from "../../test/support/listen.js";
import { DockerSandbox } from "../sandbox/docker/index.js";
import { LocalSandbox } from "../sandbox/local/index.js";
import { Gateway } from "./gateway.js";

const PUBLIC = "93.184.216.34";

/** A gateway whose look-ups are made up, and whose every connection leads to `site`, whatever address it asks for. */
async function setUp(allow, { addresses = [PUBLIC], site = undefined, dead = [], ...overrides } = {}) {
  const log = [];
  const refusals = [];
  const sitePort = site && (await listen(site));
  const port = await listen(createTcpServer({ allowHalfOpen: true }, (socket) => gateway.accept(socket)));
  const gateway = new Gateway(port, {
    resolve: async (name) => log.push(`resolve ${name}`) && addresses,
    async connect(address, port) {
      log.push(`connect ${address} ${port}`);
      if (!site || dead.includes(address)) throw Object.assign(new Error(address), { code: "ECONNREFUSED" });
      return connect({ port: sitePort, host: "127.0.0.1", allowHalfOpen: true }).on("error", () => {});
    },
  });
  const turn = {
    allow,
    beforeConnect: async () => void log.push("mark"),
    onRefused: (refusal) => refusals.push(refusal),
    ...overrides,
  };
  const open = (bytes) => {
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    socket.write(bytes);
    return socket;
  };
  const tunnel = async (authority) => {
    const socket = open(`CONNECT ${authority} HTTP/1.1\r\n\r\n`);
    const answer = String((await once(socket, "data"))[0]);
    return { socket, answer, status: Number(answer.split(" ")[1]) };
  };
  const during = (work) => gateway.egress.during(turn, work);
  return { gateway, port, log, refusals, open, tunnel, during };
}

const echo = () => createTcpServer({ allowHalfOpen: true }, (socket) => socket.on("error", () => {}).pipe(socket));
const closed = (socket) => new Promise((resolve) => socket.resume().once("close", resolve));

test.each([
  ["example.com", "EXAMPLE.com.:443", "example.com"],
  ["Example.COM.", "example.com:443", "example.com"],
  ["*.example.org", "a.b.example.org:443", "a.b.example.org"],
  ["bücher.example", "xn--bcher-kva.example:443", "xn--bcher-kva.example"],
  ["example.com:8443", "example.com:8443", "example.com"],
])("%s lets %s through: marked, then looked up once, then connected to by address", async (entry, authority, name) => {
  const { log, tunnel, during } = await setUp([entry]);
  const { answer } = await during(() => tunnel(authority));
  expect(log).toEqual(["mark", `resolve ${name}`, `connect ${PUBLIC} ${authority.split(":")[1]}`]);
  expect(answer).toMatch(/^HTTP\/1.1 502 .*ECONNREFUSED/s);
  expect(answer).not.toContain(PUBLIC);
});

test("what is not listed is refused before anything is marked or looked up", async () => {
  const list = ["example.com", "*.example.org", "example.net:8443", "10.0.0.0/24", "[fd00::1]:8443"];
  const { log, refusals, tunnel, during } = await setUp(list);
  const names = ["www.example.com", "notexample.com", "example.com.evil.test", "example.org", "aexample.org"];
  const addresses = [PUBLIC, "10.0.1.1", "[fd00::1]", "[64:ff9b::a00:1]", "[2002:a00:1::]", "[::a00:1]"];
  const others = [...[...names, ...addresses, "example.net"].map((host) => `${host}:443`), "example.com:22"];
  const loopback = ["127.1", "0x7f.0.0.1", "0177.0.0.1", "2130706433", "127.0.0.1."].map((host) => `${host}:443`);
  await during(async () => {
    for (const authority of [...others, ...loopback]) expect((await tunnel(authority)).status, authority).toBe(403);
    for (const authority of [
      "example.com",
      "example.com:0",
      "example.com:65979",
      "a@example.com:443",
      ".example.org:443",
    ])
      expect((await tunnel(authority)).status, authority).toBe(400);
  });
  expect(log).toEqual([]);
  expect(refusals).toHaveLength(others.length + 1);
  expect(refusals.at(-1)).toEqual({ host: "127.0.0.1", port: 443, reason: "not_listed" });
});

test("a listed name is refused when none of its addresses is public", async () => {
  const addresses = [
    ...["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1"],
    ...["198.18.0.1", "192.0.0.192", "168.63.129.16", "224.0.0.1", "240.0.0.1", "255.255.255.255"],
    ...["::", "::1", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1", "::ffff:127.0.0.1", "::ffff:a00:1"],
    ...["::7f00:1", "::ffff:0:a00:1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:7f00:1::", "2001::1", "4000::1"],
    ...["0x7f.1", "localhost"],
  ];
  const { log, refusals, tunnel, during } = await setUp(["example.com", "10.1.2.3:22"], { addresses });
  expect((await during(() => tunnel("example.com:443"))).status).toBe(403);
  expect(log).toEqual(["mark", "resolve example.com"]);
  expect(refusals).toEqual([{ host: "example.com", port: 443, reason: "private_address" }]);
});

test("of a name's addresses, the public and the listed ones are tried in turn", async () => {
  const addresses = ["127.0.0.1", "::ffff:10.0.0.7", "10.0.1.7", "fd00::7", "2606:2800::1", PUBLIC];
  const dead = ["10.0.0.7", "fd00::7"];
  const { log, tunnel, during } = await setUp(["example.com", "10.0.0.0/24", "fd00::/8"], {
    addresses,
    dead,
    site: echo(),
  });
  expect((await during(() => tunnel("example.com:443"))).status).toBe(200);
  expect(log.slice(2)).toEqual([...dead, "2606:2800::1"].map((address) => `connect ${address} 443`));
});

test("nothing leaves while the mark cannot be made, or once the turn that waited for it is over", async () => {
  const [asked, marked] = [gate(), gate()];
  const marks = [() => Promise.reject(new Error("no lease")), () => Promise.all([asked.open(), marked.opened])];
  const { log, open, tunnel, during } = await setUp(["example.com"], { beforeConnect: () => marks.shift()() });
  const [ended] = await during(async () => {
    expect((await tunnel("example.com:443")).status).toBe(503);
    const ending = closed(open("CONNECT example.com:443 HTTP/1.1\r\n\r\n"));
    await asked.opened;
    return [ending];
  });
  marked.open();
  await ended;
  expect((await tunnel("example.com:443")).status).toBe(403);
  expect(log).toEqual([]);
});

test("a suspended proxy closes its connections, and opens none until it is resumed", async () => {
  const { gateway, tunnel, during } = await setUp(["example.com"], { site: echo() });
  await during(async () => {
    const ended = closed((await tunnel("example.com:443")).socket);
    expect(gateway.egress.isBusy).toBe(true);
    gateway.egress.suspend();
    await ended;
    expect([(await tunnel("example.com:443")).status, gateway.egress.isBusy]).toEqual([503, false]);
    gateway.egress.resume();
    expect((await tunnel("example.com:443")).status).toBe(200);
  });
});

test("a plain request reaches the site that its URL names, whatever its Host says, also inside a tunnel", async () => {
  const got = [];
  const site = createServer(async (request, reply) => {
    got.push({ url: request.url, headers: request.headers, body: await text(request) });
    reply.writeHead(201, { "set-cookie": ["a=1", "b=2"] }).end("made");
  });
  const { open, tunnel, during, refusals } = await setUp(["example.com"], { site });
  const rest =
    "HTTP/1.1\r\nHost: evil.test\r\nProxy-Authorization: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
  await during(async () => {
    expect(await text(open(`POST http://Example.com./a/../b?c ${rest}`))).toMatch(/ 201 .*a=1.*b=2.*made/s);
    const { socket } = await tunnel("example.com:80");
    socket.write(`DELETE /a/../b?c ${rest}`);
    expect(await text(socket)).toContain("made");
    expect(await text(open(`POST http://evil.test/ ${rest}`))).toMatch(/ 403 .*evil.test:80.*network.allow/s);
    for (const url of ["https://example.com/", "http://example.com@evil.test/"])
      expect(await text(open(`POST ${url} ${rest}`))).toContain(" 400 ");
    expect(await text(open(`GET http://example.com/ HTTP/1.1\r\nx: ${"x".repeat(40_000)}`))).toContain(" 431 ");
  });
  const headers = { host: "example.com", "transfer-encoding": "chunked", connection: "close" };
  expect(got).toEqual(Array(2).fill({ url: "/a/../b?c", headers, body: "hi" }));
  expect(refusals).toEqual([{ host: "evil.test", port: 80, reason: "not_listed" }]);
});

test("a site that answers with nonsense or a change of protocol gives a 502", async () => {
  const answers = [
    "nonsense",
    "HTTP/1.1 101 Go\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n",
    "HTTP/1.1 099 Odd\r\n\r\n",
  ];
  const site = createTcpServer((socket) => socket.once("data", () => socket.end(answers.pop())));
  const { open, during } = await setUp(["example.com"], { site });
  await during(async () => {
    while (answers.length > 0)
      expect(await text(open("GET http://example.com/ HTTP/1.1\r\nHost: a\r\n\r\n"))).toContain(" 502 ");
  });
});

/** The first record that Node's own TLS client sends. */
async function clientHello(servername) {
  const sent = gate();
  const wire = new PassThrough({ transform: (chunk) => sent.open(chunk) });
  const client = connectTls({ socket: wire, servername }).on("error", () => {});
  return sent.opened.finally(() => client.destroy());
}

function inTwoRecords(hello) {
  const record = (part) => Buffer.concat([hello.subarray(0, 3), Buffer.of(part.length >> 8, part.length), part]);
  return Buffer.concat([record(hello.subarray(5, 7)), record(hello.subarray(7))]);
}

test("a tunnel to a name carries only a handshake for that name", async () => {
  const { tunnel, during, refusals } = await setUp(["example.com", "example.com:22", "10.0.0.1"], { site: echo() });
  const [right, wrong, nameless] = await Promise.all(["Example.com", "evil.test", undefined].map(clientHello));
  const plain = Buffer.from("GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n");
  const passes = async (authority, bytes) => {
    const { socket } = await tunnel(authority);
    const echoed = [];
    await closed(socket.on("data", (chunk) => echoed.push(chunk)).end(bytes));
    if (echoed.length > 0) expect(Buffer.concat(echoed)).toEqual(bytes);
    return echoed.length > 0;
  };
  await during(async () => {
    for (const bytes of [right, inTwoRecords(right)]) expect(await passes("example.com:443", bytes)).toBe(true);
    for (const bytes of [wrong, inTwoRecords(wrong), nameless, plain, right.subarray(0, 50), Buffer.alloc(40_000, 22)])
      expect(await passes("example.com:443", bytes)).toBe(false);
    expect(await passes("example.com:22", wrong)).toBe(false);
    expect(await passes("example.com:22", plain)).toBe(true);
    expect(await passes("10.0.0.1:443", wrong)).toBe(true);
  });
  expect(refusals).toEqual([443, 22].map((port) => ({ host: "example.com", port, reason: "name_mismatch" })));
});

test("connections and reported refusals are bounded, and both ends of each connection close with the turn", async () => {
  const ends = [];
  const site = createTcpServer((socket) => ends.push(closed(socket.on("error", () => {}))));
  const { tunnel, during, refusals, log } = await setUp(["10.0.0.1"], { site });
  await during(async () => {
    const tunnels = await Promise.all(Array.from({ length: 100 }, () => tunnel("10.0.0.1:443")));
    expect(tunnels.filter(({ status }) => status === 503)).toHaveLength(4);
    for (const { socket, status } of tunnels) if (status === 200) ends.push(closed(socket));
    for (let index = 0; index < 120; index++) await tunnel(`host${index}.test:443`);
  });
  expect(await Promise.all(ends)).toHaveLength(2 * 96);
  expect(log.filter((line) => line === "mark")).toHaveLength(96);
  expect(refusals).toHaveLength(100);
  expect(refusals[0].reason).toBe("too_many_connections");
});

test("a model call that is sent through the proxy reaches the relay, with no list open", async () => {
  const { gateway, port, open, tunnel, log } = await setUp([]);
  const model = await listen(createServer((request, reply) => reply.end(request.headers["x-api-key"])));
  const turn = {
    api: "anthropic",
    secret: { type: "apiKey", value: KEY },
    baseUrl: `http://127.0.0.1:${model}`,
    allow: {},
  };
  const call = "/v1/messages HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}";
  await gateway.relay.during(turn, async ({ baseUrl }) => {
    expect(await text(open(`POST ${baseUrl}${call}`))).toContain(KEY);
    expect(await text(open(`CONNECT 127.0.0.1:${port} HTTP/1.1\r\n\r\nPOST ${call}`))).toContain(KEY);
    const { socket } = await tunnel(`localhost:${port}`);
    socket.write(`POST ${call}`);
    expect(await text(socket)).toContain(KEY);
    // A tunnel may only be a connection's first request.
    for (const first of ["GET / HTTP/1.1", "GET / HTTP/1.1\r\nHost: a\r\nExpect: more"])
      expect(await text(open(`${first}\r\n\r\nCONNECT 127.0.0.1:${port} HTTP/1.1\r\n\r\n`))).not.toContain(" 200 ");
  });
  expect(log).toEqual([]);
});

test.each([DockerSandbox, LocalSandbox])("a list gives sandbox %# no network, and a bad entry is named", (Sandbox) => {
  const providerOf = (...allow) => new Sandbox({ network: { allow } }).provider;
  const list = ["a.test", "*.b.test:8443", "10.0.0.0/8:5432", "::1", "[::1]:80", "fd00::/8:443"];
  expect(providerOf(...list)).toMatchObject({ hasNetwork: false, egress: list });
  expect(providerOf("a.test").configuration).not.toBe(providerOf("b.test").configuration);
  expect(new Sandbox().provider.egress).toBeUndefined();
  const names = ["", "*", "a.*.test", "*a.test", "https://a.test", "a.test/path", "a.test:0", "a test", "a.test/8"];
  for (const entry of [
    ...names,
    "0.0.0.0/0",
    "::/0",
    "10.0.0.0/33",
    "010.0.0.1",
    "10.1",
    "*.10.0.0.1",
    "::ffff:10.0.0.1",
  ])
    expect(() => providerOf(entry), entry).toThrow(`network.allow.0: "${entry}" must`);
  expect(() => new Sandbox({ network: ["a.test"] })).toThrow("or { allow:");
});
