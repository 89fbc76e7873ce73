import type { Sql } from "../db/sql.js";
import { TurnholdError } from "../protocol/errors.js";
import type { AttachmentInfo } from "../protocol/run.js";

export interface StoredAttachment extends AttachmentInfo {
  content: Uint8Array;
}

/** The files that were stored with a run, which its request lists as `infos`. */
export async function readAttachments(
  sql: Sql,
  runId: string,
  infos: AttachmentInfo[] = [],
): Promise<StoredAttachment[]> {
  if (infos.length === 0) return [];
  const rows = await sql.query<{ bytes: Buffer }>("SELECT bytes FROM attachments WHERE run_id = $1 ORDER BY position", [
    runId,
  ]);
  return infos.map((info, position) => {
    const content = rows[position]?.bytes;
    if (content) return { ...info, content };
    throw new TurnholdError("run_not_found", `The attachments of run ${runId} have been deleted with its session.`);
  });
}
