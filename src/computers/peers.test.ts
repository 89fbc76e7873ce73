import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls, createServer as createTlsServer } from "node:tls";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { eventually, gate, newDb, scratchDir, untilAborted } from "../../test/support/agents.js";
import { databaseUrl } from "../../test/support/database.js";
import { listen } from "../../test/support/listen.js";
import { startNode } from "../../test/support/processes.js";
import { sparePort } from "../../test/support/spare-port.js";
import { makeCertificate } from "../../test/support/tcp-postgres.js";
import { ALL_ONLY } from "../../test/support/tiers.js";
import { TurnholdError } from "../core/errors.js";
import { Mux } from "../guest/protocol/mux/mux.js";
import { PostgresDb } from "../index.js";
import { connectToPeer } from "./peers/tls.js";
import { Peers } from "./peers.js";

const CALL = { sessionId: "s1", call: { type: "status" }, thaws: true } as const;
const never = () => new AbortController().signal;
const errorOf = async (stream) => (await once(stream, "error"))[0];
const closed = (stream) =>
  stream.closed || new Promise((resolve) => stream.on("error", () => {}).once("close", resolve));

async function replica(attachHere?, options?) {
  const postgres = newDb(options);
  const db = await postgres.open();
  const peers = new Peers(db, attachHere);
  onTestFinished(() => peers.close());
  const attach = (owner, signal = never()) => peers.attach(owner, CALL, signal);
  return { db, peers, attach, id: db.replicaId, schema: postgres.schema };
}

/** Channels like those to a guest. `ends` has the guest's end of each, and `near` the owner's. */
async function computer() {
  const server = createServer();
  const socket = connect(await listen(server), "127.0.0.1");
  const [accepted] = await once(server, "connection");
  const [near, ends] = [[], []];
  new Mux({ input: accepted, output: accepted, side: "guest", maxAccepted: 1000, accept: (_, end) => ends.push(end) });
  const host = new Mux({ input: socket, output: socket, side: "host", maxAccepted: 0, accept() {} });
  return { near, ends, attachHere: async () => near[near.push(host.open("attach")) - 1] };
}

async function pair({ attachHere = undefined, peers = undefined } = {}) {
  const guest = await computer();
  const owner = await replica(attachHere ?? guest.attachHere, { peers });
  const asker = await replica(undefined, { schema: owner.schema });
  const rows = () => owner.db.query("SELECT * FROM peers");
  async function stream() {
    const at = guest.near.length;
    const mine = await asker.attach(owner.id);
    await eventually(() => expect(guest.ends[at]).toBeDefined());
    return { mine, near: guest.near[at], far: guest.ends[at] };
  }
  return { owner, asker, rows, stream, attach: (signal?) => asker.attach(owner.id, signal) };
}

/** Stands where the owner says that it is, and passes bytes on to its true port. */
async function throughRelay() {
  const [port, sockets, seen] = [await sparePort(), [], []];
  const relay = createServer((socket) => {
    const onward = connect(port, "127.0.0.1");
    for (const end of [socket, onward]) end.on("error", () => {}).on("data", (bytes) => seen.push(bytes));
    sockets.push(socket);
    socket.pipe(onward).pipe(socket);
  });
  const peers = { host: "127.0.0.1", port, address: `127.0.0.1:${await listen(relay)}` };
  return { sockets, seen, ...(await pair({ peers })) };
}

/** An owner in a process of its own, which echoes, and ends when its input does. */
async function ownerProcess() {
  const asker = await replica();
  const process = startNode("test/support/peer-script.mjs", [databaseUrl(), asker.schema]);
  await process.printed(/\n/);
  const id = process.output.stdout.trim();
  return { ...process, asker, id, stream: await asker.attach(id) };
}

test("a call reaches the owner, and either end may finish first", async () => {
  const { stream } = await pair();
  const [asking, telling] = [await stream(), await stream()];
  asking.mine.end("question");
  expect(await text(asking.far.iterator({ destroyOnReturn: false }))).toBe("question");
  asking.far.end("answer");
  expect(await text(asking.mine)).toBe("answer");
  telling.far.end("greeting");
  expect(await text(telling.mine.iterator({ destroyOnReturn: false }))).toBe("greeting");
  telling.mine.end("reply");
  expect(await text(telling.far)).toBe("reply");
});

test("a port is opened only by the replica that is asked, and its row goes when it closes", async () => {
  const attachHere = vi.fn(async () => undefined);
  const { owner, attach, rows } = await pair({ attachHere });
  expect(await rows()).toEqual([]);
  expect(await attach()).toBeUndefined();
  expect(attachHere).toHaveBeenCalledExactlyOnceWith(CALL, expect.any(AbortSignal));
  expect(await rows()).toMatchObject([{ replica_id: owner.id, host: "127.0.0.1" }]);
  await owner.peers.close();
  expect(await rows()).toEqual([]);
});

