import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { brotliCompressSync, createGzip, gzipSync } from "node:zlib";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { eventually, gate } from "../../../test/support/agents.js";
import { secretProxy, TOKEN, trustOnHost } from "../../../test/support/secret-proxy.js";
import { CertificateAuthority } from "./authority.js";

const BEARER = `Bearer ${TOKEN}`;
const MASKED = "*".repeat(TOKEN.length);

const servers = await CertificateAuthority.create();
const dir = mkdtempSync(join(tmpdir(), "turnhold-test-"));
afterAll(() => rmSync(dir, { recursive: true }));

async function setUp(options?) {
  trustOnHost(servers.certificate, join(dir, "ca.pem"));
  return secretProxy(await servers.identityOf("example.com"), options);
}

const tokensOf = ({ requests }) => requests.map(({ headers }) => headers.authorization);
const closed = (socket) => new Promise((resolve) => socket.resume().once("close", resolve));

describe("a rule's headers", () => {
  test("replace the program's of the same name, and leave its others", async () => {
    const rules = [{ paths: ["/a"] }, { headers: () => ({ "x-key": TOKEN }) }];
    const { send, seen } = await setUp({ rules });
    for (const path of ["/a", "/b"]) await send(path, { headers: { authorization: "own", "X-Key": "own" } });
    expect(seen.requests.map(({ headers }) => [headers.host, headers.authorization, headers["x-key"]])).toEqual([
      ["example.com", BEARER, "own"],
      ["example.com", "own", TOKEN],
    ]);
  });

  test("go only with the paths that it names, as they were matched", async () => {
    const { send, seen } = await setUp({ rules: [{ paths: ["/pub/a", "/@acme"] }], allow: ["example.com"] });
    const cases = [
      ["/pub/a", "/pub/a", BEARER],
      ["/pub/%61/./x/../y?q=../%2e", "/pub/a/y?q=../%2e", BEARER],
      ["/other/%2E%2e/pub/a/", "/pub/a/", BEARER],
      ["/pub/a/group%2Fproject", "/pub/a/group%2Fproject", BEARER],
      ["/@acme%2fwidget", "/@acme%2fwidget", BEARER],
      ["/pub/a/../b", "/pub/b"],
      ["/pub/a/.%2e/b", "/pub/b"],
      ["/pub/a/..\\b", "/pub/a/..%5Cb"],
      ["/pub/a/%%32e%%32e/b", "/pub/a/%252e%252e/b"],
      ...["/pub/ab", "/PUB/a", "//pub/a", "/pub%2Fa", "/pub/a%2Fb", "/@acme%2f..%2fb", "/b?/pub/a"].map((p) => [p, p]),
      ...["..%2Fb", "..;/b", "%252e%252e/b", "%25c0%25ae%25c0%25ae/b", "..%00/b"].map((p) => [
        `/pub/a/${p}`,
        `/pub/a/${p}`,
      ]),
    ];
    for (const [path] of cases) await send(path);
    expect(seen.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual(
      cases.map(([, sent, token]) => [sent, token]),
    );
  });

  test("go only with the methods that it names, whatever a request asks to be taken for, and never with TRACE", async () => {
    const { send, seen } = await setUp({ rules: [{ paths: ["/a"], methods: ["POST"] }, { paths: ["/b"] }] });
    const statuses = [
      await send("/a", { method: "POST", body: "x" }),
      await send("/a", { method: "DELETE" }),
      await send("/a", { method: "POST", headers: { "x-http-method-override": "DELETE" } }),
      await send("/a?_method=delete", { method: "POST" }),
      await send("/b", { method: "TRACE" }),
    ].map(({ status }) => status);
    expect([statuses, tokensOf(seen), seen.refusals]).toEqual([
      [200, 403, 403, 403, 403],
      [BEARER],
      ["no_matching_rule"],
    ]);
  });

  test("are not sent where the inner Host names another site", async () => {
    const { send, seen } = await setUp({ allow: ["example.com", "example.org"] });
    for (const host of ["example.org", "example.com:8443"])
      expect((await send("/", { headers: { host } })).status).toBe(403);
    expect([seen.connections, seen.refusals]).toEqual([0, ["host_mismatch"]]);
  });

  test("do not follow a redirect to another host", async () => {
    const answer = (_, reply) => reply.writeHead(302, { location: "http://example.org/next" }).end();
    const { send, seen } = await setUp({ answer, allow: ["example.org"] });
    await send((await send("/")).headers.location);
    expect(tokensOf(seen)).toEqual([BEARER, undefined]);
  });

  test.each([
    ["a listed private address", { address: "10.0.0.5", allow: ["10.0.0.5"] }, [BEARER], []],
    ["no private address that is not listed", { address: "10.0.0.5" }, [], ["private_address"]],
    ["no public address", {}, [], ["plain_http"]],
    ["no public address, even of a listed host", { allow: ["example.com"] }, [undefined], []],
  ])("go over plain HTTP to %s", async (_, options, tokens, refusals) => {
    const { send, seen } = await setUp(options);
    await send("http://example.com/");
    expect([tokensOf(seen), seen.refusals]).toEqual([tokens, refusals]);
  });

  test.each([
    ["another name", () => servers.identityOf("example.org"), "ERR_TLS_CERT_ALTNAME_INVALID"],
    [
      "another authority",
      async () => (await CertificateAuthority.create()).identityOf("example.com"),
      "UNABLE_TO_VERIFY",
    ],
  ])("are not sent to a server with the certificate of %s", async (_, identity, code) => {
    trustOnHost(servers.certificate, join(dir, "ca.pem"));
    const { send, seen } = await secretProxy(await identity());
    expect(await send("/")).toMatchObject({ status: 502, text: expect.stringContaining(code) });
    expect(seen).toMatchObject({ requests: [], warnings: [expect.stringContaining("NODE_EXTRA_CA_CERTS")] });
  });
});

describe("a rule's function", () => {
  const counting = () => {
    const headers = vi.fn(() => ({ authorization: `${BEARER}-${headers.mock.calls.length}` }));
    return headers;
  };

  test("is called at the first request that needs it, once for many, and again after a minute", async () => {
    const headers = counting();
    const { send, seen } = await setUp({ rules: [{ headers, paths: ["/a"] }], allow: ["example.com"] });
    await send("/b");
    expect(headers).not.toHaveBeenCalled();
    await Promise.all([send("/a"), send("/a"), send("/a")]);
    const later = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 61_000);
    onTestFinished(() => later.mockRestore());
    await send("/a");
    expect(tokensOf(seen)).toEqual([undefined, ...[1, 1, 1, 2].map((count) => `${BEARER}-${count}`)]);
  });

  test("is called again on a 401, which the program does not see", async () => {
    const headers = counting();
    const answer = (request, reply) => reply.writeHead(request.headers.authorization.endsWith("-1") ? 401 : 200).end();
    const { send, seen } = await setUp({ rules: [{ headers }], answer });
    const answers = await Promise.all(["a", "b"].map((body) => send("/", { method: "POST", body })));
    expect(answers.map(({ status }) => status)).toEqual([200, 200]);
    expect(
      seen.requests
        .filter(({ headers }) => headers.authorization.endsWith("-2"))
        .map(({ body }) => body)
        .sort(),
    ).toEqual(["a", "b"]);
    expect(headers.mock.calls).toMatchObject([false, true].map((refused) => [{ runId: "r1" }, { refused }]));
  });

  test("is not called for every 401 that a program can draw", async () => {
    const headers = counting();
    const { send } = await setUp({ rules: [{ headers }], answer: (_, reply) => reply.writeHead(401).end() });
    for (let count = 0; count < 15; count++) expect((await send("/")).status).toBe(401);
    expect(headers).toHaveBeenCalledTimes(11);
  });

  test.each([
    [() => Promise.reject(new Error(TOKEN)), "threw an error"],
    [() => TOKEN, "did not return an object"],
    [() => ({ authorization: undefined }), "not one line of ASCII"],
    [() => ({ authorization: `${TOKEN}\r\nx: y` }), "not one line of ASCII"],
    [() => ({ [BEARER]: "x" }), "a name that no header can have"],
    [() => ({ Host: TOKEN }), "which the proxy sets itself"],
  ])("that fails is explained to the program and on the run, without its words: %#", async (headers, problem) => {
    const { send, seen } = await setUp({ rules: [{ headers }] });
    const { status, text } = await send("/");
    expect([status, seen.requests]).toEqual([502, []]);
    expect([text, ...seen.warnings]).toEqual(Array(2).fill(expect.stringContaining(problem)));
    expect(text + seen.warnings).not.toContain(TOKEN);
  });
});

