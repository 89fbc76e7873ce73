import { once } from "node:events";
import pg from "pg";
import { AgentServer, ExternalAgent, PostgresDb, type Turn, type TurnAnswer } from "turnhold";
import { BareQueue } from "./bare-queue.js";
import { interleaved, type Side, timed } from "./measure.js";
import type { Setting } from "./parts.js";
import { compare } from "./report.js";

const SESSIONS = 50;
const RUNS = 1000;
const HAND_OFFS_PER_ROUND = 20;
/** Between two hand-offs, so that each finds its queue idle. */
const IDLE_MS = 5;

class Instant extends ExternalAgent {
  protected async runTurn({ prompt, signal }: Turn): Promise<TurnAnswer> {
    if (prompt === "block") await once(signal, "abort");
    return { content: "done" };
  }
}

/** 100,000 finished runs with their events, in 1,000 sessions, and 10,000 waiting behind one that is running. */
const HISTORY = `
INSERT INTO sessions (id, component_type, component_id, last_seq) SELECT 'old' || n, 'agent', 'instant', 100 FROM generate_series(1, 1000) n;
INSERT INTO lanes (session_id, shared, component, waiting) SELECT id, true, 'agent/instant', 0 FROM sessions WHERE id LIKE 'old%';
INSERT INTO runs (id, session_id, lane_id, seq, status, request, result, keeps_events, attempt, event_count, finished_at)
  SELECT gen_random_uuid(), session_id, id, n, 'COMPLETED', '{"input":"go"}', '{"content":"done"}', false, 1, 2, now()
  FROM lanes, generate_series(1, 100) n WHERE session_id LIKE 'old%';
INSERT INTO events (run_id, index, body) SELECT id, n, '{"type":"RunStarted"}' FROM runs, generate_series(0, 1) n WHERE status = 'COMPLETED';
INSERT INTO runs (id, session_id, lane_id, seq, request, keeps_events)
  SELECT gen_random_uuid(), session_id, id, n + 1, '{"input":"go"}', false FROM lanes, generate_series(1, 10000) n WHERE session_id = 'blocked';
UPDATE lanes SET waiting = waiting + 10000 WHERE session_id = 'blocked';
UPDATE sessions SET last_seq = last_seq + 10000 WHERE id = 'blocked';
ANALYZE sessions, lanes, runs, events`;

const inEachSession = (work: (sessionId: string) => Promise<unknown>): Promise<unknown> =>
  Promise.all(Array.from({ length: SESSIONS }, (_, n) => work(`s${n}`)));

async function startTurnhold(
  url: string,
  schema: string,
): Promise<{ agent: Instant; handOff: Side; drain: Side; close(): Promise<void> }> {
  const db = new PostgresDb({ url, schema, queue: { maxQueueDepth: 20_000, stopTimeoutSeconds: 0 } });
  const agent = new Instant({ id: "instant", db });
  const server = new AgentServer({ agents: [agent], logger: false });
  await server.start();
  return {
    agent,
    async handOff() {
      const events = agent.stream("go", { sessionId: "s0" });
      const ms = await timed(() => events.next());
      for await (const _ of events);
      return ms;
    },
    // A session's last run ends after all its others.
    drain: () =>
      timed(() =>
        inEachSession(async (sessionId) => {
          for (let n = 1; n < RUNS / SESSIONS; n++) await agent.submit("go", { sessionId });
          if ((await agent.run("go", { sessionId })).status !== "COMPLETED") throw new Error("A run failed.");
        }),
      ),
    close: () => server.close().then(() => db.close()),
  };
}

function bareSides(bare: BareQueue): { handOff: Side; drain: Side } {
  const untilFinished = (jobs: number): Promise<void> =>
    new Promise((resolve) => {
      let left = jobs;
      bare.onFinished = () => void (--left === 0 && resolve());
    });
  return {
    async handOff() {
      const finished = untilFinished(1);
      const claimed = new Promise<void>((resolve) => (bare.onClaimed = resolve));
      const ms = await timed(() => Promise.all([bare.submit(), claimed]));
      await finished;
      return ms;
    },
    drain: () =>
      timed(() =>
        Promise.all([
          untilFinished(RUNS),
          inEachSession(async () => {
            for (let n = 0; n < RUNS / SESSIONS; n++) await bare.submit();
          }),
        ]),
      ),
  };
}

/** The queue with an instant agent, new and with a history, beside a bare loop on the same Postgres. */
export default async function ({ databaseUrl: url, rounds }: Setting): Promise<void> {
  const bareQueue = new BareQueue(url);
  await bareQueue.start();
  const bare = bareSides(bareQueue);
  const [fresh, loaded] = [await startTurnhold(url, "fresh"), await startTurnhold(url, "loaded")];
  try {
    await loaded.agent.submit("block", { sessionId: "blocked" });
    const client = new pg.Client({ connectionString: url });
    await client.connect();
    await client.query(`SET search_path = loaded; ${HISTORY}`).finally(() => client.end());

    const measure = async (title: string, times: number, side: "handOff" | "drain", atMost: number): Promise<void> => {
      const sides = { bare: bare[side], fresh: fresh[side], loaded: loaded[side] };
      const figures = await interleaved({ rounds: times, restMs: IDLE_MS }, sides);
      compare(`Queue: ${title}`, figures.fresh, ["bare loop", figures.bare], { atMost });
      compare("The same, with a long history", figures.loaded, ["without", figures.fresh], { atMost: 1.2 });
    };
    await measure("submit to RunStarted", rounds * HAND_OFFS_PER_ROUND, "handOff", 2.5);
    await measure(`1,000 runs in ${SESSIONS} sessions`, rounds, "drain", 3);
  } finally {
    await Promise.all([fresh.close(), loaded.close(), bareQueue.close()]);
  }
}
