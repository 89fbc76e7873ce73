import { Readable } from "node:stream";
import { TurnholdError } from "../core/errors.js";
import { collectBeforeCopying, scratchBuffer } from "../core/garbage.js";
import type { AttachmentInfo } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { readSteers } from "./steers.js";
import { discardUploads, storeUpload } from "./uploads.js";

export interface StoredAttachment extends AttachmentInfo {
  content: Uint8Array;
}

/** The files that were stored with a run, which its request lists as `infos`. */
export async function readAttachments(
  sql: Sql,
  runId: string,
  infos: AttachmentInfo[] = [],
  firstPosition = 0,
): Promise<StoredAttachment[]> {
  const attachments: StoredAttachment[] = [];
  for (const [at, info] of infos.entries()) {
    const content = await readAttachment(sql, { runId, position: firstPosition + at }, info.sizeBytes);
    attachments.push({ ...info, content });
  }
  return attachments;
}

const LISTED = `
SELECT json_field(request, 'attachments') AS attachments,
  CASE WHEN NOT EXISTS (SELECT FROM attachments WHERE run_id = $1)
    THEN json_field(json_field(json_field(result, 'metadata'), 'forkedFrom'), 'runId') END AS "originalId"
FROM runs WHERE id = $1`;

/** One of a run's attachments by its name, with where its bytes are. */
export async function findAttachment(
  sql: Sql,
  runId: string,
  name: string,
): Promise<AttachmentInfo & { runId: string; position: number }> {
  const [run] = await sql.query<{ attachments: AttachmentInfo[] | null; originalId: string | null }>(LISTED, [runId]);
  const subject = `attachment ${JSON.stringify(name.slice(0, 255))}`;
  if (!run)
    throw new TurnholdError("file_not_found", `The ${subject} was deleted with the session that it was sent to.`);
  const named = (files: AttachmentInfo[] | null | undefined, first: number) =>
    (files ?? []).flatMap((file, at) => (file.name === name ? { ...file, position: first + at } : []));
  const info =
    named(run.attachments, 0)[0] ??
    (await readSteers(sql, runId)).flatMap((steer) => named(steer.attachments, steer.firstPosition))[0];
  if (!info) throw new TurnholdError("file_not_found", `This run has no ${subject}. Its attachments list the names.`);
  // A fork that release 0.1.0 made has no bytes of its own.
  return run.originalId ? findAttachment(sql, run.originalId, name) : { ...info, runId };
}

const PIECE_BYTES = 2 ** 19;

/** The bytes of a run's attachment from `start` up to `end`, a piece at a time. Whole, they would take five times their size. */
export async function* attachmentPieces(
  sql: Sql,
  { runId, position }: { runId: string; position: number },
  start: number,
  end: number,
): AsyncGenerator<Buffer> {
  const text =
    "SELECT substring(bytes FROM $3::int + 1 FOR $4::int) AS piece FROM attachments WHERE run_id = $1 AND position = $2";
  for (let at = start; at < end; at += PIECE_BYTES) {
    await collectBeforeCopying(Math.min(PIECE_BYTES, end - at));
    const [row] = await sql.query<{ piece: Buffer }>(text, [runId, position, at, Math.min(PIECE_BYTES, end - at)]);
    if (!row)
      throw new TurnholdError("run_not_found", `The attachments of run ${runId} have been deleted with its session.`);
    yield row.piece;
  }
}

/** All of one attachment. */
export async function readAttachment(
  sql: Sql,
  which: { runId: string; position: number },
  size: number,
): Promise<Buffer> {
  await collectBeforeCopying(size);
  const content = scratchBuffer(size);
  let at = 0;
  for await (const piece of attachmentPieces(sql, which, 0, size)) at += piece.copy(content, at);
  return content.subarray(0, at);
}

export const bytesIn = (attachments: readonly { sizeBytes: number }[] = []): number =>
  attachments.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);

/** Above this, attachments are not sent with their run's statement, of which the driver makes five copies. */
const MAX_INLINE_BYTES = 2 ** 20;

/** Gives `use` the attachments, joined: as bytes if they are small, and else as an upload that lasts until it ends. */
export async function withJoined<Result>(
  sql: Sql,
  attachments: Uint8Array[],
  use: (joined: { bytes?: Buffer; uploadId?: string }) => Promise<Result>,
): Promise<Result> {
  const size = attachments.reduce((sum, { length }) => sum + length, 0);
  if (size <= MAX_INLINE_BYTES) return use({ bytes: Buffer.concat(attachments) });
  const { uploadId } = await storeUpload(sql, Readable.from(attachments), { userId: undefined, maxBytes: size });
  return use({ uploadId }).finally(() => discardUploads(sql, [uploadId]));
}

/** The parts of a statement that store what {@link withJoined} gave, for the row that its `run` names. */
export function attachSql(given: Record<"bytes" | "uploadId" | "sizes" | "firstPosition", string>): string {
  return `joined AS MATERIALIZED (
  SELECT coalesce(${given.bytes}::bytea,
    (SELECT string_agg(bytes, '' ORDER BY position) FROM upload_pieces WHERE upload_id = ${given.uploadId})) AS bytes
), attached AS (
  INSERT INTO attachments (run_id, position, bytes)
  SELECT run.id, ${given.firstPosition} + n - 1, substring(joined.bytes FROM (upto - size + 1)::int FOR size)
  FROM run, joined,
    (SELECT n, size, sum(size) OVER (ORDER BY n) AS upto FROM unnest(${given.sizes}::int[]) WITH ORDINALITY part (size, n)) parts
)`;
}