test("by default the owner is dialled at its end of its connection to Postgres", async () => {
  const { host, port, user, database } = new pg.Client({ connectionString: databaseUrl() });
  const overIPv6 = createServer((socket) => pipeline(socket, connect(`${host}/.s.PGSQL.${port}`), socket, () => {}));
  const url = `postgres://${user}@[::1]:${await listen(overIPv6, "::1")}/${database}`;
  const owner = await replica((await computer()).attachHere, { url });
  const asker = await replica(undefined, { schema: owner.schema });
  expect(await asker.attach(owner.id)).toBeDefined();
  expect(await asker.db.query("SELECT host FROM peers")).toEqual([{ host: "::1" }]);
});

test("an owner that missed the first notice is asked again", async () => {
  const postgres = newDb();
  const [db, asker, asked] = [await postgres.open(), await replica(undefined, { schema: postgres.schema }), gate()];
  db.subscribe((notice) => notice?.startsWith("peer") && asked.open());
  const attaching = asker.attach(db.replicaId);
  await asked.opened;
  const late = new Peers(db, (await computer()).attachHere);
  onTestFinished(() => late.close());
  expect(await attaching).toBeDefined();
});

test("streams share one connection to the advertised address, on which nothing can be read", async () => {
  const { attach, stream, sockets, seen } = await throughRelay();
  await Promise.all(Array.from({ length: 300 }, () => attach()));
  const { mine, far } = await stream();
  far.end("a private page");
  expect(await text(mine)).toBe("a private page");
  expect(sockets).toHaveLength(1);
  expect(Buffer.concat(seen).toString("latin1")).not.toMatch(/a private page|sessionId/);
});

test("a reader that stalls holds up its own stream alone, and gets every byte though the far end has closed", async () => {
  const { stream } = await pair();
  const [slow, other, bytes] = [await stream(), await stream(), randomBytes(16 * 2 ** 20)];
  slow.far.end(bytes, () => slow.far.destroy());
  other.far.end(bytes);
  expect((await buffer(other.mine)).equals(bytes)).toBe(true);
  expect(slow.far.writableFinished).toBe(false);
  expect(slow.mine.readableLength + slow.near.readableLength).toBeLessThan(3 * 2 ** 20);
  expect((await buffer(slow.mine)).equals(bytes)).toBe(true);
});

test("what the owner throws arrives with its code and message", async () => {
  const { attach } = await pair({ attachHere: () => Promise.reject(new TurnholdError("server_busy", "Too many ✋")) });
  const error = await attach().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TurnholdError);
  expect(error).toMatchObject({ code: "server_busy", message: "Too many ✋" });
});

test.for(["open", "half closed"])("so does what the owner destroys a stream with while it is %s", async (state) => {
  const { mine, near, far } = await (await pair()).stream();
  if (state === "half closed") await Promise.all([far.end(), once(mine.resume(), "end")]);
  near.destroy(new TurnholdError("computer_lost", "The turn was rolled back."));
  expect(await errorOf(mine)).toMatchObject({ code: "computer_lost", message: "The turn was rolled back." });
});

test("a stream that one end gives up is closed at the other, and not ended", async () => {
  const { stream } = await pair();
  const [first, second] = [await stream(), await stream()];
  first.mine.destroy();
  second.far.destroy();
  for (const end of [first.far.resume(), second.mine.resume()]) {
    await closed(end);
    expect([end.readableEnded, end.errored]).toEqual([false, null]);
  }
});

test("the signal ends the wait on both replicas", async () => {
  const [called, stop] = [gate(), new AbortController()];
  const attachHere = vi.fn((_, signal) => {
    called.open();
    return untilAborted(signal);
  });
  const attaching = (await pair({ attachHere })).attach(stop.signal);
  await called.opened;
  stop.abort(new Error("enough"));
  await expect(attaching).rejects.toThrow("enough");
  await eventually(() => expect(attachHere.mock.calls[0][1].aborted).toBe(true));
});

test("a broken connection ends its streams at both ends, and the next call makes a new one", async () => {
  const { stream, sockets } = await throughRelay();
  const { mine, far } = await stream();
  sockets[0].end();
  expect(await errorOf(mine)).toMatchObject({ code: "computer_lost" });
  await closed(far);
  expect((await stream()).mine.destroyed).toBe(false);
});