describe("an echo", () => {
  test("is masked in the status line, the headers and the body", async () => {
    const answer = (_, reply) => reply.writeHead(200, TOKEN, { "x-was": BEARER, [TOKEN]: "1" }).end(`a ${TOKEN} b`);
    const { text, headers, response } = await (await setUp({ answer })).send("/");
    expect([text, headers["x-was"], headers[MASKED], response.statusMessage]).toEqual([
      `a ${MASKED} b`,
      `Bearer ${MASKED}`,
      "1",
      "OK",
    ]);
  });

  test.each([
    ["gzip", gzipSync],
    ["br", brotliCompressSync],
  ])("is masked under %s, and the server is offered nothing that cannot be searched", async (encoding, encode) => {
    const answer = (_, reply) => reply.setHeader("content-encoding", encoding).end(encode(`a ${TOKEN} b`));
    const { send, seen } = await setUp({ answer });
    const { text, headers } = await send("/", { headers: { "accept-encoding": "zstd, gzip;q=0.5, deflate, br" } });
    expect([text, headers["content-encoding"], seen.requests[0].headers["accept-encoding"]]).toEqual([
      `a ${MASKED} b`,
      undefined,
      "gzip, br",
    ]);
  });

  test.each([
    ["gzip", gzipSync(Buffer.concat([Buffer.from(TOKEN), randomBytes(200_000)])), "it held the secret"],
    ["zstd", "anything", "could not be searched"],
  ])("in %s that nobody asked for is withheld", async (encoding, body, warning) => {
    const { send, seen } = await setUp({
      answer: (_, reply) => reply.setHeader("content-encoding", encoding).end(body),
    });
    const outcome = await send("/").catch(() => ({ status: 502 }));
    await eventually(() => expect([outcome.status, seen.warnings]).toEqual([502, [expect.stringContaining(warning)]]));
  });

  test("cannot be fetched in ranges", async () => {
    const { send, seen } = await setUp();
    await send("/", { headers: { range: "bytes=0-3", "if-range": "x", "request-range": "bytes=0-3" } });
    expect(Object.keys(seen.requests[0].headers).join()).not.toContain("range");
  });

  test.each(["identity", "gzip"])("is masked in an event stream in %s, whose events do not wait", async (encoding) => {
    const next = gate();
    const answer = async (_, reply) => {
      reply.writeHead(200, { "content-type": "text/event-stream", "content-encoding": encoding });
      const out = encoding === "gzip" ? createGzip({ flush: 2 }) : reply;
      if (out !== reply) out.pipe(reply);
      out.write(`data: one\n\ndata: ${TOKEN.slice(0, 9)}`);
      await next.opened;
      out.end(`${TOKEN.slice(9)}\n\n`);
    };
    const response = await (await setUp({ answer })).open("/", { headers: { "accept-encoding": "gzip" } });
    await once(response, "readable");
    expect(String(response.read())).toBe("data: one\n\n");
    next.open();
    expect(await text(response)).toBe(`data: ${MASKED}\n\n`);
  });
});

