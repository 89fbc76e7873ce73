import pg from "pg";
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import {
  collect,
  completed,
  eventually,
  functionAgent,
  harnessAgent,
  newDb,
  startModel,
} from "../../test/support/agents.js";
import { newSchemaName } from "../../test/support/database.js";
import { privateServer } from "../../test/support/private-server.js";
import { needsSystemPrograms } from "../../test/support/programs.js";
import { describeLocal, localSandbox } from "../../test/support/sandboxes.js";
import { NO_POLL } from "../../test/support/served-agent.js";
import { tcpPostgres } from "../../test/support/tcp-postgres.js";
import { withDatabase } from "../cli/database.js";
import { SCHEMA_VERSION } from "./migration-list.js";

let postgres: Awaited<ReturnType<typeof tcpPostgres>>;
needsSystemPrograms("pgbouncer", "openssl");
beforeEach(async () => {
  if (postgres) return;
  postgres = await tcpPostgres();
});
afterAll(() => postgres?.stop());

/** A PgBouncer in front of a new database, which it knows by another name. */
async function pooler(mode, ...settings) {
  const [server, name] = [await privateServer(), newSchemaName()];
  onTestFinished(() => server.stop());
  await postgres.sql(`CREATE DATABASE ${name}`);
  server.write("users.txt", '"postgres" ""');
  const start = (poolMode) => {
    const lines = [
      ...["[databases]", `app = host=127.0.0.1 port=${postgres.port} dbname=${name}`],
      ...["[pgbouncer]", "listen_addr = 127.0.0.1", `listen_port = ${server.port}`, "unix_socket_dir ="],
      ...["auth_type = trust", "auth_file = users.txt", `pool_mode = ${poolMode}`, ...settings],
    ];
    server.write("pgbouncer.ini", lines.join("\n"));
    return server.start("KILL", "pgbouncer", "pgbouncer.ini");
  };
  await start(mode);
  const url = `postgres://postgres@127.0.0.1:${server.port}/app`;
  return { url, directUrl: postgres.url.replace("/postgres?", `/${name}?`), restart: start };
}

async function otherClient(url) {
  const client = new pg.Client(url).on("error", () => {});
  onTestFinished(() => client.end());
  await client.connect();
  return client;
}

const SESSION_STATE = `SELECT
  ARRAY(SELECT name || '=' || setting FROM pg_settings WHERE source = 'session' AND setting <> reset_val) AS settings,
  ARRAY(SELECT name FROM pg_prepared_statements) AS prepared, ARRAY(SELECT pg_listening_channels()) AS channels,
  ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) AS locks`;
const UNTOUCHED = { settings: [], prepared: [], channels: [], locks: [] };

/** What a client finds in each of a transaction pooler's first `count` sessions. */
async function sessionStates(url, count) {
  const clients = await Promise.all(Array.from({ length: count }, () => otherClient(url)));
  await Promise.all(clients.map((client) => client.query("BEGIN")));
  const states = await Promise.all(clients.map(async (client) => (await client.query(SESSION_STATE)).rows[0]));
  await Promise.all(clients.map((client) => client.query("COMMIT")));
  return states;
}

/** Has a client ask again and again, until the result is called. That gives each distinct answer. */
async function keepAsking(url, text) {
  const [client, answers] = [await otherClient(url), new Set()];
  let asking = true;
  const asked = (async () => {
    while (asking) answers.add(JSON.stringify((await client.query(text)).rows[0]));
  })();
  const stop = async () => {
    asking = false;
    await asked;
    return [...answers].map((answer) => JSON.parse(answer));
  };
  onTestFinished(stop);
  return stop;
}

/** Two replicas migrate at once and do twelve runs in three sessions. With no poll, only notices move them on. */
async function runTurns(urls) {
  const schema = newSchemaName();
  const replicas = [1, 2].map(() => newDb({ ...urls, schema, queue: NO_POLL }));
  const agents = replicas.map((db) =>
    functionAgent({ db }, async ({ prompt, emit }) => {
      await emit({ type: "text", text: prompt });
      return { content: prompt };
    }),
  );
  const prompts = Array.from({ length: 12 }, (_, n) => `${n}`);
  const runs = await Promise.all(prompts.map((prompt, n) => agents[n % 2].run(prompt, { sessionId: `s${n % 3}` })));
  expect(runs.map((run) => completed(run).content)).toEqual(prompts);
  expect((await collect(agents[1].resume(runs[0].runId))).at(-1)).toMatchObject({ type: "RunCompleted" });
  return replicas;
}

test("with a direct URL, replicas migrate and run through a transaction pooler, and its other clients see nothing", async () => {
  const { url, directUrl } = await pooler("transaction", "default_pool_size = 3");
  const watched = await keepAsking(url, SESSION_STATE);
  await runTurns({ url, directUrl });
  expect(await watched()).toEqual([UNTOUCHED]);
  expect(await sessionStates(url, 3)).toEqual([UNTOUCHED, UNTOUCHED, UNTOUCHED]);
});

