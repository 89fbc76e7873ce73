import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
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

/** Serves a repository with git's own HTTP back end, to whoever has the token. Resolves with its URL. */
export async function serveRepository(dir, token) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { pathname, search } = new URL(request.url, "http://localhost");
    requests.push(request.url);
    if (request.headers.authorization !== `Basic ${btoa(`x-access-token:${token}`)}`)
      return response.writeHead(401).end();
    const cgi = spawn("git", ["http-backend"], {
      env: {
        ...ENV,
        GIT_PROJECT_ROOT: dirname(dir),
        GIT_HTTP_EXPORT_ALL: "1",
        GIT_PROTOCOL: request.headers["git-protocol"],
        PATH_INFO: pathname,
        QUERY_STRING: search.slice(1),
        REQUEST_METHOD: request.method,
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
        CONTENT_TYPE: request.headers["content-type"],
      },
    });
    request.pipe(cgi.stdin.on("error", () => {}));
    const output = await buffer(cgi.stdout);
    const cut = output.indexOf("\r\n\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(
      output
        .subarray(0, cut)
        .toString()
        .split("\r\n")
        .map((line) => line.split(": ")),
    );
    response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(cut + 4));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/app`, requests };
}
