import type { Checkpoints } from "../../checkpoint/checkpoints.js";
import type { Limits } from "../../checkpoint/format/object.js";
import { TurnholdError } from "../../core/errors.js";
import type { UploadedFile, UploadOperation } from "../../core/workspace.js";
import { toLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";
import type { Attempt } from "../../queue/attempt.js";
import { openUpload, partOf, type UploadReader } from "../../queue/uploads.js";
import { runsSince } from "../../sessions/unseen.js";
import { shown } from "../browse/names.js";
import { TimeSlicer } from "../browse/pace.js";
import { type Snapshot, sameContent } from "../browse/snapshot.js";
import { snapshotAt } from "../browse/snapshots.js";
import { versionOf } from "../browse/version.js";
import { archiveEntries } from "./archive.js";

/** What an upload's files write into the workspace. */
export async function* uploadEntries(
  { db, signal }: Attempt,
  files: UploadedFile[],
  limits: Limits,
): AsyncGenerator<UnpackEntry> {
  let open: { uploadId: string; reader: UploadReader } | undefined;
  for (const { path, uploadId, offset = 0, sizeBytes: size, extract, executable } of files) {
    if (open?.uploadId !== uploadId) open = { uploadId, reader: await openUpload(db, uploadId) };
    const upload = partOf(open.reader, offset, size);
    const mode = executable === undefined ? undefined : executable ? 0o755 : 0o644;
    if (extract) yield* archiveEntries(upload, { ...extract, into: toLatin1(path), limits, signal });
    else yield { type: "file", path: toLatin1(path), size, mode, content: upload.read() };
  }
}

function conflict(names: string[], problem: string): TurnholdError {
  const remedy = 'Read it again and upload with its version as ifVersion, or with "any" to replace it.';
  return new TurnholdError("file_conflict", `${shown(names)} ${problem}, so nothing was uploaded. ${remedy}`);
}

async function checkVersion(latest: Snapshot, { path, ifVersion }: UploadedFile): Promise<void> {
  if (ifVersion === undefined || ifVersion === "any") return;
  const names = toLatin1(path).split("/").filter(Boolean);
  const entry = await latest.find(names);
  if (!entry && ifVersion !== "absent") {
    const remedy = 'Upload with "absent" as ifVersion to create it.';
    throw new TurnholdError("file_conflict", `${shown(names)} does not exist, so nothing was uploaded. ${remedy}`);
  }
  if (!entry || versionOf(entry) === ifVersion) return;
  const state = ifVersion === "absent" ? "already exists, at" : `is no longer at version ${ifVersion}, but at`;
  throw conflict(names, `${state} version ${versionOf(entry)}`);
}

/**
 * Throws `file_conflict` if a file is not at the version that the upload names or, where it names none, if it would
 * replace the work of a run that its sender cannot have seen. It reads checkpoints, and needs no computer.
 */
export async function checkUpload(
  attempt: Attempt,
  checkpoints: Checkpoints,
  { files, ...seen }: UploadOperation,
): Promise<void> {
  const { sessionId } = attempt.claim;
  const unseen = await runsSince(attempt.db, sessionId, seen);
  const unconditional = files.filter(({ ifVersion }) => ifVersion === undefined);
  if (unseen.length === 0 && unconditional.length === files.length) return;
  const pace = new TimeSlicer(attempt.signal);
  const open = async (name: string): Promise<Snapshot> =>
    (await snapshotAt(checkpoints, sessionId, name, pace)).snapshot;
  const latest = await open("latest");
  for (const file of files) {
    await pace.breathe();
    await checkVersion(latest, file);
  }

  for (const { runId, fromId, toId } of unseen) {
    // Where retention has taken a side, a wider span may refuse too much, but never loses a file.
    const [before, after] = [await open(fromId ?? "start"), toId ? await open(toId) : latest];
    for await (const { type, path } of uploadEntries(attempt, unconditional, checkpoints.limits)) {
      if (type === "folder") continue;
      const names = path.split("/");
      const written = await after.find(names);
      if (sameContent(await before.find(names), written) || !sameContent(written, await latest.find(names))) continue;
      const change = `${fromId && toId ? "was" : "may have been"} ${written ? "written" : "deleted"}`;
      throw conflict(names, `${change} by run ${runId} while this upload waited`);
    }
  }
}
