import { FileCheckpointStore } from "../../src/checkpoint/file-store.js";
import { Maintenance } from "../../src/computers/maintenance.js";
import { ComputerPool } from "../../src/computers/pool.js";
import { hasCode } from "../../src/core/errors.js";
import type { Database } from "../../src/db/database.js";
import type { Sql, Transact } from "../../src/db/sql.js";
import { Relay } from "../../src/gateway/relay.js";
import { Attempt } from "../../src/queue/attempt.js";
import { processStopped } from "../../src/queue/dependency.js";
import { Notices } from "../../src/queue/notices.js";
import { Watch } from "../../src/queue/watch.js";
import { GuestClient } from "../../src/sandbox/guest-client.js";

/**
 * Each takes one safeguard out of a replica as it starts. They name the product's methods and tables, never its text or
 * its files, so they follow a move and the type checker finds one that a change has outdated.
 */

/** Puts `replacement` in a method's place. It is given the object, the real method and the arguments. */
function wrap<Target extends Record<Name, (...args: never[]) => unknown>, Name extends keyof Target>(
  prototype: Target,
  name: Name,
  replacement: (self: Target, real: Target[Name], ...args: Parameters<Target[Name]>) => unknown,
): void {
  const real = prototype[name];
  Object.assign(prototype, {
    [name](this: Target, ...args: Parameters<Target[Name]>): unknown {
      return replacement(this, real.bind(this) as Target[Name], ...args);
    },
  });
}

const LAST_FIRST = `
SELECT pg_advisory_xact_lock(hashtext(current_schema() || ' sabotage'));
CREATE OR REPLACE FUNCTION last_first() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  NEW.head_run_id = (SELECT id FROM runs WHERE lane_id = NEW.id AND status = 'PENDING' AND id <> OLD.head_run_id ORDER BY seq DESC LIMIT 1);
  RETURN NEW;
END $$;
CREATE OR REPLACE TRIGGER last_first BEFORE UPDATE OF head_run_id ON lanes FOR EACH ROW
  WHEN (NEW.head_run_id <> OLD.head_run_id) EXECUTE FUNCTION last_first()`;

export const SABOTEURS = {
  "idempotency-index": (db) => db.query("DROP INDEX IF EXISTS runs_idempotency"),
  fence: () => {
    wrap(Attempt.prototype, "step", async ({ db, claim }, step, name, work) => {
      // Whatever fence the lane has now passes for the attempt's own.
      if (name === "commit")
        Object.assign(claim, ...(await db.query("SELECT fence FROM lanes WHERE id = $1", [claim.laneId])));
      return step(name, work);
    });
    // Or the replica would give up by its own clock, before it had come to the fence.
    wrap(Attempt.prototype, "abort", (_, abort, reason) => hasCode(reason, "lease_lost") || abort(reason));
  },
  "queue-order": (db) => db.query(LAST_FIRST),
  restore: () =>
    wrap(ComputerPool.prototype, "acquire", (_, acquire, attempt, hello) => {
      attempt.claim.checkpointId = null;
      return acquire(attempt, hello);
    }),
  "one-transaction": ({ forTurns }) => {
    const { transaction } = forTurns;
    const piecemeal = (tx: Sql): Sql => ({
      query: (text, values) => tx.query("COMMIT AND CHAIN").then(() => tx.query(text, values)),
    });
    const split: Transact = (work) => transaction((tx) => work(piecemeal(tx)));
    Object.assign(forTurns, { transaction: split });
  },
  "pack-bytes": () =>
    wrap(FileCheckpointStore.prototype, "put", (_, put, key, bytes, signal) => put(key, bytes.subarray(1), signal)),
  "event-indexes": () =>
    wrap(Watch.prototype, "claimed", (_, claimed, claim) =>
      claimed(Object.assign(claim, { eventCount: claim.eventCount + 1 })),
    ),
  "resume-index": () =>
    wrap(Watch.prototype, "follow", (_, follow, run, options) =>
      follow(run, { ...options, afterIndex: (options?.afterIndex ?? -1) - 1 }),
    ),
  savepoint: () =>
    wrap(Watch.prototype, "claimed", (_, claimed, claim) => claimed(Object.assign(claim, { saved: null }))),
  handover: () => wrap(Attempt.prototype, "askToLeave", (attempt) => attempt.abort(processStopped("lost"))),
  drafts: (db) => db.query("DROP TRIGGER IF EXISTS settle_savepoint ON runs"),
  sweep: () => wrap(Maintenance.prototype, "sweep", async () => 0),
  relay: () =>
    wrap(Relay.prototype, "during", (_, during, turn, work) =>
      during(turn, (access) => work({ ...access, secret: turn.secret })),
    ),
  unsubscribe: () =>
    wrap(Notices.prototype, "on", (_, on, ...args) => {
      on(...args);
      return () => {};
    }),
  "turn-result": () => wrap(GuestClient.prototype, "turn", async (_, turn, ...args) => void (await turn(...args))),
} satisfies Record<string, (db: Database) => unknown>;

export type SabotageName = keyof typeof SABOTEURS;
