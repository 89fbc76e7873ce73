import { expect, test } from "vitest";
import { newDb } from "../../test/support/agents.js";
import { createPreview, expirePreviews, MAX_PREVIEWS_PER_SESSION, revokePreviews } from "./previews.js";
import { createSession } from "./records.js";

async function twoSessions() {
  const db = await newDb().open();
  const [one, other] = await Promise.all(
    ["s1", "s2"].map((sessionId) => createSession(db, { sessionId, componentType: "agent" })),
  );
  const create = (more = {}, session = one) =>
    createPreview(db, session, { service: "web", seconds: 60, base: "http://localhost:1", ...more });
  return { db, other, create };
}

test("renewing keeps the URL and moves the expiry", async () => {
  const { create } = await twoSessions();
  const first = await create();
  const renewed = await create({ renew: first.url, seconds: 600 });
  expect(renewed).toEqual({ ...first, expiresAt: expect.toSatisfy((at) => at - first.expiresAt >= 540_000) });
});

test("a URL of another session or service, or one that has expired, is not renewed", async () => {
  const { db, other, create } = await twoSessions();
  const { url: renew } = await create();
  const made = [await create({ renew }, other), await create({ renew, service: "api" })];
  await db.query("UPDATE previews SET expires_at = now()");
  expect([...made, await create({ renew })].map(({ url }) => url)).not.toContain(renew);
});

test("a preview is revoked only through its own session", async () => {
  const { db, create } = await twoSessions();
  const { previewId } = await create();
  for (const id of [previewId, "no uuid"])
    await expect(revokePreviews(db, "s2", id)).rejects.toMatchObject({ code: "preview_not_found" });
  await revokePreviews(db, "s2");
  expect(await db.query("SELECT id FROM previews")).toEqual([{ id: previewId }]);
});

test("a session's previews are bounded, and those that have expired make room and are deleted", async () => {
  const { db, create } = await twoSessions();
  const fill =
    "INSERT INTO previews SELECT gen_random_uuid(), n, 's1', 'web', 'infinity' FROM generate_series(1, $1) n";
  await db.query(fill, [MAX_PREVIEWS_PER_SESSION]);
  await expect(create()).rejects.toMatchObject({ code: "limit_reached" });
  await db.query("UPDATE previews SET expires_at = now()");
  const { previewId } = await create();
  await expirePreviews(db);
  expect(await db.query("SELECT id FROM previews")).toEqual([{ id: previewId }]);
});
