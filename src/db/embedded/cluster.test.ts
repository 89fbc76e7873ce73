import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import pg from "pg";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { asRoot, nodeProgram, plainUid } from "../../../test/support/node-program.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { findPostgres } from "./binaries.js";
import { clusterVersion, joinCluster } from "./cluster.js";

// Runs each line of stdin as JavaScript, and prints its value. It ends when stdin does.
const start = nodeProgram(
  import.meta.dirname,
  `
  import { createInterface } from "node:readline";
  import pg from "pg";
  import { joinCluster } from "./cluster.js";
  globalThis.join = async () => (globalThis.cluster = await joinCluster(process.argv[2]));
  globalThis.sql = async (text) => {
    const client = new pg.Client(cluster.connection);
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const value = await Promise.resolve((0, eval)(line)).catch(({ code, message }) => ({ code, message }));
    console.log(JSON.stringify(value ?? null));
  }`,
);

const folders = [];
afterAll(() => {
  for (const folder of folders) fs.rmSync(folder, { recursive: true, force: true });
});

function privateFolder(uid) {
  const folder = fs.mkdtempSync(join(tmpdir(), "turnhold data "));
  folders.push(folder);
  if (asRoot && uid) fs.chownSync(folder, uid, uid);
  return folder;
}

const ps = (field, pid) => spawnSync("ps", ["-o", `${field}=`, "-p", `${pid}`], { encoding: "utf8" }).stdout.trim();
const isRunning = (pid) => /^[^Z]/.test(ps("stat", pid));
const pidFile = (dataDir) => join(dataDir, "postgres", "data", "postmaster.pid");
const postmaster = (dataDir) => Number.parseInt(fs.readFileSync(pidFile(dataDir), "utf8"), 10);
const isStopped = (dataDir) => !fs.existsSync(pidFile(dataDir));
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 5 });

function user(dataDir, options) {
  const program = start([dataDir], options);
  const run = (code) => {
    program.child.stdin.write(`${code}\n`);
    return program.nextJson();
  };
  const end = () => {
    program.child.stdin.end();
    return program.ended;
  };
  const kill = () => {
    program.child.kill("SIGKILL");
    return program.ended;
  };
  // Runs before the kill that every program gets, so that a failed test leaves no server.
  onTestFinished(end);
  return { ...program, run, end, kill, sql: (text) => run(`sql(${JSON.stringify(text)})`) };
}

async function joined(dataDir, options) {
  const member = user(dataDir, options);
  expect(await member.run("join()")).toHaveProperty("url");
  return member;
}