describe("the proxy", () => {
  test.each([{}, { "content-encoding": "gzip" }])(
    "leaves an archive's bytes as they are when it is served with %j",
    async (headers) => {
      const archive = gzipSync(randomBytes(1_000_000).toString("hex"), { level: 1 });
      const { send } = await setUp({ answer: (_, reply) => reply.writeHead(200, headers).end(archive) });
      expect((await send("/a.tgz")).bytes.equals(archive)).toBe(true);
    },
  );

  test("breaks off an answer that the server has broken off", async () => {
    const { send } = await setUp({ answer: (_, reply) => reply.write("half\n", () => reply.destroy()) });
    await expect(send("/")).rejects.toThrow();
  });

  test("passes on an answer that ends with its connection", async () => {
    const { send } = await setUp({ answer: ({ socket }) => socket.end(`HTTP/1.0 200 OK\r\n\r\nwas ${TOKEN}`) });
    expect((await send("/")).text).toBe(`was ${MASKED}`);
  });

  test("outlives programs that leave at any moment, or that send what is not TLS", async () => {
    const { tunnel, send, gateway } = await setUp({ answer: (_, reply) => reply.end(Buffer.alloc(100_000)) });
    for (const moment of ["session", "secureConnect", "data", "at once"]) {
      for (const leave of ["destroy", "end", "garble"]) {
        const socket = await tunnel();
        socket.write("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n".repeat(3));
        if (moment !== "at once") await once(socket, moment);
        if (leave === "garble") socket.raw.end(Buffer.alloc(100, 23));
        else socket[leave]();
        await closed(socket);
      }
    }
    await eventually(() => expect(gateway.egress.isBusy).toBe(false));
    expect((await send("/")).status).toBe(200);
  });

  test("uses one connection for many reads, and another for each request with a body", async () => {
    const { send, seen } = await setUp();
    for (let count = 0; count < 20; count++) await send("/");
    expect([seen.connections, seen.checks]).toEqual([1, 1]);
    const large = "x".repeat(400_000);
    await send("/", { method: "PUT", body: large });
    await send("/", { headers: { "transfer-encoding": "chunked" }, body: "GET /smuggled" });
    await send("/");
    expect([seen.connections, ...seen.requests.slice(-3).map(({ body }) => body)]).toEqual([
      4,
      large,
      "GET /smuggled",
      "",
    ]);
  });

  test("sends a read again if the server closes a kept connection on it", async () => {
    const answer = ({ socket }, reply) => (seen.requests.length === 2 ? socket.destroy() : reply.end("ok"));
    const { send, seen } = await setUp({ answer });
    expect([(await send("/")).text, (await send("/")).text, seen.connections]).toEqual(["ok", "ok", 2]);
  });

  test("answers pipelined requests in order", async () => {
    const socket = await (await setUp({ answer: ({ url }, reply) => reply.end(url) })).tunnel();
    const get = (path, more = "") => `GET ${path} HTTP/1.1\r\nHost: example.com\r\n${more}\r\n`;
    socket.write(get("/one") + get("/two") + get("/three", "Connection: close\r\n"));
    expect((await text(socket)).match(/\/(one|two|three)/g)).toEqual(["/one", "/two", "/three"]);
  });

  test("reads no more of a download than the program takes", async () => {
    const stalled = gate();
    const answer = async (_, reply) => {
      const chunk = Buffer.alloc(2 ** 20);
      for (let sent = 1; sent <= 256; sent++) {
        reply.write(chunk);
        if (
          await once(reply, "drain", { signal: AbortSignal.timeout(200) }).then(
            () => false,
            () => true,
          )
        )
          return stalled.open(sent);
      }
      stalled.open(256);
    };
    await (await setUp({ answer })).open("/");
    expect(await stalled.opened).toBeLessThan(64);
  });

  test.each(["endTurn", "suspend"])("closes both sides at %s", async (how) => {
    const left = gate();
    const answer = (_, reply) => reply.on("close", left.open).flushHeaders();
    const { open, tunnel, gateway, endTurn } = await setUp({ answer });
    const [idle, response] = [await tunnel(), await open("/")];
    const ends = [closed(idle), closed(response.on("error", () => {})), left.opened];
    expect(gateway.egress.isBusy).toBe(true);
    if (how === "suspend") gateway.egress.suspend();
    else endTurn();
    await Promise.all(ends);
    expect(gateway.egress.isBusy).toBe(false);
  });

  test("has a certificate that another computer does not trust", async () => {
    const [one, other] = [await setUp(), await setUp()];
    const socket = await one.tunnel("example.com", (await other.gateway.egress.authority()).certificate);
    await expect(once(socket, "secureConnect")).rejects.toThrow(/verify/);
  });
});

