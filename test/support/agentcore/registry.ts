// As much of ECR's image registry as a push needs, where the test engine can reach it: on its own loopback.
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { demultiplex } from "../../../src/sandbox/docker/attachment.js";
import { scratchDir } from "../agents.js";
import { REGISTRY_PASSWORD } from "./account.js";

const FORWARDER = `
const server = net.createServer((engine) => {
  stream.pipeline(engine, net.connect("/shared/registry.sock"), engine, () => {});
}).listen(0, "127.0.0.1", () => console.log(server.address().port));`;

const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

export async function startRegistry(docker, nodeImage) {
  const registry = { address: "", denies: false, blobs: new Map(), images: new Map() };
  const uploads = new Map();
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const url = new URL(request.url, "http://127.0.0.1");
    const reply = (status, headers = {}, text = "") => response.writeHead(status, headers).end(text);
    if (request.headers.authorization !== `Basic ${btoa(`AWS:${REGISTRY_PASSWORD}`)}`) {
      return reply(401, { "www-authenticate": 'Basic realm="ecr"' });
    }
    if (registry.denies) {
      const errors = [{ code: "DENIED", message: "not authorized to perform: ecr:InitiateLayerUpload" }];
      return reply(403, { "content-type": "application/json" }, JSON.stringify({ errors }));
    }
    const [, name, kind, id] = /^\/v2\/(.+)\/(blobs\/uploads|blobs|manifests)\/(.*)$/.exec(url.pathname) ?? [];
    if (kind === "manifests" && request.method === "PUT") {
      registry.images.set(`${name}:${id}`, JSON.parse(body));
      return reply(201, { "docker-content-digest": digestOf(body) });
    }
    if (kind !== "blobs/uploads") {
      const blob = registry.blobs.get(id);
      return blob
        ? reply(200, { "content-length": blob.length, "docker-content-digest": id })
        : reply(kind ? 404 : 200);
    }
    const upload = id || randomUUID();
    const bytes = Buffer.concat([uploads.get(upload) ?? Buffer.alloc(0), body]);
    uploads.set(upload, bytes);
    if (request.method !== "PUT") {
      const location = `/v2/${name}/blobs/uploads/${upload}`;
      return reply(202, { location, "docker-upload-uuid": upload, range: `0-${Math.max(0, bytes.length - 1)}` });
    }
    if (digestOf(bytes) !== url.searchParams.get("digest")) return reply(400);
    registry.blobs.set(digestOf(bytes), bytes);
    return reply(201, { "docker-content-digest": digestOf(bytes) });
  });
  const dir = scratchDir();
  await once(server.listen(join(dir, "registry.sock")), "listening");

  // "host" is the test engine's private network namespace, not the machine's.
  const HostConfig = { NetworkMode: "host", Binds: [`${dir}:/shared`] };
  const body = { Image: nodeImage, Entrypoint: ["node", "--eval", FORWARDER], HostConfig };
  const { Id } = (await docker.call("POST", "/containers/create", { body })).body;
  onTestFinished(async () => {
    await docker.call("DELETE", `/containers/${Id}`, { query: { force: "1" } });
    server.close();
  });
  const output = demultiplex(await docker.attach(Id), () => {});
  await docker.call("POST", `/containers/${Id}/start`);
  registry.address = `127.0.0.1:${Number(String(await once(output, "data")))}`;
  output.destroy();
  return registry;
}
