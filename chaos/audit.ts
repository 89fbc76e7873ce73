import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { PostgresDb } from "../src/index.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { expecting, framesOf } from "./clients/balancer.js";
import { readLog } from "./clients/log.js";
import type { Workload } from "./clients/workload.js";
import { groupBy, isFinalEvent, type Seen, type StoredRun } from "./history.js";
import { packsIn } from "./replica/store.js";
import type { Stage } from "./rig/stage.js";
import { inParallel, until } from "./waiting.js";

/** What is looked up once the faults are over. */

const FILES_PER_SESSION = 5;
/** All are replayed in a short campaign. In a long one, about this many plain ones, and all that were interrupted. */
const PLAIN_REPLAYS = 1000;

export async function recordTables({ schema, history }: Stage): Promise<void> {
  for (const run of await schema.runs()) history.add("run", run);
  for (const change of await schema.changes()) history.add("change", change);
  for (const milestone of await schema.milestones()) history.add("milestone", milestone);
}

/** Resumes finished runs from a seeded index, on a replica that saw none of them run. */
export async function replayStreams({ history, random }: Stage, { balancer, sessions }: Workload): Promise<void> {
  const agents = new Map(sessions.map(({ id, agent }) => [id, agent]));
  const runs = history.of("run").filter(({ copied, finishedAt }) => !copied && finishedAt);
  const wanted = ({ attempts, status, turn }: StoredRun): boolean =>
    attempts > 1 || status !== "COMPLETED" || random.for(`replay ${turn}`).chance(PLAIN_REPLAYS / runs.length);
  await inParallel(runs.filter(wanted), 4, async ({ runId, sessionId, turn, eventCount }) => {
    const afterIndex = random.for(`index ${turn}`).between(-1, eventCount - 2);
    const path = `/agents/${agents.get(sessionId)}/runs/${runId}/resume`;
    const call = { path, body: { last_event_index: afterIndex } };
    const events = await balancer.persist(
      () => call,
      async (response) => {
        const seen: Seen[] = [];
        for await (const { tools: _, ...event } of framesOf(await expecting(response, call, [200]))) seen.push(event);
        return isFinalEvent(seen.at(-1)) || response.complete ? seen : undefined;
      },
    );
    history.add("replayed", { runId, afterIndex, events });
  });
}

/** Reads the log out of some of each session's kept checkpoints. */
export async function readFiles({ schema, history, random }: Stage, { balancer }: Workload): Promise<void> {
  const bySession = groupBy(await schema.keptCheckpoints(), ({ sessionId }) => sessionId);
  const chosen = [...bySession].flatMap(([id, kept]) =>
    random.for(`files ${id}`).shuffled(kept).slice(0, FILES_PER_SESSION),
  );
  await inParallel(chosen, 4, async ({ sessionId, runId }) => {
    history.add("file", { runId, content: await readLog(balancer, sessionId, runId) });
  });
}

/** What `turnhold check` does: reads every kept checkpoint whole. */
export async function auditCheckpoints({ site, schema, history, signal }: Stage): Promise<void> {
  const db = new PostgresDb({ url: site.postgres.url, schema: schema.name });
  try {
    const { checkpoints, problems } = await checkCheckpoints(new Checkpoints(await db.open(), {}), { signal });
    history.add("checked", {
      checkpoints,
      problems: problems.map(({ sessionId, message }) => `${sessionId}: ${message}`),
    });
  } finally {
    await db.close();
  }
}

/** For when the last replica has stopped. */
export async function recordLeftovers({ schema, history, dir, signal, containers }: Stage): Promise<void> {
  const filesIn = (folder: string): string[] =>
    existsSync(folder)
      ? readdirSync(folder, { recursive: true, withFileTypes: true }).flatMap((entry) =>
          entry.isDirectory() ? [] : entry.name,
        )
      : [];
  const recorded = await schema.packIds();
  // A backend takes a moment to notice that its client has gone.
  await until(async () => (await schema.replicaConnections()) === 0, signal, { ms: 30_000 });
  history.add("left", {
    containers: (await containers()).map(({ id }) => id),
    computerRows: await schema.computers(),
    connections: await schema.replicaConnections(),
    files: [
      ...filesIn(join(dir, "tmp")),
      ...filesIn(packsIn(dir)).filter((name) => !recorded.has(basename(name, ".pack"))),
    ],
  });
}
