import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type pg from "pg";
import { messageOf, systemCodeOf, TurnholdError, warn } from "../../core/errors.js";
import { fitsSocketPath } from "../../core/socket-path.js";
import { Member } from "./member.js";
import { PORT, PostgresServer, SOCKET, START_TIMEOUT_MS, SUPERUSER, writtenBy } from "./server.js";
import { runAsync, runBlocking, type WaitingWork } from "./waiting.js";

export interface JoinedCluster {
  /** Sets every field that `pg` would otherwise take from a PG* variable. */
  connection: pg.ClientConfig;
  /** The same server, for `psql` or another process of this user. Good until `leave`. */
  url: string;
  /** For when the server does not answer: starts it again if it has stopped, or throws what keeps it from running. */
  revive(): Promise<void>;
  /** Stops the server if no one else is using it. May be called again. */
  leave(): Promise<void>;
}

const LEAVE_TIMEOUT_MS = 30_000;

interface Membership {
  member: Member;
  server: PostgresServer;
  /** A private folder with a short path, holding a link to the socket's folder. */
  shortcut?: string;
}

const memberships = new Set<Membership>();

const homeIn = (dataDir: string): string => resolve(dataDir, "postgres");

/** The major version of Postgres that the cluster in this data folder needs, if it exists yet. */
export function clusterVersion(dataDir: string): number | undefined {
  return writtenBy(homeIn(dataDir));
}

/** One at a time: where a file system refuses with ENOENT, as /proc does, a recursive mkdir tries for ever. */
function makeFolders(path: string): void {
  if (existsSync(path)) return;
  makeFolders(dirname(path));
  try {
    mkdirSync(path, 0o700);
  } catch (error) {
    if (systemCodeOf(error) !== "EEXIST") throw error;
  }
}

/** Starts the private cluster in `dataDir`, creating it if need be, or joins those who are already using it. */
export async function joinCluster(dataDir: string): Promise<JoinedCluster> {
  let membership: Membership | undefined;
  let left: Promise<void> | undefined;
  let reviving: Promise<void> | undefined;
  const depart = (): Promise<void> | undefined => membership && runAsync(leaving(membership));
  const leave = (): Promise<void> => (left ??= reviving?.then(depart, depart) ?? Promise.resolve(depart()));
  try {
    const home = makeHome(dataDir);
    membership = { server: new PostgresServer(home), member: new Member(home) };
    if (memberships.size === 0) process.on("exit", leaveAll);
    memberships.add(membership);

    const host = socketFolder(membership);
    const connection = connectionTo(host);
    await runAsync(membership.member.lock(START_TIMEOUT_MS));
    await membership.server.ensureRunning(connection);
    membership.member.unlock();
    const url = `postgresql://${SUPERUSER}@localhost:${PORT}/postgres?host=${encodeURIComponent(host)}&sslmode=disable`;
    const joined = membership;
    const revive = async (): Promise<void> => {
      if (left) return;
      reviving ??= restart(joined, connection).finally(() => (reviving = undefined));
      await reviving;
    };
    return { connection, url, revive, leave };
  } catch (cause) {
    await leave().catch(() => {});
    if (cause instanceof TurnholdError) throw cause;
    throw new TurnholdError(
      "database_unavailable",
      `The embedded database cannot use ${resolve(dataDir)} (${messageOf(cause).trim()}). ` +
        "Choose a data folder that you can write to, on a local disk, or set DATABASE_URL.",
      { cause },
    );
  }
}

async function restart({ member, server }: Membership, connection: pg.ClientConfig): Promise<void> {
  if (member.erased) return;
  server.refuseIfFull();
  if (server.isAlive) return;
  await runAsync(member.lock(START_TIMEOUT_MS));
  await server.ensureRunning(connection).finally(() => member.unlock());
}

function makeHome(dataDir: string): string {
  if (process.platform === "win32") {
    throw new TurnholdError("database_required", "Windows has no embedded database. Use WSL, or set DATABASE_URL.");
  }
  const home = homeIn(dataDir);
  makeFolders(home);
  const { uid } = statSync(home);
  if (uid !== process.geteuid?.()) {
    const message = `${home} belongs to uid ${uid}. Run turnhold as that user, or choose another data folder.`;
    throw new TurnholdError("database_unavailable", message);
  }
  // This is the access control: the server trusts whoever reaches its socket.
  chmodSync(home, 0o700);
  return home;
}

function socketFolder(membership: Membership): string {
  const { dataDir } = membership.server;
  if (fitsSocketPath(join(dataDir, SOCKET))) return dataDir;
  // Not TMPDIR, which may be too long itself.
  membership.shortcut = mkdtempSync("/tmp/turnhold-socket-");
  const link = join(membership.shortcut, "data");
  symlinkSync(dataDir, link);
  return link;
}

function connectionTo(host: string): pg.ClientConfig {
  // pg reads the environment for any field that is empty, so each has a value even where it is the default.
  const untyped = { replication: "false", sslnegotiation: "postgres" } as const;
  return {
    ...untyped,
    host,
    port: PORT,
    user: SUPERUSER,
    database: "postgres",
    ssl: false,
    options: "-c client_encoding=UTF8",
    client_encoding: "utf8",
    application_name: "turnhold",
    connectionTimeoutMillis: 10_000,
  };
}

function* leaving(membership: Membership): WaitingWork {
  const { member, server, shortcut } = membership;
  try {
    if (member.erased) return server.abandon();
    yield* member.lock(LEAVE_TIMEOUT_MS);
    if (member.isLast()) yield* server.stop();
  } finally {
    memberships.delete(membership);
    if (memberships.size === 0) process.off("exit", leaveAll);
    member.resign();
    if (shortcut) rmSync(shortcut, { recursive: true, force: true });
  }
}

function leaveAll(): void {
  // Lock holders go first: the others would wait for asynchronous work that can no longer run.
  const inOrder = [...memberships].sort((a, b) => Number(b.member.holdsLock) - Number(a.member.holdsLock));
  for (const membership of inOrder) {
    try {
      runBlocking(leaving(membership));
    } catch (error) {
      warn("The embedded database was left running", error);
    }
  }
}
