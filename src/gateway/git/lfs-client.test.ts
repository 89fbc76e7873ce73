import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { lfsObjectOf, serveLfs } from "../../../test/support/lfs.js";
import { LfsClient, lfsEndpointOf } from "./lfs-client.js";

const TOKEN = "made-up-lfs-token-canary";
const ONE = lfsObjectOf("one");

async function connected(host?) {
  const server = await serveLfs(["one"], TOKEN, host);
  const client = new LfsClient({ repository: `${server.origin}/app`, token: TOKEN, signal: undefined });
  onTestFinished(() => client.close());
  return { server, client };
}

const bytes = (content) => Readable.from([Buffer.from(content)]);

test.for([
  ["https://example.com/a/app", "https://example.com/a/app.git/info/lfs"],
  ["https://example.com:8443/app.git/", "https://example.com:8443/app.git/info/lfs"],
  ["git@example.com:a/app.git", "https://example.com/a/app.git/info/lfs"],
  ["file:///srv/app", undefined],
])("the endpoint of %s is where git-lfs looks", ([url, endpoint]) => {
  expect(lfsEndpointOf(url)).toBe(endpoint);
});

test("an object goes up once and comes down again, and only the batch route sees the token", async () => {
  const { server, client } = await connected("localhost");
  const content = "two".repeat(100_000);
  const object = lfsObjectOf(content);
  expect([await client.upload(object, bytes(content)), await client.upload(object, bytes(content))]).toEqual([
    true,
    false,
  ]);
  expect(await text(client.download(object))).toBe(content);
  const seen = server.requests.map(({ method, url, headers }) => [method, url, "authorization" in headers]);
  const [batch, href] = [["POST", "/app.git/info/lfs/objects/batch", true], `/objects/${object.oid}`];
  expect(seen).toEqual([batch, ["PUT", href, false], ["POST", href, false], batch, batch, ["GET", href, false]]);
});

test.for([
  ["eno", /hash/],
  ["on", /3 bytes/],
  ["one more", /3 bytes/],
])("%j does not pass for another object, in either direction", async ([content, message]) => {
  const { server, client } = await connected();
  server.objects.set(ONE.oid, Buffer.from(content));
  await expect(client.download(ONE).next()).rejects.toThrow(message);
  server.objects.clear();
  await expect(client.upload(ONE, bytes(content))).rejects.toThrow(message);
  expect(server.objects.size).toBe(0);
});

test("a redirect to another origin is followed without the action's headers", async () => {
  const [{ server, client }, store] = [await connected(), await serveLfs([])];
  store.answer = (_, response) => response.end("one");
  server.answer = ({ method }, response) =>
    method === "GET" && response.writeHead(302, { location: store.origin }).end();
  expect(await text(client.download(ONE))).toBe("one");
  expect(Object.keys(store.requests[0].headers).sort()).toEqual(["connection", "host", "user-agent"]);
});

test.for(["127.0.0.1", "localhost"])("no href, redirect or endpoint reaches %s from another host", async (host) => {
  const [{ server, client }, other] = [await connected("127.0.0.2"), await serveLfs(["one"], undefined, host)];
  server.answer = ({ method }, response) =>
    method === "GET" && response.writeHead(307, { location: other.origin }).end();
  await expect(text(client.download(ONE))).rejects.toThrow(/no public address/);
  server.hrefOf = other.hrefOf;
  await expect(text(client.download(ONE))).rejects.toThrow(/no public address/);
  const named = new LfsClient({ repository: server.origin, endpoint: other.origin, token: TOKEN, signal: undefined });
  await expect(named.batch("download", [ONE])).rejects.toThrow(/no public address/);
  expect(other.requests).toEqual([]);
});

test("a server's error is bounded, and loses the token", async () => {
  const { server, client } = await connected();
  server.answer = ({ headers }, response) =>
    response.writeHead(403).end(JSON.stringify({ message: `${headers.authorization}\n${TOKEN} ${"x".repeat(9000)}` }));
  await expect(client.batch("download", [ONE])).rejects.toMatchObject({
    status: 403,
    message: expect.stringMatching(/^the server answered 403 \(Basic \[token\]=* \[token\] x{200,300}\)$/),
  });
});

test("the host's proxy is used, but not to reach a private address", async () => {
  const [{ server, client }, proxy] = [await connected("127.0.0.2"), await serveLfs(["one"], TOKEN)];
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries({ http_proxy: proxy.origin, no_proxy: undefined, NO_PROXY: undefined }))
    vi.stubEnv(name, value);
  await expect(text(client.download(ONE))).rejects.toThrow(/no public address/);
  proxy.hrefOf = server.hrefOf;
  expect([await text(client.download(ONE)), server.requests]).toEqual(["one", []]);
});

test("an answer with far more values than a batch needs is refused, though each is well-formed", async () => {
  const { server, client } = await connected();
  server.answer = (_, response) => response.end(JSON.stringify({ objects: Array(20_000).fill({ oid: ONE.oid }) }));
  await expect(client.batch("download", [ONE])).rejects.toThrow("not that of an LFS server");
});
