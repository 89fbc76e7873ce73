import type { BetweenRuns } from "./session-computer.js";
import type { ComputerStreams } from "./streams.js";

/** When an awake computer has its edits committed, and when it goes to sleep. Times are `performance.now()`. */

/** Output, or a command in the foreground, keeps a computer awake for this long after anybody last used it. */
const UNATTENDED_MS = 3_600_000;
/** Long enough to answer a heartbeat, or to send a log. */
const BRIEF_MS = 1500;
const QUIET_MS = 2000;
const LEAST_BETWEEN_SAVES_MS = 10_000;
export const MOST_UNSAVED_MS = 30_000;

type Traffic = Pick<ComputerStreams, "usedAt" | "activeAt" | "writtenAt">;

export const lastTrafficAt = ({ usedAt, activeAt }: Traffic): number => Math.max(usedAt, activeAt);

/** The last time that the computer was of use to anybody. `busyAt` is when its guest last said that it was working. */
export function lastNeededAt({ usedAt, activeAt }: Traffic, busyAt = 0): number {
  return Math.min(Math.max(usedAt, activeAt, busyAt), usedAt + UNATTENDED_MS);
}

/** Heartbeats are answered, but only for as long as the computer would have been kept without them. */
export function sleepsAt(
  traffic: Traffic,
  { awakeSeconds, warm }: Pick<BetweenRuns, "awakeSeconds" | "warm">,
  busyAt: number,
): number {
  const idleAt = lastNeededAt(traffic, busyAt) + awakeSeconds * 1000;
  return Math.max(idleAt, Math.min(traffic.writtenAt, idleAt + warm.warmSeconds * 1000) + BRIEF_MS);
}

export function mayBeWorking({ usedAt }: Traffic, now: number): boolean {
  return now < usedAt + UNATTENDED_MS;
}

/** `lookedAt`: when the files were last known to be saved. `editedAt`: when an edit was last committed. */
export function isSaveDue(
  traffic: Traffic,
  { lookedAt, editedAt }: { lookedAt: number; editedAt: number },
  now: number,
): boolean {
  const last = lastTrafficAt(traffic);
  if (now - lookedAt >= MOST_UNSAVED_MS) return true;
  // A service that logs to the workspace would otherwise make a run of every click.
  return last > lookedAt && now - last >= QUIET_MS && now - editedAt >= LEAST_BETWEEN_SAVES_MS;
}
