import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import { isListening } from "../../core/listening.js";
import { type SystemAccount, serverAccount } from "./account.js";
import { findPostgres } from "./binaries.js";
import { holdLifeline, isHeld } from "./lifeline.js";
import { POLL_MS, until, type WaitingWork } from "./waiting.js";

/** Only names the socket: the server opens no TCP port. */
export const PORT = 5432;
export const SOCKET = `.s.PGSQL.${PORT}`;
export const SUPERUSER = "postgres";

/** Long, because a start may have to replay the log of a crash. */
export const START_TIMEOUT_MS = 300_000;
const STOP_TIMEOUT_MS = 30_000;

const LOG_SEGMENT_BYTES = 16 * 2 ** 20;

const INIT = [`--username=${SUPERUSER}`, "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-instructions"];

// On the command line, so that no edit of postgresql.conf can open a port or give up durability.
const SETTINGS = [
  "listen_addresses=",
  `port=${PORT}`,
  // The data folder itself, which is private. Named relatively, so its path may be of any length.
  "unix_socket_directories=.",
  "unix_socket_permissions=0700",
  "fsync=on",
  "max_connections=300",
  "log_checkpoints=off",
];

function readOrNothing(file: string): string {
  try {
    return fs.readFileSync(file, "utf8");
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ESRCH"].includes(systemCodeOf(error) ?? "")) return "";
    throw error;
  }
}

/** The major version that wrote the cluster in this folder, if there is one. */
export function writtenBy(home: string): number | undefined {
  return Number.parseInt(readOrNothing(join(home, "data", "PG_VERSION")), 10) || undefined;
}

/** The Postgres processes of one cluster. Call its methods only under the cluster's lock. */
export class PostgresServer {
  readonly dataDir: string;
  readonly #home: string;
  readonly #log: string;
  /** Inherited by initdb, the postmaster and all their children: while any of them lives, it is held. */
  readonly #lifeline: string;
  readonly #nameSetting: string;
  #lastPid = 0;

  constructor(home: string) {
    this.#home = home;
    this.dataDir = join(home, "data");
    this.#log = join(home, "server.log");
    this.#lifeline = join(home, "server");
    this.#nameSetting = `cluster_name=turnhold-${fs.statSync(home, { bigint: true }).ino}`;
  }

