import { Readable } from "node:stream";
import { TurnholdError } from "../core/errors.js";
import { collectBeforeCopying, scratchBuffer } from "../core/garbage.js";
import type { Sql } from "../db/sql.js";
import { discardUploads, storeUpload } from "./uploads.js";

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