test("a killed owner's streams end, it counts as gone, and the next port to open clears its row", async () => {
  const { child, stream, asker, id } = await ownerProcess();
  child.kill("SIGKILL");
  const attaching = asker.attach(id);
  expect(await errorOf(stream)).toMatchObject({ code: "computer_lost" });
  expect(await attaching).toBeUndefined();
  const next = await replica(async () => undefined, { schema: asker.schema });
  await asker.attach(next.id);
  expect(await asker.db.query("SELECT replica_id FROM peers")).toEqual([{ replica_id: next.id }]);
});

test("an open port and its streams do not keep a process alive", async () => {
  const { child, exited } = await ownerProcess();
  child.stdin.end();
  expect(await exited).toMatchObject({ code: 0, stderr: "" });
});

test("a frozen owner's streams end, while a quiet one's stay open", ALL_ONLY, async () => {
  const quiet = await (await pair()).stream();
  const { child, stream } = await ownerProcess();
  child.kill("SIGSTOP");
  expect(await errorOf(stream)).toMatchObject({ code: "computer_lost" });
  quiet.far.end("still here");
  expect(await text(quiet.mine)).toBe("still here");
});

test("the port refuses a caller with another key, another owner's id, or no key", async () => {
  const { owner, stream, rows } = await pair();
  await stream();
  const [row] = await rows();
  await expect(connectToPeer(owner.id, { ...row, key: randomBytes(32) }, never())).rejects.toThrow("SSL");
  await expect(connectToPeer(randomUUID(), row, never())).rejects.toThrow("SSL");
  const keyless = connectTls({ host: row.host, port: row.port, rejectUnauthorized: false });
  await expect(once(keyless, "secureConnect")).rejects.toThrow("SSL");
});

test("a server with a certificate in place of the key is refused", async () => {
  const dir = scratchDir();
  makeCertificate(
    { run: (file, ...args) => execFileSync(file, args, { cwd: dir, stdio: "pipe" }) },
    "own",
    "localhost",
  );
  const [cert, key] = ["crt", "key"].map((ending) => readFileSync(`${dir}/own.${ending}`));
  const port = await listen(createTlsServer({ cert, key }));
  const record = { host: "127.0.0.1", port, key: randomBytes(32), failure: null };
  await expect(connectToPeer(randomUUID(), record, never())).rejects.toThrow("certificate");
});

test("silent strangers are dropped, and keep no replica out", ALL_ONLY, async () => {
  const { owner, stream, rows } = await pair();
  const first = await stream();
  const [{ host, port }] = await rows();
  const strangers = Array.from({ length: 100 }, () => connect(port, host).resume());
  const dropped = strangers.map(closed);
  await dropped[0];
  const second = await (await replica(undefined, { schema: owner.schema })).attach(owner.id);
  await Promise.all(dropped);
  expect([first.mine.destroyed, second.destroyed]).toEqual([false, false]);
});

test("an owner that cannot be reached, or cannot listen, is named with the remedy", ALL_ONLY, async () => {
  const [free, taken] = [await sparePort(), await listen(createServer())];
  const warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warned.mockRestore());
  const failing = async (peers) => (await pair({ peers })).attach().catch((error) => error);
  const errors = await Promise.all([
    failing({ host: "127.0.0.1", address: `127.0.0.1:${free}` }),
    failing({ port: taken }),
  ]);
  expect(errors.map(({ code, message }) => `${code}: ${message}`)).toEqual([
    expect.stringMatching(`^replica_unreachable: .* 127.0.0.1:${free} .ECONNREFUSED.*\`peers\` option`),
    expect.stringMatching(`^replica_unreachable: .* 127.0.0.1:${taken} .*EADDRINUSE.*\`peers\` option`),
  ]);
  expect(warned).toHaveBeenCalledOnce();
});

test("variables fill in what the option leaves out", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("TURNHOLD_PEER_HOST", "::1")
    .stubEnv("TURNHOLD_PEER_PORT", "1")
    .stubEnv("TURNHOLD_PEER_ADDRESS", "[::1]:9");
  const { peerSettings } = await newDb({ peers: { port: 7790 } }).open();
  expect(peerSettings).toEqual({ host: "::1", port: 7790, address: { host: "::1", port: 9 } });
  vi.stubEnv("TURNHOLD_PEER_PORT", "http");
  expect(() => new PostgresDb()).toThrow("TURNHOLD_PEER_PORT: must be a port");
});

test.for([{ host: "a:1" }, { port: 65_536 }, { address: "http://a" }, { address: "a:0" }, { address: "" }])(
  "peers: %o is refused",
  (peers) => expect(() => new PostgresDb({ peers })).toThrow(`peers.${Object.keys(peers)}: must be`),
);
