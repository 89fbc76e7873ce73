import { hash } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { listen } from "./listen.js";

export const lfsObjectOf = (content) => ({ oid: hash("sha256", content), size: Buffer.byteLength(content) });

export function lfsPointerOf(content) {
  const { oid, size } = lfsObjectOf(content);
  return `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${size}\n`;
}

/**
 * An LFS server, at any path, for whoever has the token. Objects are below /objects, behind a header that the batch gives.
 * `state.hrefOf(oid)` may name another place, and `state.answer(request, response)` may answer first and return true.
 */
export async function serveLfs(contents, token?, host = "127.0.0.1") {
  const objects = new Map(contents.map((content) => [lfsObjectOf(content).oid, Buffer.from(content)]));
  const state = {
    objects,
    requests: [],
    origin: "",
    hrefOf: (oid) => `${state.origin}/objects/${oid}`,
    answer: undefined,
  };
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    state.requests.push({ method, url, headers });
    if (state.answer?.(request, response)) return;
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    if (url.endsWith("/objects/batch")) {
      if (token && headers.authorization !== `Basic ${btoa(`x-access-token:${token}`)}`)
        return response.writeHead(401).end();
      const { operation, objects: asked } = JSON.parse(body.toString());
      const answers = asked.map(({ oid, size }) => {
        const action = { href: state.hrefOf(oid), header: { "X-Grant": oid } };
        if (operation === "upload")
          return { oid, size, ...(!objects.has(oid) && { actions: { upload: action, verify: action } }) };
        if (objects.has(oid)) return { oid, size, actions: { download: action } };
        return { oid, size, error: { code: 404, message: "Object does not exist" } };
      });
      response.setHeader("content-type", "application/vnd.git-lfs+json");
      return response.end(JSON.stringify({ objects: answers }));
    }
    const oid = url.split("/").at(-1);
    if (headers["x-grant"] !== oid) return response.writeHead(403).end();
    if (method === "PUT") objects.set(oid, body);
    response.writeHead(objects.has(oid) ? 200 : 404).end(method === "GET" ? objects.get(oid) : undefined);
  });
  state.origin = `http://${host}:${await listen(server, host)}`;
  return Object.assign(state, { server });
}
