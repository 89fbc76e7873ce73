import { type CheckedCheckpoint, type CheckedOutputs, type CheckReport, FamilyCheck } from "../checkpoint/check.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { PackStores } from "../checkpoint/pack-stores.js";
import { TurnholdError } from "../core/errors.js";

// While a turn's checkpoint is kept, it holds all that the turn's outputs do.
const OUTLIVING = `
SELECT DISTINCT session_id AS "sessionId", run_id AS "runId" FROM output_segments held JOIN runs ON runs.id = run_id
WHERE family = $1 AND ($2::text IS NULL OR session_id = $2) AND NOT EXISTS (
  SELECT FROM checkpoints c WHERE c.session_id = runs.session_id AND c.run_id = held.run_id AND kind = 'turn')`;

// A family's origin is the environment's that it began from, or itself. Its first checkpoints hold all that it takes of that.
const FAMILIES = `
SELECT family, coalesce((
  SELECT packs.family FROM checkpoints c JOIN checkpoint_segments ON checkpoint_id = c.id
    JOIN segments ON segments.id = segment_id JOIN packs ON packs.id = pack_id
  WHERE c.family = found.family AND c.kind IN ('environment', 'setup') AND packs.family <> c.family LIMIT 1
), family) AS origin
FROM (
  SELECT family FROM checkpoints WHERE $1::text IS NULL OR session_id = $1
  UNION SELECT family FROM output_segments JOIN runs ON runs.id = run_id WHERE $1::text IS NULL OR session_id = $1
) found ORDER BY origin`;

/** Reads every kept checkpoint and output whole, or one session's. It changes nothing, and is safe beside turns and collectors. */
export async function checkCheckpoints(
  { db: sql, store }: Checkpoints,
  { sessionId, signal = new AbortController().signal }: { sessionId?: string; signal?: AbortSignal } = {},
): Promise<CheckReport> {
  const stores = new PackStores(sql, store, { opensFolders: true });
  if (sessionId !== undefined && (await sql.query("SELECT FROM sessions WHERE id = $1", [sessionId])).length === 0) {
    throw new TurnholdError("session_not_found", `There is no session "${sessionId}". Check the id and the database.`);
  }
  const families = await sql.query<{ family: string; origin: string }>(FAMILIES, [sessionId]);
  const report: CheckReport = { sessions: 0, checkpoints: 0, packs: 0, bytes: 0, problems: [] };
  const sessions = new Set<string>();
  let shared: { origin: string; familyCheck: FamilyCheck } | undefined;
  for (const { family, origin } of families) {
    const subjects = await sql.query<CheckedCheckpoint>(
      `SELECT session_id AS "sessionId", checkpoints.id AS "checkpointId",
         checkpoints.id IS NOT DISTINCT FROM checkpoint_id AS "isRecoveryPoint"
       FROM checkpoints JOIN sessions ON sessions.id = session_id
       WHERE family = $1 AND ($2::text IS NULL OR session_id = $2) ORDER BY seq`,
      [family, sessionId],
    );
    if (shared?.origin !== origin) shared = { origin, familyCheck: new FamilyCheck(sql, stores, report, signal) };
    const { familyCheck } = shared;
    for (const subject of subjects) {
      signal.throwIfAborted();
      sessions.add(subject.sessionId);
      await familyCheck.check(subject);
    }
    for (const subject of await sql.query<CheckedOutputs>(OUTLIVING, [family, sessionId])) {
      signal.throwIfAborted();
      await familyCheck.checkOutputs(subject);
    }
    if (family !== origin) familyCheck.forget(family);
  }
  return { ...report, sessions: sessions.size };
}
