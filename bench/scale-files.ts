// Ten times the usual workspace, and what its capture does to another session on the same server.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { GUEST_PROGRAM } from "../src/core/layout.js";
import { figuresOf } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, digits, shown } from "./report.js";
import { benchGrowth } from "./scale.js";
import type { Plan, Server } from "./server.js";
import { instantModel, SHELL_CALL } from "./stage.js";

const GIB = 2 ** 30;
const SCHEMA = "scale_files";
const LEASE_MS = 3000;
const TICK_MS = 50;
/** A pause in a stream that a reader would notice. */
const STALL_MS = 250;

/** Files of 2,800 bytes, as in the large workspace, in folders of 100. Each is another piece of real source code. */
const manyFiles = (count: number): string =>
  `$ perl -e 'open S, "${GUEST_PROGRAM}"; read S, $s, 1e7; for $n (0..${count - 1}) { $d = int($n / 100); mkdir $d; ` +
  `open F, ">", "$d/$n.js" or die; print F $n, substr $s, rand(length($s) - 2800), 2800; close F or die }'`;

const oneFile = (mebibytes: number): string => `$ head -c ${mebibytes}M /dev/urandom > large.bin`;

interface Bystander {
  /** When each of its events was due, and how late it arrived. */
  events: [due: number, lateMs: number][];
  /** When its lease was looked at, and by how much its renewal was then overdue. */
  lease: [at: number, lateMs: number][];
  /** What each busy process of Postgres was doing at those times. */
  waits: [at: number, what: string][];
}

const WAITS = `
SELECT DISTINCT backend_type || ' in ' || coalesce(wait_event, 'CPU') AS what FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND coalesce(wait_event_type, '') NOT IN ('Activity', 'Client', 'Timeout')`;

/** Says how often each wait was seen while the latest event was on its way. */
function worstMoment({ events, waits }: Bystander): string {
  const [due, lateMs] = events.reduce((worst, event) => (event[1] > worst[1] ? event : worst));
  const seen = waits.filter(([at]) => due <= at && at <= due + lateMs);
  const times = (what: string): number => seen.filter((wait) => wait[1] === what).length;
  const kinds = [...new Set(seen.map(([, what]) => what))].sort((a, b) => times(b) - times(a));
  return kinds.map((what) => `${what} (${times(what)})`).join(", ") || "nothing";
}

/** Runs `work` while another session streams on the same server. */
async function watched(server: Server, url: string, work: () => Promise<unknown>): Promise<Bystander> {
  const seen: Bystander = { events: [], lease: [], waits: [] };
  const [sessionId, client] = [randomUUID(), new pg.Client({ connectionString: url })];
  await client.connect();
  let over = false;
  const follow = async (): Promise<void> => {
    for await (const { event, content } of server.stream({ message: `tick ${TICK_MS}`, session_id: sessionId })) {
      if (event === "RunContent") seen.events.push([Number(content), Date.now() - Number(content)]);
      if (over) return;
    }
    throw new Error("The other session's run ended.");
  };
  const poll = async (): Promise<void> => {
    const text = `SELECT extract(epoch FROM ready_at - clock_timestamp())::float * 1000 AS left FROM ${SCHEMA}.lanes
      WHERE session_id = $1 AND owner IS NOT NULL`;
    for (; !over; await sleep(TICK_MS)) {
      const [lease] = (await client.query<{ left: number }>(text, [sessionId])).rows;
      if (lease) seen.lease.push([Date.now(), Math.max(0, (LEASE_MS * 2) / 3 - lease.left)]);
      for (const { what } of (await client.query<{ what: string }>(WAITS)).rows) seen.waits.push([Date.now(), what]);
    }
  };
  await Promise.all([follow(), poll(), work().finally(() => (over = true))]).finally(() => client.end());
  return seen;
}

async function benchWorkspace(
  setting: Setting,
  plan: Plan,
  { unit, sizes, fill }: { unit: string; sizes: [number, number]; fill(size: number): string },
): Promise<void> {
  let during: Bystander = { events: [], lease: [], waits: [] };
  const measure = async (server: Server, size: number): Promise<Record<string, number>> => {
    const sessionId = randomUUID();
    const checkpoint = async (message: string): Promise<number> => {
      const { capture = Number.NaN, changes = Number.NaN } = (await server.turn(sessionId, message)).metadata.timings;
      return capture + changes;
    };
    let first = 0;
    const { events, lease, waits } = await watched(server, setting.databaseUrl, async () => {
      first = await checkpoint(fill(size));
    });
    const since = Date.now() - first;
    during = { events: events.filter(([due]) => due >= since), lease: lease.filter(([at]) => at >= since), waits };
    const edits = [await checkpoint(SHELL_CALL), await checkpoint(SHELL_CALL), await checkpoint(SHELL_CALL)];

    const client = new pg.Client({ connectionString: setting.databaseUrl });
    await client.connect();
    const expire = `UPDATE ${SCHEMA}.computers SET expires_at = now() WHERE session_id = $1`;
    await client.query(expire, [sessionId]).finally(() => client.end());
    const { sandbox, timings } = (await server.turn(sessionId, SHELL_CALL)).metadata;
    if (sandbox.resumed) throw new Error("It was no cold turn.");
    return {
      "first checkpoint": first,
      "after an edit": figuresOf(edits).median,
      restore: timings.start ?? Number.NaN,
    };
  };
  await benchGrowth(setting, { unit, sizes, plan, measure });

  const capturing = `While capturing ${digits(sizes[1])} ${unit}`;
  const [events, lease] = [during.events, during.lease].map((all) => all.map(([, late]) => late)) as [
    number[],
    number[],
  ];
  if (events.length === 0 || lease.length === 0) throw new Error("Nothing was seen of the other session.");
  bound(`${capturing}: another stream's worst delay`, Math.max(...events), "ms", STALL_MS, [shown(figuresOf(events))]);
  bound(`${capturing}: a lease's latest renewal`, Math.max(...lease), "ms", STALL_MS);
  console.log(`    Postgres during that stream's worst delay, sampled every ${TICK_MS} ms: ${worstMoment(during)}`);
}

export default async function (setting: Setting): Promise<void> {
  const model = await instantModel();
  const plan = {
    schema: SCHEMA,
    agent: { baseUrl: model.anthropicUrl },
    sandbox: { workspaceBytes: 3 * GIB, memoryBytes: 6 * GIB },
    queue: { leaseSeconds: LEASE_MS / 1000 },
  };
  try {
    await benchWorkspace(setting, plan, { unit: "files", sizes: [50_000, 500_000], fill: manyFiles });
    await benchWorkspace(setting, plan, { unit: "MiB in one file", sizes: [154, 1540], fill: oneFile });
  } finally {
    await model.close();
  }
}