describeLocal("through a transaction pooler", () => {
  test("a sandboxed turn's files are committed, and restored by another replica", async () => {
    const { url, directUrl } = await pooler("transaction", "default_pool_size = 2");
    const [model, schema] = [await startModel(), newSchemaName()];
    const turn = async (message) => {
      const db = newDb({ url, directUrl, schema });
      const run = await harnessAgent("claude", { model, db, sandbox: localSandbox() }).run(message, { sessionId: "s" });
      await db.close();
      return completed(run);
    };
    await turn("$ head -c 3000000 /dev/urandom > noise");
    expect((await turn("$ wc -c < noise")).content).toContain("3000000");
    expect(await sessionStates(url, 2)).toEqual([UNTOUCHED, UNTOUCHED]);
  });
});

test("behind a transaction pooler, turnhold has its own settings whatever another client has left", async () => {
  const { url, directUrl } = await pooler("transaction", "default_pool_size = 1");
  await (await otherClient(url)).query("SET search_path = theirs; SET default_transaction_isolation = serializable");
  const db = newDb({ url, directUrl });
  const asked = `SELECT current_schema(), current_setting('transaction_isolation') AS isolation,
    current_setting('idle_in_transaction_session_timeout') AS timeout`;
  expect(await db.sql(asked)).toEqual([{ current_schema: db.schema, isolation: "read committed", timeout: "10s" }]);
});

test.for([
  ["idle", 1, 0, 0],
  ["idle", 2, 0, 0],
  ["idle", 2, 1, 0],
  ["busy", 3, 0, 3],
  ["busy", 3, 1, 3],
])(
  "a transaction pooler that is %s, with %i sessions and round robin %i, is refused every time and left untouched",
  async ([, size, roundRobin, others]) => {
    const { url, directUrl } = await pooler(
      "transaction",
      `default_pool_size = ${size}`,
      `server_round_robin = ${roundRobin}`,
    );
    await sessionStates(url, size);
    const load = await Promise.all(Array.from({ length: others }, () => keepAsking(url, "SELECT pg_sleep(0.002)")));
    const db = newDb({ url });
    for (let tries = 0; tries < 10; tries++) {
      await expect(db.migrate()).rejects.toMatchObject({
        code: "invalid_settings",
        message: expect.stringMatching(/transaction mode.*directUrl.*DATABASE_DIRECT_URL/),
      });
    }
    await Promise.all(load.map((stop) => stop()));
    expect(await sessionStates(url, size)).toEqual(Array(size).fill(UNTOUCHED));
    const schemas = await (await otherClient(directUrl)).query("SELECT to_regnamespace($1) AS made", [db.schema]);
    expect(schemas.rows).toEqual([{ made: null }]);
  },
);

test("a pooler in session mode needs no direct URL", async () => {
  await runTurns({ url: `${(await pooler("session")).url}?pgbouncer=true` });
});

test("a pooler that comes back in transaction mode gets no settings, and turnhold warns", async () => {
  const { url, restart } = await pooler("session", "default_pool_size = 3");
  const db = newDb({ url, poolSize: 2 });
  await db.sql("SELECT 1");
  const warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warned.mockRestore());
  await restart("transaction");
  await eventually(() => expect(String(warned.mock.calls)).toContain("transaction mode"));
  expect(await db.sql("SELECT current_schema()")).toEqual([{ current_schema: db.schema }]);
  await db.close();
  expect(await sessionStates(url, 3)).toEqual([UNTOUCHED, UNTOUCHED, UNTOUCHED]);
});

test("a direct URL that cannot serve is refused, with the reason", async () => {
  const { url } = await pooler("transaction", "default_pool_size = 1");
  const refusal = (directUrl) => expect(newDb({ url, directUrl }).migrate()).rejects;
  await refusal(postgres.url).toThrow(/names another database/);
  await refusal(url).toThrow(/transaction mode too/);
  await refusal(`${postgres.url}&dbname=absent`).toThrow(/direct URL.*no such database/);
  expect(await sessionStates(url, 1)).toEqual([UNTOUCHED]);
});

test("a pooler in statement mode is refused", async () => {
  const { url, directUrl } = await pooler("statement");
  await expect(newDb({ url, directUrl }).migrate()).rejects.toThrow(/is in statement mode/);
});

test("the CLI takes the direct URL from its flag or its variable", async () => {
  const { url, directUrl } = await pooler("transaction");
  onTestFinished(() => void vi.unstubAllEnvs());
  const migrated = (flags) => withDatabase(flags, (db) => db.migrate());
  vi.stubEnv("DATABASE_URL", url);
  expect(await migrated({ databaseDirectUrl: directUrl })).toEqual({ version: SCHEMA_VERSION });
  vi.stubEnv("DATABASE_DIRECT_URL", directUrl);
  expect(await migrated({})).toEqual({ version: SCHEMA_VERSION });
});