describe.for([
  { who: "a plain user", uid: plainUid },
  { who: "root", uid: 0 },
])("as $who", ({ uid }) => {
  const it = test.skipIf(uid === 0 && !asRoot);
  const dataDir = privateFolder(uid);
  const join1 = (options = {}) => joined(dataDir, { uid, ...options });

  it("processes that start at once share one new cluster, and the last one out stops it", async () => {
    const [first, ...others] = await Promise.all([join1(), join1(), join1(), join1()]);
    const pid = postmaster(dataDir);
    await others[0].sql("CREATE TABLE kept AS SELECT 'naïve ✓' AS word");
    await Promise.all(others.map((member) => member.run("cluster.leave()")));
    expect(await first.sql("TABLE kept")).toEqual([{ word: "naïve ✓" }]);
    expect(postmaster(dataDir)).toBe(pid);
    await first.run("cluster.leave()");
    expect(isStopped(dataDir)).toBe(true);
    await eventually(() => expect(isRunning(pid)).toBe(false));
  });

  it("it is durable, private and unprivileged, whatever the PG variables say", async () => {
    const env = { PGHOST: "/nowhere", PGPORT: "1", PGUSER: "x", PGDATABASE: "x", PGDATA: "/nowhere" };
    const more = {
      PGSSLMODE: "require",
      PGSSLNEGOTIATION: "direct",
      PGREPLICATION: "true",
      PGOPTIONS: "-c nonsense=1",
    };
    const member = await join1({ env: { ...env, ...more, PGCLIENT_ENCODING: "latin1" } });
    const settings = ["fsync", "synchronous_commit", "server_encoding", "listen_addresses", "max_connections"];
    const [row] = await member.sql(`SELECT ${settings.map((name) => `current_setting('${name}') AS ${name}`)}`);
    expect(Object.values(row)).toEqual(["on", "on", "UTF8", "", "300"]);
    expect(await member.sql("TABLE kept")).toEqual([{ word: "naïve ✓" }]);
    expect(Number(ps("uid", postmaster(dataDir)))).toBeGreaterThan(0);
    for (const folder of [dataDir, join(dataDir, "postgres")]) {
      expect(fs.statSync(folder)).toMatchObject({ uid, mode: 0o40700 });
    }
  });

  it("after a SIGKILL the next process adopts the server, and stops it", async () => {
    const killed = await join1();
    const pid = postmaster(dataDir);
    await killed.kill();
    const next = await join1();
    expect(postmaster(dataDir)).toBe(pid);
    await next.end();
    expect(isStopped(dataDir)).toBe(true);
    expect(fs.readdirSync(join(dataDir, "postgres", "members"))).toEqual([]);
  });

  it("a killed server recovers its data, even when another process now has its pid", async () => {
    const survivor = await join1();
    await survivor.sql("CREATE TABLE before_crash AS SELECT 1 AS n");
    const [pid, owner] = [postmaster(dataDir), fs.statSync(pidFile(dataDir))];
    process.kill(pid, "SIGKILL");
    const bystander = spawn("cat", { env: { PATH: process.env.PATH }, uid: owner.uid, gid: owner.gid, cwd: "/" });
    onTestFinished(() => void bystander.kill());
    for (const file of [pidFile(dataDir), join(dirname(pidFile(dataDir)), ".s.PGSQL.5432.lock")]) {
      fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace(/^\d+/, `${bystander.pid}`));
    }
    const next = await join1();
    for (const member of [next, survivor]) expect(await member.sql("TABLE before_crash")).toEqual([{ n: 1 }]);
    await Promise.all([next.end(), survivor.end()]);
    expect([isStopped(dataDir), isRunning(bystander.pid)]).toEqual([true, true]);
  });

  it("a relative path that is too long for a socket works", async () => {
    const link = join(privateFolder(uid), "é".repeat(60));
    fs.symlinkSync(dataDir, link);
    const member = await joined(basename(link), { uid, cwd: dirname(link) });
    const host = await member.run("process.chdir('/'), cluster.connection.host");
    expect(await member.sql("TABLE kept")).toHaveLength(1);
    expect(fs.statSync(dirname(host)).mode).toBe(0o40700);
    await member.end();
    expect([isStopped(dataDir), fs.existsSync(dirname(host))]).toEqual([true, false]);
  });
});

