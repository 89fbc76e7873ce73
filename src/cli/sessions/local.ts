import { setTimeout as sleep } from "node:timers/promises";
import { agentOptionsSchema } from "../../agents/agent-options.js";
import { saveEdits } from "../../agents/attach.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import { Runner } from "../../agents/runner.js";
import { AgentSession } from "../../agents/session.js";
import type { Checkpoints } from "../../checkpoint/checkpoints.js";
import { collectEdits } from "../../computers/collect-edits.js";
import { TurnholdError } from "../../core/errors.js";
import type { Run } from "../../core/run.js";
import { readInBatches, UNLIMITED } from "../../db/batches.js";
import type { Sql } from "../../db/sql.js";
import { readRun, readRunOutline } from "../../queue/records.js";
import { deleteSessions } from "../../sessions/delete.js";
import { findSessions } from "../../sessions/list.js";
import { sessionReader } from "../../sessions/records.js";
import { childrenOf, findRunRange, runIdAt, runsInRange } from "../../sessions/run-list.js";
import { forkOrigin } from "../../sessions/timeline.js";
import { keepDraft, rewindSession } from "../../turn/operations.js";
import { wireCheckpoint, wireForkOrigin } from "../../wire/files.js";
import { type WireRunSummary, wireRunSummary } from "../../wire/run.js";
import { type WireSession, wireSession } from "../../wire/sessions.js";
import { type DatabaseFlags, requireSession, withExistingDatabase } from "../database.js";
import { cancellable } from "../interrupt.js";
import { freePacks, storedCheckpoints } from "../stored-checkpoints.js";
import { note } from "../terminal.js";
import { exportView } from "./export.js";
import type { SessionHandle, SessionSource } from "./source.js";

const POLL_MS = 250;

/** Stands in for the session's agent, whose config this process does not have. It can only do what needs no computer. */
function standIn(agentId: string, db: PostgresDb, checkpoints: Checkpoints): Runner {
  return new Runner(agentId, agentOptionsSchema.parse({ db, strictPersistence: true }), {
    info: { framework: "external" },
    sandbox: { limits: checkpoints.limits, checkpoints: {}, hasCommitHook: false },
    contained: true,
    serial: true,
    async execute(attempt) {
      const { operation } = attempt.claim.request;
      await collectEdits(attempt);
      if (operation?.kind === "rewind") return rewindSession(attempt, checkpoints, operation.checkpointId);
      if (operation?.kind === "keep") return keepDraft(attempt, checkpoints, operation.runId);
      throw new TurnholdError("lease_lost", "A process that can run no turn took this run.");
    },
  });
}

async function seeThrough(queued: Run, runner: Runner, signal: AbortSignal): Promise<Run> {
  const queue = await runner.db.queue();
  let run = queued;
  if (run.waitingOn) note(`Waiting for run ${run.waitingOn}, which is ahead in this session. Ctrl-C cancels.`);
  // Attending a run also takes up those that were abandoned ahead of it, and this process cannot run a turn.
  while (run.waitingOn && !signal.aborted) {
    await sleep(POLL_MS);
    run = await queue.read(run.runId);
  }
  if (signal.aborted) await queue.requestCancel(run.runId);
  return queue.attend(run, runner, { owned: true, cancelOn: signal }).finished;
}

/** With those of its members and steps, whose warnings the table has. */
async function outlineOf(sql: Sql, runId: string): Promise<Run | undefined> {
  const run = await readRunOutline(sql, runId);
  if (!run || run.componentType === "agent") return run;
  const children = await Promise.all((await childrenOf(sql, runId)).map(({ id }) => outlineOf(sql, id)));
  return { ...run, children: children.filter((child) => child !== undefined) };
}

export async function openLocalSession(owner: PostgresDb, id: string): Promise<SessionHandle> {
  const db = await owner.open();
  const record = await requireSession(db, id);
  const checkpoints = storedCheckpoints(db);
  const runner = standIn(record.componentId ?? "", owner, checkpoints);
  const session = new AgentSession(
    { open: async () => ({ db, checkpoints }), runner: () => runner, saveEdits: () => saveEdits(owner, id) },
    id,
  );
  const operate = (submit: () => Promise<Run>): Promise<WireRunSummary> =>
    cancellable(async (signal) => wireRunSummary(await seeThrough(await submit(), runner, signal)));
  return {
    id,
    checkpoints: async () => (await session.checkpoints()).map(wireCheckpoint),
    runIdAt: (index) => runIdAt(db, id, index),
    async history(flags) {
      const [range, kept, origin, [detailed = record]] = await Promise.all([
        findRunRange(db, { sessionId: id, userId: record.userId }, flags),
        session.checkpoints(),
        forkOrigin(db, id),
        flags.json ? sessionReader(db).read([id]) : [],
      ]);
      const runs: WireRunSummary[] = [];
      for await (const found of runsInRange(db, range)) {
        const run = await (flags.json ? readRun : outlineOf)(db, found.id);
        if (run) runs.push(wireRunSummary(run));
      }
      const forked_from = origin && wireForkOrigin(origin);
      return { ...wireSession(detailed), forked_from, runs, checkpoints: kept.map(wireCheckpoint) };
    },
    async *files(path, at) {
      const named = await session.stat(path, { at });
      yield* named.type === "directory" ? session.list(path, { at }) : [named];
    },
    changes: (query) => session.changes(query),
    diff: (query) => session.diff(query),
    export: async (target, flags) => exportView(await session.view({ at: flags.at }), target, flags),
    fork: async (at, sessionId) => (await session.fork({ at, sessionId })).id,
    rewind: (to) => operate(() => session.queueRewind(to, {}, false)),
    keep: (runId) => operate(() => session.queueKeep(runId, {}, false)),
    discard: (runId) => session.discard(runId),
    async delete() {
      await deleteSessions(db, { sessionIds: [id] });
      await freePacks(checkpoints, "session");
    },
  };
}

export function withLocalSource(flags: DatabaseFlags, work: (source: SessionSource) => Promise<void>): Promise<void> {
  return withExistingDatabase(flags, (owner) =>
    work({
      async list({ limit, page = 1, json }) {
        const db = await owner.open();
        const { found } = await findSessions(db, { sortBy: "updatedAt", limit, offset: (page - 1) * limit });
        const rows: WireSession[] = [];
        const sessions = readInBatches(found, sessionReader(db), UNLIMITED, (session) => [
          wireSession(json ? session : { ...session, state: undefined, metadata: undefined }),
        ]);
        for await (const row of sessions) rows.push(row);
        return rows;
      },
      open: (id) => openLocalSession(owner, id),
    }),
  );
}