  get isAlive(): boolean {
    return isHeld(this.#lifeline);
  }

  /** Postgres stops when it cannot write its log, and then has no room to say why. */
  refuseIfFull(): void {
    const { bavail, bsize, blocks } = fs.statfsSync(this.#home);
    if (blocks === 0 || bavail * bsize >= LOG_SEGMENT_BYTES) return;
    const message = `The disk that holds ${this.#home} is full, so the embedded Postgres cannot run. Free some space; all that was committed is safe.`;
    throw new TurnholdError("database_unavailable", message);
  }

  /** Adopts the running server, or waits out what a killed process left half done and starts one. */
  async ensureRunning(connection: pg.ClientConfig): Promise<void> {
    const deadline = performance.now() + START_TIMEOUT_MS;
    let started = false;
    let obstacle = "it is still starting or stopping";
    while (performance.now() < deadline) {
      if (!isHeld(this.#lifeline)) {
        if (started) throw this.#failure("did not start");
        await this.#start();
        started = true;
      }
      const { pid, ready } = this.#pidFile();
      if (ready) {
        this.#lastPid = pid;
        const error = await tryConnection(connection);
        if (!error) return;
        obstacle = messageOf(error);
        // 57P: starting or stopping. Any other refusal by a live server will not mend itself.
        if (error instanceof pg.DatabaseError && !error.code?.startsWith("57P")) break;
      }
      await sleep(POLL_MS);
    }
    throw this.#failure(`does not answer (${obstacle})`);
  }

  /** A fast shutdown: open transactions roll back. If it outlasts the wait, it goes on without us. */
  *stop(): WaitingWork {
    let asked = false;
    yield* until(() => {
      if (!isHeld(this.#lifeline)) return true;
      if (!asked) asked = this.#interrupt(this.#pidFile().pid);
      return false;
    }, STOP_TIMEOUT_MS);
  }

  /** For when the folder was deleted, and the pid file with it. */
  abandon(): void {
    this.#interrupt(this.#lastPid);
  }

  #interrupt(pid: number): boolean {
    if (!(pid > 1)) return false;
    if (process.platform === "linux" && !readOrNothing(`/proc/${pid}/cmdline`).includes(this.#nameSetting)) {
      return false;
    }
    try {
      return process.kill(pid, "SIGINT");
    } catch {
      return false;
    }
  }

  #pidFile(): { pid: number; socket: string | undefined; ready: boolean } {
    const [pid, , , port, socketDir, , , status] = readOrNothing(join(this.dataDir, "postmaster.pid")).split("\n");
    const socket = socketDir ? resolve(this.dataDir, socketDir, `.s.PGSQL.${port}`) : undefined;
    return { pid: Number(pid), socket, ready: status?.trim() === "ready" };
  }

  async #start(): Promise<void> {
    const { binDir } = findPostgres(writtenBy(this.#home));
    if (!fs.existsSync(this.dataDir)) await this.#initialize(binDir);

    const { pid, socket } = this.#pidFile();
    if (socket && (await isListening(socket))) {
      const message = `A Postgres that turnhold did not start (pid ${pid}) is using ${this.dataDir}. Stop it first.`;
      throw new TurnholdError("database_unavailable", message);
    }
    // Both are stale. Postgres would believe them if another process has since been given that pid.
    for (const name of ["postmaster.pid", `${SOCKET}.lock`]) fs.rmSync(join(this.dataDir, name), { force: true });

    const settings = [...SETTINGS, this.#nameSetting].flatMap((setting) => ["-c", setting]);
    const postmaster = this.#spawn(join(binDir, "postgres"), this.dataDir, settings);
    postmaster.unref();
    await once(postmaster, "spawn");
  }

  /** Builds the cluster under another name, so that one with the real name is always whole. */
  async #initialize(binDir: string): Promise<void> {
    const unfinished = `${this.dataDir}.new`;
    fs.rmSync(unfinished, { recursive: true, force: true });
    fs.mkdirSync(unfinished);
    const [code] = await once(this.#spawn(join(binDir, "initdb"), unfinished, INIT), "exit");
    if (code !== 0) throw this.#failure("could not be created");
    fs.renameSync(unfinished, this.dataDir);
    const home = fs.openSync(this.#home, "r");
    fs.fsyncSync(home);
    fs.closeSync(home);
  }

  #spawn(program: string, folder: string, args: readonly string[]): ChildProcess {
    const account = handOver(folder);
    if (fs.existsSync(this.#log)) fs.renameSync(this.#log, `${this.#log}.old`);
    const log = fs.openSync(this.#log, "a", 0o600);
    const [lifeline, handle] = [holdLifeline(this.#lifeline), fs.openSync(folder, "r")];
    try {
      // The account cannot pass through root's private folders. An inherited descriptor takes it straight to this
      // one folder, and needs no mount and no change to any other folder's permissions.
      return spawn(program, ["-D", account ? "/proc/self/fd/4" : folder, ...args], {
        ...account,
        cwd: "/",
        env: { PATH: "/usr/bin:/bin", LC_ALL: "C", TZ: "UTC" },
        stdio: ["ignore", log, log, lifeline, handle],
        // Its own session: Ctrl-C must not reach it, since the caller still has a cancel to record.
        detached: true,
      });
    } finally {
      for (const fd of [log, lifeline, handle]) fs.closeSync(fd);
    }
  }

  #failure(what: string): TurnholdError {
    this.refuseIfFull();
    const tail = readOrNothing(this.#log).trim().split("\n").slice(-6).join("\n");
    const message = `The embedded Postgres ${what}. Mend what ${this.#log} names, or set DATABASE_URL. It ends:\n${tail}`;
    return new TurnholdError("database_unavailable", message);
  }
}

/** Makes the folder private to whoever will run Postgres, and returns that account if it is not this process's. */
function handOver(folder: string): SystemAccount | undefined {
  fs.chmodSync(folder, 0o700);
  const account = serverAccount();
  if (!account) return undefined;
  const { uid, gid } = fs.statSync(folder);
  if (uid !== 0) return { uid, gid: gid || account.gid };
  execFileSync("chown", ["-hR", `${account.uid}:${account.gid}`, folder], { stdio: "pipe" });
  return account;
}

async function tryConnection(connection: pg.ClientConfig): Promise<unknown> {
  const client = new pg.Client(connection).on("error", () => {});
  try {
    await client.connect();
    return undefined;
  } catch (error) {
    return error;
  } finally {
    await client.end();
  }
}