describe("on a host that a rule names", () => {
  const batch = (body) => ({ method: "POST", body });
  const post = { method: "POST", body: "0000" };

  test("no push gets through, however it is spelled", async () => {
    const { send, seen } = await setUp({ rules: [{ paths: ["/r.git"] }], allow: ["example.com"] });
    for (const [path, options] of [
      ["/r.git/info/refs?service=git-receive-pack"],
      ["/r.git/info/refs?a=b&%73ervice=git%2Dreceive%2dpack"],
      ["/r.git/git-receive-pack", post],
      ["/r.git/GIT-%52eceive-pack/;x", post],
      ["/r.git/git-upload-pack/..%2Fgit-%2572eceive-pack", post],
      ["/r.git/git-receive-pack", { headers: { "x-http-method-override": "POST" } }],
      ["/r.git/x", { ...post, headers: { "content-type": "application/x-git-receive-pack-request" } }],
      ["/r.git/refs/heads/main", { method: "PUT", body: "0" }],
      ["/r.git/info/lfs/objects/batch", batch('{"operation":"upload"}')],
      ["/r.git/info/lfs/objects//%62atch/", batch('{"operation":"\\u0075pload"}')],
      ["/r.git/info/lfs/objects/batch?operation=upload", batch('{"operation":"download"}')],
      [`/r.git/gitlab-lfs/objects/${"a".repeat(64)}/5`, { method: "PUT", body: "hello" }],
    ])
      await send(path, options);
    expect(seen.connections).toBe(0);
    expect(seen.pushes[0]).toEqual({ url: "https://example.com/r.git", reason: expect.stringContaining("allowPush") });
  });

  test("fetches and LFS downloads do, with one operation", async () => {
    const { send, seen } = await setUp();
    await send("/r.git/git-upload-pack", post);
    await send("/r.git/raw/builtin/receive-pack.c");
    await send(
      "/r.git/info/lfs/objects/batch",
      batch('{"operation":"upload","operation":"download","Operation":"upload","objects":[]}'),
    );
    expect(seen.requests.map(({ body }) => body)).toEqual(["0000", "", '{"operation":"download","objects":[]}']);
  });
});
