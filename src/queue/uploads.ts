import { createHash, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { persistenceFailed, TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import type { RunRequest } from "./records.js";

/** Every piece but the last has this size, which is how a range is found. It is part of the stored format. */
const PIECE_BYTES = 2 ** 20;

/** A zip is read in many small ranges, by turns from its index and from its files. */
const CACHED_PIECES = 4;

/** An upload that has had no byte for this long, and no run, has lost its sender. */
const ABANDONED_SECONDS = 3600;

/** What one user may have stored for runs that are not yet submitted, or twice a workspace if that is more. */
const MAX_UNATTACHED_BYTES = 4 * 2 ** 30;

/** Whose upload it is, and the size of the workspace that it is for. */
export interface Sender {
  userId: string | undefined;
  maxBytes: number;
}

export interface StoredUpload {
  uploadId: string;
  sizeBytes: number;
  sha256: string;
}

export function uploadIdsOf({ workspace, operation }: RunRequest): string[] {
  const ids = operation?.kind === "upload" ? [...new Set(operation.files.map(({ uploadId }) => uploadId))] : [];
  return workspace?.uploadId ? [...ids, workspace.uploadId] : ids;
}

async function* inPieces(bytes: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let piece = Buffer.allocUnsafe(PIECE_BYTES);
  let filled = 0;
  for await (const chunk of bytes) {
    for (let at = 0; at < chunk.length; ) {
      const part = chunk.subarray(at, at + PIECE_BYTES - filled);
      piece.set(part, filled);
      at += part.length;
      filled += part.length;
      if (filled < PIECE_BYTES) continue;
      yield piece;
      [piece, filled] = [Buffer.allocUnsafe(PIECE_BYTES), 0];
    }
  }
  if (filled > 0) yield piece.subarray(0, filled);
}

const APPEND = `
WITH upload AS (UPDATE uploads SET size = $4, written_at = now() WHERE id = $1)
INSERT INTO upload_pieces (upload_id, position, bytes) VALUES ($1, $2, $3)`;

/** Asked after each piece is committed, so that uploads side by side, on any replica, see each other. */
async function checkRoom(sql: Sql, { userId, maxBytes }: Sender): Promise<void> {
  if (userId === undefined) return;
  const most = Math.max(MAX_UNATTACHED_BYTES, 2 * maxBytes);
  const text = "SELECT FROM uploads WHERE run_id IS NULL AND user_id = $1 HAVING sum(size) > $2";
  if ((await sql.query(text, [userId, most])).length === 0) return;
  throw new TurnholdError(
    "queue_full",
    `User "${userId}" has over ${most} bytes of unfinished uploads. Send this one again when the others have ended.`,
  );
}

/** Stores a stream for a run that is about to be submitted. A stream that fails leaves nothing. */
export async function storeUpload(sql: Sql, bytes: AsyncIterable<Uint8Array>, sender: Sender): Promise<StoredUpload> {
  const uploadId = randomUUID();
  const write = (text: string, values: unknown[]): Promise<unknown> =>
    sql.query(text, values).catch((error: unknown) => Promise.reject(persistenceFailed("the upload", error)));
  const hash = createHash("sha256");
  let sizeBytes = 0;
  await write("INSERT INTO uploads (id, user_id) VALUES ($1, $2)", [uploadId, sender.userId]);
  try {
    for await (const piece of inPieces(bytes)) {
      hash.update(piece);
      await write(APPEND, [uploadId, sizeBytes / PIECE_BYTES, piece, sizeBytes + piece.length]);
      sizeBytes += piece.length;
      await checkRoom(sql, sender);
    }
  } catch (error) {
    await discardUploads(sql, [uploadId]);
    throw error;
  }
  return { uploadId, sizeBytes, sha256: hash.digest("hex") };
}

function gone(): TurnholdError {
  return new TurnholdError("source_unavailable", "The uploaded bytes are no longer kept. Upload them again.");
}

/** A stored upload, which can be read from any place. */
export interface UploadReader {
  sizeBytes: number;
  read(start?: number, end?: number): AsyncGenerator<Buffer>;
}

export async function openUpload(sql: Sql, uploadId: string | undefined): Promise<UploadReader> {
  const [upload] = await sql.query<{ size: number }>("SELECT size FROM uploads WHERE id = $1", [uploadId]);
  if (!upload) throw gone();
  const recent = new LRUCache<number, Buffer>({ max: CACHED_PIECES });
  const pieceAt = async (position: number): Promise<Buffer> => {
    const text = "SELECT bytes FROM upload_pieces WHERE upload_id = $1 AND position = $2";
    const bytes = recent.get(position) ?? (await sql.query<{ bytes: Buffer }>(text, [uploadId, position]))[0]?.bytes;
    if (!bytes) throw gone();
    recent.set(position, bytes);
    return bytes;
  };
  return {
    sizeBytes: upload.size,
    async *read(start = 0, end = upload.size) {
      for (let at = start; at < Math.min(end, upload.size); ) {
        const offset = at % PIECE_BYTES;
        const part = (await pieceAt((at - offset) / PIECE_BYTES)).subarray(offset, offset + end - at);
        at += part.length;
        yield part;
      }
    },
  };
}

/** One of the files that lie end to end in an upload. */
export function partOf(upload: UploadReader, offset: number, sizeBytes: number): UploadReader {
  return {
    sizeBytes,
    read: (start = 0, end = sizeBytes) => upload.read(offset + start, offset + Math.min(end, sizeBytes)),
  };
}

/** For uploads that are now in a checkpoint. */
export async function deleteUploads(sql: Sql, uploadIds: string[]): Promise<void> {
  if (uploadIds.length > 0) await sql.query("DELETE FROM uploads WHERE id = ANY($1::uuid[])", [uploadIds]);
}

/** Deletes those that no run has taken. Never rejects: what is left is deleted as abandoned. */
export async function discardUploads(sql: Sql, uploadIds: string[]): Promise<void> {
  if (uploadIds.length === 0) return;
  await sql.query("DELETE FROM uploads WHERE id = ANY($1::uuid[]) AND run_id IS NULL", [uploadIds]).catch(() => {});
}

/** A failed run keeps its uploads for a requeue, and a session keeps what it is still to start from. */
export async function expireUploads(sql: Sql): Promise<void> {
  await sql.query(
    `DELETE FROM uploads WHERE id IN (
       SELECT u.id FROM uploads u LEFT JOIN runs r ON r.id = u.run_id LEFT JOIN sessions s ON s.id = r.session_id
       WHERE u.run_id IS NULL AND u.written_at < now() - make_interval(secs => ${ABANDONED_SECONDS})
         OR r.expired AND (s.checkpoint_id IS NOT NULL OR strpos(coalesce(s.workspace::text, ''), u.id::text) = 0)
       FOR UPDATE OF u SKIP LOCKED)`,
  );
}
