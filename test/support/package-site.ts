import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { scratchDir } from "./agents.js";
import { listen } from "./listen.js";

const BUILD = `
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key -out cert \
  -subj /CN=localhost -addext subjectAltName=DNS:localhost
tar czf greeting.tgz package
cd package && git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm one`;

/**
 * An npm registry with one package, a git server with the same files, and 3 MB at /big. Over HTTP and HTTPS.
 * `intercept` sees each request first, and gives something if it has answered.
 */
export async function startPackageSite(intercept?) {
  const cwd = scratchDir();
  const env = { PATH: process.env.PATH, HOME: cwd };
  const manifest = { name: "greeting", version: "1.0.0" };
  mkdirSync(join(cwd, "package"));
  writeFileSync(join(cwd, "package/package.json"), JSON.stringify(manifest));
  writeFileSync(join(cwd, "package/hello"), "hello\n");
  execFileSync("sh", ["-ec", BUILD], { cwd, env, stdio: "pipe" });
  const read = (name) => readFileSync(join(cwd, name));

  const uploadPack = (request, reply, kind, ...flags) => {
    reply.setHeader("content-type", `application/x-git-upload-pack-${kind}`);
    if (flags.length > 0) reply.write("001e# service=git-upload-pack\n0000");
    const args = ["upload-pack", "--stateless-rpc", ...flags, "package"];
    const git = execFile("git", args, { cwd, env, encoding: "buffer" }, (_, output) => reply.end(output));
    request.pipe(git.stdin.on("error", () => {}));
  };
  const answer = (request, reply) => {
    if (intercept?.(request, reply)) return;
    const { url, socket, headers } = request;
    const dist = { tarball: `${socket.encrypted ? "https" : "http"}://${headers.host}/greeting.tgz` };
    if (url.startsWith("/repo/info/refs")) uploadPack(request, reply, "advertisement", "--advertise-refs");
    else if (url === "/repo/git-upload-pack") uploadPack(request, reply, "result");
    else if (url === "/greeting.tgz") reply.end(read("greeting.tgz"));
    else if (url === "/big") reply.end(Buffer.alloc(3_000_000));
    else reply.end(JSON.stringify({ "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": { ...manifest, dist } } }));
  };
  const plainPort = await listen(http.createServer(answer), "127.0.0.2");
  const tlsPort = await listen(https.createServer({ key: read("key"), cert: read("cert") }, answer));
  return {
    plain: `http://127.0.0.2:${plainPort}`,
    /** The one name that needs no DNS. A client has to clear NO_PROXY to ask the proxy for it. */
    secure: `https://localhost:${tlsPort}`,
    allow: [`127.0.0.2:${plainPort}`, `localhost:${tlsPort}`, `127.0.0.1:${tlsPort}`],
    certificate: read("cert").toString(),
  };
}
