import { TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import { GUEST_TIMEOUT_MS } from "./awake-computer.js";
import { locateComputer, lockLane, markAwake, requireRoomOf } from "./awake-records.js";
import { ENDINGS } from "./endings.js";
import type { Maintenance } from "./maintenance.js";
import { recordComputer } from "./records.js";
import { type ComputerKind, type StartOrder, startComputer } from "./start.js";

const RESTORE_TIMEOUT_MS = 900_000;

export interface RestoreOrder extends Pick<StartOrder, "sessionId" | "userId" | "hello" | "holdForTransfer"> {
  /** The run whose savepoint this checkpoint is, if it is one. */
  runAt(checkpointId: string): Promise<string | undefined>;
}

/** A run, an edit or another replica has come between the look at the session and the lock on it. */
class Overtaken extends Error {}

function notSetUp(sessionId: string): TurnholdError {
  const message = `Session "${sessionId}" has no files yet, since its workspace has not been set up. Run a turn or a command first.`;
  return new TurnholdError("invalid_request", message);
}

/** Starts a computer for a preview or a terminal. That changes nothing, so it is no run. */
export function restoreAwake(maintenance: Maintenance, kind: ComputerKind, order: RestoreOrder): Promise<boolean> {
  const { db, awake, access, settings } = maintenance;
  const { sessionId } = order;

  async function restore(): Promise<boolean> {
    if (awake.isClosed) throw new TurnholdError("closed", "This server is stopping. Try again.");
    if (access.has(sessionId)) return false;
    const { point = null, hasSource } = (await locateComputer(db, sessionId)) ?? {};
    const checkpointId = point ?? undefined;
    const savepointOf = checkpointId && (await order.runAt(checkpointId));
    let laneId = "";
    const lock = async (tx: Sql): Promise<void> => {
      const lane = await lockLane(tx, sessionId);
      const now = await locateComputer(tx, sessionId);
      const isAnothers = now?.isOwnerAway || (Boolean(now?.owner) && now?.owner !== db.replicaId);
      const isOthersSession = (lane?.userId ?? undefined) !== order.userId;
      if (!lane || lane.isLeased || isAnothers || isOthersSession || now?.point !== point) throw new Overtaken();
      if (!point && lane.hasRun) throw new Overtaken();
      if (!point && hasSource) throw notSetUp(sessionId);
      laneId = lane.laneId;
    };
    const computer = await startComputer(maintenance, kind, {
      ...{ ...order, checkpointId, signal: AbortSignal.timeout(RESTORE_TIMEOUT_MS) },
      write: (work) => db.transaction((tx) => lock(tx).then(() => work(tx))),
      async record(tx, row) {
        await recordComputer(tx, row, { sessionId, laneId, fence: 0 }, awake.leaseSeconds);
        await markAwake(tx, { computerId: row.id, checkpointId }, awake.leaseSeconds);
        await requireRoomOf(tx, order.userId ?? null, settings);
        return laneId;
      },
    });
    Object.assign(computer, { savepointOf, isStopped: true });
    await awake.add(computer, computer.checkpoint?.bytes ?? 0).reachIsOpen;
    try {
      await computer.betweenRuns.startServices(computer, AbortSignal.timeout(GUEST_TIMEOUT_MS));
      computer.isStopped = false;
      computer.streams.usedAt = computer.streams.writtenAt = performance.now();
    } catch (error) {
      await awake.take(sessionId);
      await maintenance.destroy(computer, ENDINGS.lost());
      throw error;
    }
    return true;
  }

  return awake
    .admit(sessionId, order.userId, restore)
    .catch((error: unknown) => (error instanceof Overtaken ? false : Promise.reject(error)));
}
