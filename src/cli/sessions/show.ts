import type { DiffOptions } from "../../agents/files/options.js";
import type { Run } from "../../core/run.js";
import { readInBatches, UNLIMITED } from "../../db/batches.js";
import type { Sql } from "../../db/sql.js";
import { readRun, readRunOutline } from "../../queue/records.js";
import { findSessions } from "../../sessions/list.js";
import { sessionReader } from "../../sessions/records.js";
import { childrenOf, findRunRange, runsInRange } from "../../sessions/run-list.js";
import { forkOrigin } from "../../sessions/timeline.js";
import { wireCheckpoint, wireForkOrigin } from "../../wire/files.js";
import { type WireRunSummary, wireRunSummary } from "../../wire/run.js";
import { type WireSession, wireSession } from "../../wire/sessions.js";
import { type DatabaseFlags, withExistingDatabase } from "../database.js";
import { withSession } from "./open.js";
import {
  type ListFlags,
  printChanges,
  printFiles,
  printPatch,
  printSession,
  printSessions,
  type ShowFlags,
} from "./print.js";

export function listCommand(flags: DatabaseFlags & ListFlags): Promise<void> {
  return withExistingDatabase(flags, async (owner) => {
    const db = await owner.open();
    const { limit, page = 1, json } = flags;
    const { found } = await findSessions(db, { sortBy: "updatedAt", limit, offset: (page - 1) * limit });
    const rows: WireSession[] = [];
    const sessions = readInBatches(found, sessionReader(db), UNLIMITED, (session) => [
      wireSession(json ? session : { ...session, state: undefined, metadata: undefined }),
    ]);
    for await (const row of sessions) rows.push(row);
    printSessions(rows, json);
  });
}

/** With those of its members and steps, whose warnings the table has. */
async function outlineOf(sql: Sql, runId: string): Promise<Run | undefined> {
  const run = await readRunOutline(sql, runId);
  if (!run || run.componentType === "agent") return run;
  const children = await Promise.all((await childrenOf(sql, runId)).map(({ id }) => outlineOf(sql, id)));
  return { ...run, children: children.filter((child) => child !== undefined) };
}

export function showCommand(id: string, flags: DatabaseFlags & ShowFlags): Promise<void> {
  return withSession(id, flags, async ({ db, record, session }) => {
    const [range, checkpoints, origin, [detailed = record]] = await Promise.all([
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
    const history = { runs, checkpoints: checkpoints.map(wireCheckpoint) };
    printSession({ ...wireSession(detailed), forked_from: origin && wireForkOrigin(origin), ...history }, flags.json);
  });
}

export interface DiffFlags extends DatabaseFlags, Omit<DiffOptions, "runId" | "signal"> {
  nameStatus?: boolean;
}

export function diffCommand(id: string, run: string | undefined, flags: DiffFlags): Promise<void> {
  return withSession(id, flags, async ({ session, turn }) => {
    const { path, includeIgnored, includeUploads } = flags;
    const ends = { runId: await turn(run), from: await turn(flags.from), to: await turn(flags.to) };
    const options = { ...ends, path, includeIgnored, includeUploads };
    await (flags.nameStatus ? printChanges(session.changes(options)) : printPatch(session.diff(options)));
  });
}

export interface FilesFlags extends DatabaseFlags {
  at: string;
}

export function filesCommand(id: string, path: string, flags: FilesFlags): Promise<void> {
  return withSession(id, flags, async ({ session, turn }) => {
    const at = await turn(flags.at);
    const named = await session.stat(path, { at });
    await printFiles(named.type === "directory" ? session.list(path, { at }) : [named]);
  });
}
