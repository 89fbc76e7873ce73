import { derivedId } from "../core/derived-id.js";
import type { Approval } from "../core/run.js";
import type { StepResult } from "../core/step.js";
import type { Sql } from "../db/sql.js";
import { appendEvents, encodeEvent } from "./event-log.js";
import type { LockedRun } from "./finish.js";

/**
 * What a pause saves if a denial is to cancel its run: the steps that ask, as they will be stored but for the answer.
 * Such a run, even with no step of its own here, also ends with a child that a denial cancels.
 */
export interface CancelledByDenial {
  cancelledByDenialOf: StepResult[];
}

/** The steps whose denial among these answers cancels the run. Undefined for a run that no denial cancels. */
export async function deniedSteps(tx: Sql, runId: string, approvals: Approval[]): Promise<StepResult[] | undefined> {
  const denials = approvals.filter(({ approved }) => !approved);
  if (denials.length === 0) return undefined;
  // Read whole, since the operators of `json` refuse a value that holds a NUL anywhere.
  const text = "SELECT saved FROM runs WHERE id = $1";
  const [run] = await tx.query<{ saved: Partial<CancelledByDenial> | null }>(text, [runId]);
  return run?.saved?.cancelledByDenialOf?.flatMap((step) =>
    denials.filter(({ callId }) => callId === step.id).map(({ note }) => ({ ...step, approved: false, note })),
  );
}

/** Stores them as finished, with their events. No attempt follows that would. */
export async function storeDeniedSteps(tx: Sql, run: LockedRun, steps: StepResult[]): Promise<void> {
  const text = "INSERT INTO journal (run_id, key, is_step, value) VALUES ($1, $2, true, $3)";
  for (const step of steps) await tx.query(text, [run.runId, derivedId(`denied ${step.id}`), JSON.stringify(step)]);
  const events = steps.map((step) => ({ body: encodeEvent({ type: "StepCompleted", step }) }));
  await appendEvents(tx, run, run.eventCount, events);
}
