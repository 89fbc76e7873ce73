import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { completed, eventually, gate, newDb } from "../../test/support/agents.js";
import { answerAll, flow } from "../../test/support/children.js";

const steps = [{ name: "ship", approval: "Ship it?" }];

test("closing leaves a run paused whose stream has said so, however late the run itself is read", async () => {
  const db = newDb();
  const database = await db.open();
  const [query, closing] = [database.query.bind(database), gate()];
  let heldBack = 0;
  database.query = async (...args) => {
    const rows = await query(...args);
    if (rows[0]?.status === "PAUSED" && "request" in rows[0] && ++heldBack) await closing.opened;
    return rows;
  };
  let runId: string;
  for await (const event of flow(steps, { db }).stream("go")) {
    runId = event.runId;
    if (event.type === "RunPaused") break;
  }
  await eventually(() => expect(heldBack).toBe(1));
  const closed = db.close();
  await setImmediate();
  closing.open();
  await closed;

  const later = flow(steps, { db: newDb({ schema: db.schema }) });
  const paused = await later.getRun(runId);
  expect(paused).toMatchObject({ status: "PAUSED" });
  completed(await later.continue(runId, answerAll(paused)));
});