describe("leaving", () => {
  const dataDir = privateFolder();

  test.for([
    ["runs out of work", "0", 0],
    ["calls process.exit", "process.exit(3)", 3],
    ["throws", "setImmediate(() => { throw new Error('uncaught'); })", 1],
    ["exits while it is leaving", "cluster.leave(), process.exit(4)", 4],
    ["exits while it is joining again", "join(), join(), process.exit(5)", 5],
  ])("a process that %s stops the server", async ([, code, status]) => {
    const member = await joined(dataDir);
    member.child.stdin.write(`void (${code})\n`);
    expect(await member.end()).toMatchObject({ code: status });
    expect(isStopped(dataDir)).toBe(true);
  });

  test("Ctrl-C reaches the process but not Postgres", async () => {
    const member = await joined(dataDir);
    await member.run("void (globalThis.interrupted = new Promise((done) => process.on('SIGINT', done)))");
    process.kill(-member.child.pid, "SIGINT");
    expect(await member.run("interrupted.then(() => sql('SELECT 1 AS n'))")).toEqual([{ n: 1 }]);
    expect(Number(ps("pgid", postmaster(dataDir)))).toBe(postmaster(dataDir));
  });

  test("a join that races the last leave gets a working server", ALL_ONLY, async () => {
    let [holder, joiner] = [await joined(dataDir), user(dataDir)];
    for (let round = 0; round < 8; round++) {
      const late = `new Promise((go) => setTimeout(go, ${round * 3})).then(join).then(() => sql('SELECT 1 AS n'))`;
      const [rows] = await Promise.all([joiner.run(late), holder.run("cluster.leave()")]);
      expect([rows, await joiner.sql("SELECT 2 AS n")]).toEqual([[{ n: 1 }], [{ n: 2 }]]);
      [holder, joiner] = [joiner, holder];
    }
  });

  test("joins in one process count separately, and leaving twice counts once", async () => {
    const [first, second] = await Promise.all([joinCluster(dataDir), joinCluster(dataDir)]);
    onTestFinished(second.leave);
    await Promise.all([first.leave(), first.leave()]);
    const client = new pg.Client(second.url);
    await client.connect();
    expect((await client.query("SELECT 1 AS n").finally(() => client.end())).rows).toEqual([{ n: 1 }]);
    await second.leave();
    expect(isStopped(dataDir)).toBe(true);
  });

  test("a server that was started by hand is left alone", async () => {
    const data = dirname(pidFile(dataDir));
    const [{ uid, gid }, handle] = [fs.statSync(data), fs.openSync(data, "r")];
    const args = ["-D", asRoot ? "/proc/self/fd/3" : data, "-k", ".", "-h", ""];
    const options = { uid, gid, cwd: "/", env: { LC_ALL: "C" }, stdio: ["ignore", "ignore", "ignore", handle] };
    const byHand = spawn(join(findPostgres().binDir, "postgres"), args, options);
    fs.closeSync(handle);
    onTestFinished(() => byHand.kill("SIGINT") && once(byHand, "exit"));
    await eventually(() => expect(fs.readFileSync(pidFile(dataDir), "utf8")).toContain("ready"));
    await expect(joinCluster(dataDir)).rejects.toThrow(`turnhold did not start (pid ${byHand.pid})`);
    expect(postmaster(dataDir)).toBe(byHand.pid);
  });

  test("a server that cannot start reports its log, and holds up no later start", async () => {
    const config = join(dataDir, "postgres", "data", "postgresql.auto.conf");
    fs.writeFileSync(config, "work_mem = 'plenty'");
    const message = expect.stringMatching(/did not start.*server\.log.*plenty/s);
    await expect(joinCluster(dataDir)).rejects.toMatchObject({ code: "database_unavailable", message });
    fs.writeFileSync(config, "");
    await (await joinCluster(dataDir)).leave();
  });

  test("leaving after the data folder was deleted still ends the server", async () => {
    const cluster = await joinCluster(dataDir);
    const pid = postmaster(dataDir);
    fs.rmSync(dataDir, { recursive: true, maxRetries: 5 });
    await cluster.leave();
    await eventually(() => expect(isRunning(pid)).toBe(false));
    expect(fs.existsSync(dataDir)).toBe(false);
  });
});

test.for(["the process that holds the lock", "initdb too"])(
  "creation survives a SIGKILL of %s",
  ALL_ONLY,
  async (whom) => {
    const dataDir = privateFolder();
    const creator = user(dataDir);
    creator.child.stdin.write("join()\n");
    await eventually(() => fs.accessSync(join(dataDir, "postgres", "data.new", "PG_VERSION")));
    const initdb = Number(execFileSync("pgrep", ["-P", `${creator.child.pid}`], { encoding: "utf8" }));
    if (whom === "initdb too") process.kill(-initdb, "SIGKILL");
    await creator.kill();
    expect(clusterVersion(dataDir)).toBeUndefined();
    expect(await (await joined(dataDir)).sql("SELECT 1 AS n")).toEqual([{ n: 1 }]);
  },
);

test("data from a version that is not installed is refused by name", async () => {
  const dataDir = privateFolder();
  fs.mkdirSync(join(dataDir, "postgres", "data"), { recursive: true });
  fs.writeFileSync(join(dataDir, "postgres", "data", "PG_VERSION"), "99\n");
  const message = expect.stringMatching(/needs Postgres 99.*turnhold setup/);
  await expect(joinCluster(dataDir)).rejects.toMatchObject({ code: "dependency_missing", message });
});

test("a data folder that is a file is refused with the remedy", async () => {
  const file = join(privateFolder(), "file");
  fs.writeFileSync(file, "");
  const message = expect.stringContaining("Choose a data folder");
  await expect(joinCluster(file)).rejects.toMatchObject({ code: "database_unavailable", message });
});

test.skipIf(!asRoot)("root does not take over another user's cluster", async () => {
  const dataDir = privateFolder(plainUid);
  fs.mkdirSync(join(dataDir, "postgres"));
  fs.chownSync(join(dataDir, "postgres"), plainUid, plainUid);
  await expect(joinCluster(dataDir)).rejects.toThrow(`belongs to uid ${plainUid}`);
});
