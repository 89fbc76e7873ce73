import { UPLOADS_PATH, WORKSPACE_DIR } from "../core/layout.js";
import type { AttachmentInfo } from "../core/run.js";
import { toLatin1, type UnpackEntry } from "../guest/protocol/entries.js";
import { attachmentPieces } from "../queue/attachments.js";
import { readSteers, type StoredSteer } from "../queue/steers.js";
import type { SandboxTurn } from "./sandboxed-agent.js";
import { unpack } from "./workspace.js";

function fileEntry(path: string, size: number, content: UnpackEntry["content"]): UnpackEntry {
  return { type: "file", path: toLatin1(path), size, mode: 0o644, content };
}

/** Writes the run's attachments from `first` on to a folder of the uploads, and resolves with their paths. */
async function stage(turn: SandboxTurn, folder: string, files: AttachmentInfo[], first: number): Promise<string[]> {
  const { db, claim } = turn.attempt;
  const pathOf = (name: string): string => `${UPLOADS_PATH}/${folder}/${name}`;
  const entries = files.map(({ name, sizeBytes }, at) =>
    fileEntry(
      pathOf(name),
      sizeBytes,
      attachmentPieces(db, { runId: claim.runId, position: first + at }, 0, sizeBytes),
    ),
  );
  // So that the agent's `git add -A` does not commit them.
  await unpack(turn, [fileEntry(`${UPLOADS_PATH}/.gitignore`, 2, [Buffer.from("*\n")]), ...entries]);
  return files.map(({ name }) => `${WORKSPACE_DIR}/${pathOf(name)}`);
}

export function stageSteer(
  turn: SandboxTurn,
  { steerId, attachments = [], firstPosition }: StoredSteer,
): Promise<string[]> {
  return stage(turn, steerId, attachments, firstPosition);
}

/** Resolves with where the attachments of the run's message are, for a turn that is yet to be told. */
export async function stageAttachments(turn: SandboxTurn): Promise<string[] | undefined> {
  const { attempt } = turn;
  const { claim, savepoint } = attempt;
  const { attachments, draftOf } = claim.request;
  if (!savepoint || savepoint.lacksPrompt)
    return attachments && attempt.step("attach", () => stage(turn, claim.runId, attachments, 0));
  // Any other savepoint has them already.
  if (!savepoint.plan) return undefined;
  await attempt.step("attach", async () => {
    if (attachments) await stage(turn, draftOf ?? claim.runId, attachments, 0);
    for (const steer of await readSteers(attempt.db, claim.runId)) if (steer.attachments) await stageSteer(turn, steer);
  });
  return undefined;
}
