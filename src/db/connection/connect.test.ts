import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync } from "node:fs";
import { createServer, connect as dial } from "node:net";
import { join } from "node:path";
import { inspect, promisify } from "node:util";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { completed, functionAgent, gate, newDb, scratchDir } from "../../../test/support/agents.js";
import { listen } from "../../../test/support/listen.js";
import { needsPrograms } from "../../../test/support/programs.js";
import { sparePort } from "../../../test/support/spare-port.js";
import { makeCertificate, tcpPostgres } from "../../../test/support/tcp-postgres.js";
import { connect, disconnect } from "./connect.js";
import { hostsOf, readUrl } from "./url.js";

const PASSWORD = "hunter2";
const HOW = "SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END AS how FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

let postgres: Awaited<ReturnType<typeof tcpPostgres>>;
needsPrograms("openssl");
beforeEach(async () => {
  if (postgres) return;
  postgres = await tcpPostgres([
    "host all either all scram-sha-256",
    "hostssl all secure all scram-sha-256",
    "hostnossl all plain all scram-sha-256",
    "host all clear all password",
    "hostssl all holder all cert",
  ]);
  const roles = ["either", "secure", "plain", "clear", "holder"];
  await postgres.sql(roles.map((role) => `CREATE ROLE ${role} LOGIN SUPERUSER PASSWORD '${PASSWORD}'`).join(";"));
  makeCertificate(postgres, "other", "another authority");
  makeCertificate(postgres, "holder", "holder", "ca");
  postgres.run("openssl", "pkey", "-in", "holder.key", "-aes128", "-passout", "pass:open", "-out", "locked.key");
});
afterAll(() => postgres?.stop());
afterEach(() => void vi.unstubAllEnvs());

/** `user@host?query`, in which files are named as they are in the server's folder. */
function urlOf(short, port = postgres.port) {
  const [, user, host, query = ""] = /^(\w+)@([^?]+)(\?.*)?$/.exec(short);
  const files = query.replace(/\w+\.(crt|key)/g, (file) => join(postgres.dir, file));
  return `postgres://${user}:${PASSWORD}@${host}:${port}/postgres${files}`;
}

/** "tls", "plain", or the message of the refusal. */
async function ours(connectionString, env = {}) {
  for (const [name, value] of Object.entries({ HOME: scratchDir(), ...env })) vi.stubEnv(name, value);
  try {
    const client = await connect({ connectionString });
    return (await client.query(HOW).finally(() => disconnect(client))).rows[0].how;
  } catch (error) {
    expect(error.code).toBe("database_unavailable");
    expect(inspect(error, { depth: 10 })).not.toContain(PASSWORD);
    return error.message;
  }
}

/** Expects the result, and that psql comes to the same. */
async function expectLikePsql(url, expected, env = {}) {
  const options = { env: { HOME: scratchDir(), ...env } };
  const theirs = await promisify(execFile)(postgres.psql, ["-XAtwc", HOW, url], options).then(
    ({ stdout }) => stdout.trim(),
    () => "refused",
  );
  expect(await ours(url, env)).toMatch(typeof expected === "string" ? new RegExp(`^${expected}$`) : expected);
  expect(theirs).toBe(typeof expected === "string" ? expected : "refused");
}

