import type { Session } from "../../../../src/client/index.js";
import { TurnholdError } from "../../../../src/client/index.js";
import { client, queries } from "../../api/client.js";
import { endOfRun, refresh } from "../../api/sessions.js";
import { textOf } from "../../chat/block.js";
import { causeOf } from "../../chat/failure.js";
import { explain } from "../../ui/errors.js";
import { readVersion } from "../file-version.js";
import { changeEdit, type FileKey, isChanged, readEdit, type Saving } from "./edits.js";
import { fromField } from "./file-text.js";

export interface SaveTarget {
  session: Session;
  agentId: string;
}

const RETRY_MS = 5000;
const CONFLICT = "Not saved, because the file had changed.";

/** The runs whose end this page waits for. */
const followed = new Set<string>();
/** By session and path, the requests that have no answer yet. */
const sending = new Map<string, Promise<void>>();

async function settle(target: SaveTarget, file: FileKey, { runId, raw }: Saving): Promise<void> {
  const run = await endOfRun(target.agentId, { run_id: runId, session_id: file.sessionId });
  const isSaved = run.status === "COMPLETED";
  // If its checkpoint is no longer kept, no version fits, and the editor compares the texts.
  const version = isSaved && ((await readVersion({ ...file, at: runId }, file.path)) ?? "absent");
  await refresh(file.sessionId);
  const saving = readEdit(file)?.saving;
  if (saving?.runId !== runId) return;
  if (version) {
    changeEdit(file, { saving: undefined, original: { raw, version } });
    if (saving.isRepeated) void save(target, file);
    return;
  }
  const cause = `Not saved. ${causeOf({ code: run.error_type, message: textOf(run.content) })}`;
  const problem = run.status === "CANCELLED" ? undefined : run.error_type === "file_conflict" ? CONFLICT : cause;
  changeEdit(file, { saving: undefined, problem });
  void queries.invalidateQueries({ queryKey: ["newer", file.sessionId, file.path] });
}

/** Sees the file's save to its end, also one that an earlier page began. */
export async function followSave(target: SaveTarget, file: FileKey): Promise<void> {
  const saving = readEdit(file)?.saving;
  if (!saving || followed.has(saving.runId)) return;
  followed.add(saving.runId);
  try {
    await settle(target, file, saving);
  } catch (error) {
    const isLasting = error instanceof TurnholdError && (error.status === 403 || error.status === 404);
    if (isLasting) changeEdit(file, { saving: undefined, problem: `It may not have been saved. ${explain(error)}` });
    else setTimeout(followSave, RETRY_MS, target, file);
  } finally {
    followed.delete(saving.runId);
  }
}

async function send(target: SaveTarget, file: FileKey): Promise<void> {
  const edit = readEdit(file);
  if (!edit) return;
  const raw = fromField(edit.text, edit.original.raw);
  if (edit.saving) return changeEdit(file, { saving: { ...edit.saving, isRepeated: raw !== edit.saving.raw } });
  if (!isChanged(edit) && edit.original.version !== "absent") return;
  // With no `executable`, the file keeps its mode.
  const files = [{ path: file.path, content: raw, if_version: edit.original.version }];
  const request = { session_id: file.sessionId, user_id: target.session.user_id, require_session: true, files };
  try {
    const { run_id: runId } = await client.agent(target.agentId).upload(request);
    changeEdit(file, { saving: { runId, raw }, problem: undefined });
    void followSave(target, file);
  } catch (error) {
    changeEdit(file, { problem: `Not saved. ${explain(error)}` });
  }
  void refresh(file.sessionId);
}

/** Resolves once the save is in the queue, or has failed. Two at once would name one version, and so conflict. */
export function save(target: SaveTarget, file: FileKey): Promise<void> {
  const key = JSON.stringify([file.sessionId, file.path]);
  const sent = (sending.get(key) ?? Promise.resolve()).then(() => send(target, file));
  sending.set(key, sent);
  return sent;
}
