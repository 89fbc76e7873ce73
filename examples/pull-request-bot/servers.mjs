// Stand-ins on loopback for a code host and a private npm registry. Neither serves anyone without a token.
import { execFileSync, spawn } from "node:child_process";
import { hash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { ACCOUNTS } from "./accounts.mjs";

const GIT_ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };

function gitIn(cwd, ...args) {
  return execFileSync("git", args, { cwd, env: GIT_ENV, stdio: "pipe", encoding: "utf8", maxBuffer: 2 ** 28 }).trim();
}

function writeFiles(dir, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), typeof content === "string" ? content : JSON.stringify(content));
  }
}

/** `answer` is called with the tenant whose `Authorization` header the request has. */
async function listen(authorizationOf, answer) {
  const server = createServer((request, response) => {
    const user = Object.keys(ACCOUNTS).find((id) => request.headers.authorization === authorizationOf(ACCOUNTS[id]));
    if (user) answer(request, response, user);
    else response.writeHead(401, { "www-authenticate": 'Basic realm="acme"' }).end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `127.0.0.1:${server.address().port}`;
}

/** Has one package. `requests` gains the tenant of each request that it answers. */
export async function startRegistry(dir) {
  const manifest = { name: "@acme/shout", version: "1.0.0" };
  writeFiles(join(dir, "package"), {
    "package.json": manifest,
    "index.js": "module.exports = (text) => text.toUpperCase();\n",
  });
  const tarball = execFileSync("tar", ["-czf", "-", "-C", dir, "package"]);
  const requests = [];
  const host = await listen(
    ({ npmToken }) => `Bearer ${npmToken}`,
    ({ url }, response, user) => {
      requests.push(user);
      if (url.endsWith(".tgz")) return response.end(tarball);
      response.end(JSON.stringify({ name: manifest.name, versions: { "1.0.0": { ...manifest, dist } } }));
    },
  );
  const dist = {
    tarball: `http://${host}/@acme/shout/-/shout-1.0.0.tgz`,
    integrity: `sha512-${hash("sha512", tarball, "base64")}`,
  };
  return { host, dist, requests };
}

/** Has one empty repository, behind git's own HTTP back end. `push` commits to it as a person would. */
export async function startGitServer(dir) {
  const name = `app-${randomUUID()}.git`;
  const [bare, clone] = [join(dir, name), join(dir, "clone")];
  gitIn(dir, "init", "--bare", "-b", "main", bare);
  gitIn(dir, "init", "-b", "main", clone);

  const host = await listen(
    ({ gitToken }) => `Basic ${btoa(`x-access-token:${gitToken}`)}`,
    async (request, response, user) => {
      const [path, query] = request.url.split("?");
      const env = {
        ...{ ...GIT_ENV, GIT_PROJECT_ROOT: dir, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: user },
        ...{ REQUEST_METHOD: request.method, PATH_INFO: path, QUERY_STRING: query },
        CONTENT_TYPE: request.headers["content-type"],
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
        GIT_PROTOCOL: request.headers["git-protocol"],
      };
      const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
      request.pipe(backend.stdin.on("error", () => {}));
      const output = await buffer(backend.stdout);
      const cut = output.indexOf("\r\n\r\n");
      const lines = output.toString("latin1", 0, cut).split("\r\n");
      const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
      response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(cut + 4));
    },
  );

  const git = (...args) => gitIn(bare, ...args);
  function push(author, branch, message, files) {
    if (git("branch", "--list", branch)) {
      gitIn(clone, "fetch", bare, branch);
      gitIn(clone, "checkout", "FETCH_HEAD");
    }
    writeFiles(clone, files);
    gitIn(clone, "add", "-A");
    gitIn(clone, "-c", `user.name=${author}`, "-c", `user.email=${author}@example.com`, "commit", "-m", message);
    gitIn(clone, "push", bare, `HEAD:refs/heads/${branch}`);
  }
  return { url: `http://${host}/${name}`, git, push };
}