test.for([
  ["either@localhost", "tls"],
  ["plain@localhost", "plain"],
  ["either@localhost?sslmode=disable", "plain"],
  ["secure@localhost?sslmode=disable", /without TLS.*sslmode=require/],
  ["either@localhost?sslmode=allow", "plain"],
  ["secure@localhost?sslmode=allow", "tls"],
  ["either@localhost?sslmode=prefer&sslrootcert=other.crt", "plain"],
  ["secure@localhost?sslmode=prefer&sslrootcert=other.crt", /no trusted authority/],
  ["either@127.0.0.1?sslmode=require", "tls"],
  ["either@127.0.0.1?ssl=true", "tls"],
  ["plain@localhost?sslmode=require", /does not admit this user/],
  ["either@127.0.0.1?sslmode=require&sslrootcert=ca.crt", "tls"],
  ["either@localhost?sslmode=require&sslrootcert=other.crt", /no trusted authority.*sslrootcert/],
  ["either@127.0.0.1?sslmode=verify-ca&sslrootcert=ca.crt", "tls"],
  ["either@localhost?sslmode=verify-ca&sslrootcert=other.crt", /no trusted authority/],
  ["either@localhost?sslmode=verify-ca", /needs sslrootcert/],
  ["either@localhost?sslmode=verify-full&sslrootcert=ca.crt", "tls"],
  ["either@localhost?sslmode=verify-full&sslrootcert=ca.crt&hostaddr=127.0.0.1", "tls"],
  ["either@127.0.0.1?sslmode=verify-full&sslrootcert=ca.crt", /another host name/],
  ["either@localhost?sslmode=verify-full", /no trusted authority/],
  ["either@localhost?sslmode=verify-full&sslrootcert=none.crt", /sslrootcert could not be read/],
  ["either@localhost?sslmode=required", /sslmode .* must be one of/],
  ["either@localhost?ssl_mode=verify-full", /ssl_mode is not supported/],
  ["holder@localhost?sslmode=require&sslcert=holder.crt&sslkey=holder.key", "tls"],
  ["holder@localhost?sslcert=holder.crt&sslkey=locked.key&sslpassword=open", "tls"],
  ["holder@localhost?sslmode=require&sslcert=holder.crt&sslkey=other.key", /are a pair/],
  ["holder@localhost", /wants a client certificate/],
  ["either@localhost?sslmode=require&channel_binding=require", "tls"],
  ["either@localhost?sslmode=disable&channel_binding=require", /did not offer channel binding/],
  ["clear@localhost?channel_binding=require", /did not offer channel binding/],
  ["postgres@localhost?channel_binding=require", /did not offer channel binding/],
  ["secure@localhost?password=wrong", /refused the user name or password/],
  ["secure@localhost?dbname=absent", /has no such database/],
  ["either@localhost?connect_timeout=5&target_session_attrs=read-write&gssencmode=disable", "tls"],
  ["either@localhost?target_session_attrs=read-write&options=-c%20default_transaction_read_only%3Don", /read-only/],
])("%s gives %s, as in psql", ([short, expected]) => expectLikePsql(urlOf(short), expected));

test("PGSSLMODE applies where the URL has no sslmode, as in psql", async () => {
  await expectLikePsql(urlOf("either@localhost"), "plain", { PGSSLMODE: "disable" });
  await expectLikePsql(urlOf("either@localhost?sslmode=require"), "tls", { PGSSLMODE: "disable" });
});

test("the authority in ~/.postgresql is used, as in psql", async () => {
  const HOME = scratchDir();
  mkdirSync(join(HOME, ".postgresql"));
  copyFileSync(join(postgres.dir, "ca.crt"), join(HOME, ".postgresql/root.crt"));
  await expectLikePsql(urlOf("either@localhost?sslmode=verify-full"), "tls", { HOME });
});

test("a server without TLS is used by default and refused by require, as in psql", async () => {
  const port = await listen(
    createServer((client) =>
      client.once("data", (first) => {
        const asksForTls = first.length === 8;
        const upstream = dial(postgres.port, "127.0.0.1");
        for (const socket of [client, upstream]) socket.on("error", () => {});
        if (asksForTls) client.write("N");
        else upstream.write(first);
        client.pipe(upstream).pipe(client);
      }),
    ),
  );
  await expectLikePsql(urlOf("either@127.0.0.1", port), "plain");
  await expectLikePsql(urlOf("either@127.0.0.1?sslmode=require", port), /does not offer TLS/);
});

test("of several hosts the first that answers is used, as in psql", async () => {
  await expectLikePsql(urlOf(`either@127.0.0.1:${await sparePort()},localhost`), "tls");
});

