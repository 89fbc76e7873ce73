import { randomUUID } from "node:crypto";
import { TurnholdError } from "../core/errors.js";
import { asUuid } from "../core/ids.js";
import type { Preview } from "../core/preview.js";
import { newPreviewToken, previewDigest, previewUrlOf } from "../core/preview-domain.js";
import type { Session } from "../core/session.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { withoutNulls } from "../queue/records.js";

export const MAX_PREVIEWS_PER_SESSION = 1000;

/** With a digest after it: that preview was renewed or deleted. */
export const PREVIEW_NOTICE = "preview ";

export interface NewPreview {
  service: string;
  seconds: number;
  /** The origin that the token goes in front of. */
  base: string;
  /** An earlier URL to go on with, if it still works. */
  renew?: string | undefined;
}

type Stored = Pick<Preview, "previewId" | "expiresAt">;
const STORED = `RETURNING id AS "previewId", expires_at AS "expiresAt"`;

const RENEW = `
UPDATE previews SET expires_at = now() + make_interval(secs => $4)
WHERE digest = $1 AND session_id = $2 AND service = $3 AND expires_at > now() ${STORED}`;

const CREATE = `
INSERT INTO previews (id, digest, session_id, service, expires_at)
SELECT $5, $1, $2, $3, now() + make_interval(secs => $4)
WHERE (SELECT count(*) FROM previews WHERE session_id = $2 AND expires_at > now()) < $6 ${STORED}`;

/** With its user, in case the session was deleted and its id taken by another since it was read. */
const LOCK_SESSION = "SELECT FROM sessions WHERE id = $1 AND user_id IS NOT DISTINCT FROM $2 FOR KEY SHARE";

export function createPreview(
  db: Database,
  { sessionId, userId }: Session,
  { service, seconds, base, renew = "" }: NewPreview,
): Promise<Preview> {
  return db.transaction(async (tx) => {
    const store = async (text: string, token: string, ...more: unknown[]): Promise<Preview | undefined> => {
      const [row] = await tx.query<Stored>(text, [previewDigest(token), sessionId, service, seconds, ...more]);
      return row && { ...row, service, url: previewUrlOf(base, token) };
    };
    if ((await tx.query(LOCK_SESSION, [sessionId, userId])).length === 0)
      throw new TurnholdError("session_not_found", `The session "${sessionId}" has been deleted.`);
    const earlier = /^https?:\/\/(\w+)\./.exec(renew)?.[1];
    const preview =
      (earlier && (await store(RENEW, earlier))) ||
      (await store(CREATE, newPreviewToken(), randomUUID(), MAX_PREVIEWS_PER_SESSION));
    if (preview) return preview;
    const message = `The session has ${MAX_PREVIEWS_PER_SESSION} previews. Renew one of them, or revoke some.`;
    throw new TurnholdError("limit_reached", message);
  });
}

/** One preview, or with no id all of the session's. */
export async function revokePreviews(db: Database, sessionId: string, previewId?: string): Promise<void> {
  const revoked = await db.query(
    "DELETE FROM previews WHERE session_id = $1 AND ($2 OR id = $3 AND expires_at > now()) RETURNING id",
    [sessionId, previewId === undefined, asUuid(previewId)],
  );
  if (previewId !== undefined && revoked.length === 0)
    throw new TurnholdError("preview_not_found", "The session has no such preview. It has expired or was revoked.");
  // Postgres sends the notices before this answer, so this replica refuses the very next request.
  await db.standing.query("SELECT").catch(() => {});
}

/** Where a preview leads. */
export interface PreviewTarget extends Pick<Session, "sessionId" | "componentType" | "componentId" | "userId"> {
  service: string;
}

/** `remainingMs` is by the database's clock, so a replica's own does not matter. */
export async function findPreview(
  sql: Sql,
  digest: string,
): Promise<(PreviewTarget & { remainingMs: number }) | undefined> {
  const [row] = await sql.query(
    `SELECT s.id AS "sessionId", component_type AS "componentType", component_id AS "componentId", user_id AS "userId",
       service, extract(epoch FROM expires_at - now())::float * 1000 AS "remainingMs"
     FROM previews p JOIN sessions s ON s.id = session_id WHERE digest = $1 AND expires_at > now()`,
    [digest],
  );
  return row && withoutNulls(row);
}

export async function expirePreviews(sql: Sql): Promise<void> {
  await sql.query(
    "DELETE FROM previews WHERE id IN (SELECT id FROM previews WHERE expires_at <= now() FOR UPDATE SKIP LOCKED)",
  );
}
