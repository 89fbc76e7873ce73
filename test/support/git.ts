import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { basename, dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { scratchDir } from "./agents.js";

const ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };

export const git = (cwd, args, input?) =>
  execFileSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], {
    cwd,
    env: ENV,
    input,
    encoding: "utf8",
    stdio: "pipe",
  }).trim();

export function writeFiles(dir, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

export function commit(dir, files, message = "A commit") {
  git(writeFiles(dir, files), ["add", "-A"]);
  git(dir, ["commit", "-qm", message]);
  return git(dir, ["rev-parse", "HEAD"]);
}

/** A repository with one commit on `trunk`. */
export function newRepository(files) {
  const dir = join(scratchDir(), "app");
  git(dirname(dir), ["init", "-qb", "trunk", dir]);
  commit(dir, files, "First");
  return dir;
}

/** Answers a request with git's own HTTP back end, for the repositories in `root`. Both bodies are streamed. */
export function gitBackend(root, request, response) {
  const { pathname, search } = new URL(request.url, "http://localhost");
  const settings = ["http.receivePack=true", "receive.denyCurrentBranch=updateInstead", "uploadpack.allowFilter=true"];
  const cgi = spawn("git", [...settings.flatMap((setting) => ["-c", setting]), "http-backend"], {
    env: {
      ...ENV,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: request.headers["git-protocol"],
      // The name with `.git` stands for the one without, as on most servers.
      PATH_INFO: pathname.replace(/^(.+?)\.git(?=\/)/, (whole, name) => (existsSync(join(root, whole)) ? whole : name)),
      QUERY_STRING: search.slice(1),
      REQUEST_METHOD: request.method,
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
      CONTENT_TYPE: request.headers["content-type"],
    },
    stdio: ["pipe", "pipe", "ignore"],
  });
  request.pipe(cgi.stdin.on("error", () => {}));
  response.once("close", () => response.writableFinished || cgi.kill());
  let head = Buffer.alloc(0);
  cgi.stdout.on("data", function readHead(piece) {
    head = Buffer.concat([head, piece]);
    const cut = head.indexOf("\r\n\r\n");
    if (cut < 0) return;
    const lines = head.subarray(0, cut).toString().split("\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
    response.writeHead(Number.parseInt(Status, 10), headers).write(head.subarray(cut + 4));
    cgi.stdout.off("data", readHead).pipe(response);
  });
}

/**
 * Serves a repository, and those beside it, to whoever has the token, for fetches and pushes. Without a token it serves
 * anyone. `tls` is a key and a certificate. `intercept(request, response)` returns true for what it answers itself.
 */
export async function serveRepository(dir, token, { host = "127.0.0.1", tls, intercept } = {}) {
  const requests = [];
  const answer = (request, response) => {
    requests.push(request.url);
    if (intercept?.(request, response)) return;
    if (token && request.headers.authorization !== `Basic ${btoa(`x-access-token:${token}`)}`)
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    gitBackend(dirname(dir), request, response);
  };
  const server = tls ? createSecureServer(tls, answer) : createServer(answer);
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `${tls ? "https" : "http"}://${host}:${server.address().port}/${basename(dir)}`, requests };
}