test("a missing password is named, as in psql", async () => {
  await expectLikePsql(urlOf("secure@localhost").replace(`:${PASSWORD}`, ""), /asks for a password/);
});

// These came with libpq 16, or are for other tools, so an older psql has no say on them.
test.for([
  ["either@localhost?sslrootcert=system", /^tls$/],
  ["either@localhost?sslmode=verify-full", /^tls$/],
  ["either@127.0.0.1?sslrootcert=system", /another host name/],
  ["either@localhost?sslrootcert=system&sslmode=require", /must be verify-full/],
  ["either@localhost?require_auth=scram-sha-256", /^tls$/],
  ["clear@localhost?require_auth=!password", /authenticates by password/],
  ["either@localhost?sslmode=no-verify&pgbouncer=true&connection_limit=1&supa=base-pooler.x", /^tls$/],
])("with an authority that the system trusts, %s gives %s", async ([short, expected]) => {
  expect(await ours(urlOf(short), { SSL_CERT_FILE: join(postgres.dir, "ca.crt") })).toMatch(expected);
});

test("with channel_binding=require, a server that asks for the password itself is not sent it", async () => {
  let received = "";
  const closed = gate();
  const server = createServer((socket) => {
    const ASKS_FOR_PASSWORD = Buffer.from([0x52, 0, 0, 0, 8, 0, 0, 0, 3]);
    socket.once("data", () => socket.write(ASKS_FOR_PASSWORD));
    socket
      .on("data", (bytes) => (received += bytes))
      .on("error", () => {})
      .on("close", closed.open);
  });
  await ours(urlOf("either@127.0.0.1?sslmode=disable&channel_binding=require", await listen(server)));
  await closed.opened;
  expect(received).toContain("either");
  expect(received).not.toContain(PASSWORD);
});

test.for(["hunter2/x", "1/hunter2", "x@hunter2/y", "x@hunter2?y"])(
  "a password that breaks the URL is not shown: %#",
  async (password) => {
    expect(await ours(`postgres://me:${password}@localhost/db`)).toMatch(/cannot be read.*percent-encoded/);
  },
);

test.for([
  ["postgres://me:a#b?c@h/db", { user: "me", password: "a#b?c", host: "h", dbname: "db" }],
  ["postgres://me%40corp:a@b%2F%@h:1", { user: "me@corp", password: "a@b/%", host: "h", port: "1" }],
  ["postgres://me@corp:pw@h/db", { user: "me@corp", password: "pw", host: "h", dbname: "db" }],
  ["postgresql://[::1]:2/db?user=a@b", { user: "a@b", host: "::1", port: "2", dbname: "db" }],
  ["postgres://me@/db?host=/run/pg", { user: "me", host: "/run/pg", dbname: "db" }],
  ["postgres://%2Frun%2Fpg/db", { host: "/run/pg", dbname: "db" }],
  ["socket:/run/pg?db=db", { host: "/run/pg", dbname: "db", db: "db" }],
])("%s is read", ([url, parameters]) => expect(readUrl(url, {})).toEqual(parameters));

test("a host without a port has the usual one", () => {
  expect(hostsOf(readUrl("postgres://a,b:1/db", {})).map(({ port }) => port)).toEqual([5432, 1]);
});

test("a hosted database's usual URL runs a turn, with its options, and every connection encrypted", async () => {
  const query = "sslmode=require&channel_binding=require&options=-c%20work_mem%3D9MB";
  const db = newDb({ url: urlOf(`secure@127.0.0.1?${query}`) });
  completed(await functionAgent({ db }, async () => ({ content: "done" })).run("go"));
  expect(await db.sql("SHOW work_mem")).toEqual([{ work_mem: "9MB" }]);
  const ofOurs = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'secure'";
  expect(await db.sql(ofOurs)).toEqual([{ ssl: true }]);
});
