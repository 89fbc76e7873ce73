import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { UPLOADS_PATH } from "../../core/layout.js";
import type { Turn } from "../../turn/external-turn.js";

/** Puts a turn's attachments below the folder that a harness on the host works in, while `work` runs or for good. */
export async function withUploads<Result>(
  { runId, attachments }: Turn,
  { cwd, keep }: { cwd: string; keep: boolean },
  work: (paths: string[]) => Promise<Result>,
): Promise<Result> {
  if (attachments.length === 0) return work([]);
  const dir = join(cwd, UPLOADS_PATH, runId);
  try {
    await mkdir(dir, { recursive: true, mode: 0o700 });
    await writeFile(join(dir, "..", ".gitignore"), "*\n");
    for (const { name, content } of attachments) await writeFile(join(dir, name), content);
    return await work(attachments.map(({ name }) => join(dir, name)));
  } finally {
    if (!keep) await rm(dir, { recursive: true, force: true });
  }
}
