import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { eventually, functionAgent, gate, newDb } from "../../test/support/agents.js";
import { openDatabase } from "../../test/support/database.js";
import { shortenAbsentLeases, TAKEOVER_SECONDS } from "./takeover.js";

/** A running attempt with a lease of 600 s, and another replica. */
async function running() {
  const db = newDb({ queue: { leaseSeconds: 600 } });
  const [started, done] = [gate(), gate()];
  const run = functionAgent({ db }, ({ attempt }) => {
    started.open(attempt);
    return done.opened;
  }).run("go");
  onTestFinished(async () => {
    done.open({ content: "" });
    await run;
  });
  const attempt = await started.opened;
  const other = await openDatabase(db.schema);
  // A turn on the host is marked from its start.
  await db.sql("UPDATE runs SET touched_outside = false");
  const loseOwner = () => db.sql("UPDATE lanes SET owner = $1", [randomUUID()]);
  const isShortened = async () =>
    (await db.sql("SELECT FROM lanes WHERE ready_at <= now() + make_interval(secs => $1)", [TAKEOVER_SECONDS])).length >
    0;
  return { db, attempt, other, loseOwner, isShortened };
}

test("a lease is shortened only once its replica is absent", async () => {
  const { other, loseOwner, isShortened } = await running();
  await shortenAbsentLeases(other);
  expect(await isShortened()).toBe(false);
  await loseOwner();
  await shortenAbsentLeases(other);
  expect(await isShortened()).toBe(true);
});

test("an attempt that touches the outside gets its whole lease back, and keeps it", async () => {
  const { attempt, other, loseOwner, isShortened } = await running();
  await loseOwner();
  await shortenAbsentLeases(other);
  await attempt.markTouchedOutside();
  await shortenAbsentLeases(other);
  expect(await isShortened()).toBe(false);
  await attempt.lease.check();
  expect(attempt.lease.sureForMs).toBeGreaterThan(500_000);
});

test("a check renews a lease that has been shortened", async () => {
  const { db, attempt, isShortened } = await running();
  await db.sql("UPDATE lanes SET ready_at = now() + interval '3 s'");
  await attempt.lease.check();
  expect(await isShortened()).toBe(false);
});

test("a lease whose fence has moved is neither sure nor confirmed", async () => {
  const { db, attempt } = await running();
  await attempt.lease.confirm();
  await db.sql("UPDATE lanes SET fence = fence + 1");
  await eventually(async () => {
    await attempt.lease.check();
    expect(attempt.lease.sureForMs).toBeLessThanOrEqual(0);
  });
  await expect(attempt.lease.confirm()).rejects.toMatchObject({ code: "lease_lost" });
  await db.sql("UPDATE lanes SET fence = fence - 1");
});
