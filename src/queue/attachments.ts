import { TurnholdError } from "../core/errors.js";
import type { AttachmentInfo } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { readAttachment } from "./attachment-pieces.js";

export interface StoredAttachment extends AttachmentInfo {
  content: Uint8Array;
}

/** The files that were stored with a run, which its request lists as `infos`. */
export async function readAttachments(
  sql: Sql,
  runId: string,
  infos: AttachmentInfo[] = [],
): Promise<StoredAttachment[]> {
  const attachments: StoredAttachment[] = [];
  for (const [position, info] of infos.entries())
    attachments.push({ ...info, content: await readAttachment(sql, { runId, position }, info.sizeBytes) });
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
  const position = run.attachments?.findIndex((it) => it.name === name) ?? -1;
  const info = run.attachments?.[position];
  if (!info) throw new TurnholdError("file_not_found", `This run has no ${subject}. Its attachments list the names.`);
  // A fork that release 0.1.0 made has no bytes of its own.
  return run.originalId ? findAttachment(sql, run.originalId, name) : { ...info, runId, position };
}
