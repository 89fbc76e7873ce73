import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import { transfer } from "../computers/transfer.js";
import { OUTPUTS_PATH } from "../core/layout.js";
import { isSameWorkspace, otherWorkspace, type UploadedFile, type WorkspaceSource } from "../core/workspace.js";
import type { UnpackEntry } from "../guest/protocol/entries.js";
import { deleteUploads, openUpload } from "../queue/uploads.js";
import { progressTo } from "../queue/workspace-progress.js";
import { dropAdopted } from "../sessions/adopt-environment.js";
import type { RepositorySource } from "../sessions/environments.js";
import { publishCheckpoint } from "../sessions/publish.js";
import { saveWorkspace } from "../sessions/records.js";
import { archiveEntries } from "../workspace/sources/archive.js";
import { encodeEntries } from "../workspace/sources/entries.js";
import { repositoryEntries } from "../workspace/sources/repository.js";
import { uploadEntries } from "../workspace/sources/upload.js";
import { captureBase } from "./base.js";
import { capture } from "./capture.js";
import { renewCommandReach } from "./command-reach.js";
import { openComputer } from "./computer.js";
import { checkOut } from "./git/checkout.js";
import { repositoryAccess } from "./repository-access.js";
import type { AdoptedEnvironment, SandboxTurn } from "./sandboxed-agent.js";
import { startServices } from "./services.js";
import { runSetup } from "./setup.js";
import { workspaceRoom } from "./workspace-room.js";

/** What puts files into a computer's workspace. */

/** Makes a run's computer ready for work: it has the session's files, and runs its services. */
export async function prepareWorkspace(turn: SandboxTurn): Promise<void> {
  await beginSession(turn);
  await renewCommandReach(turn);
  await startServices(turn, turn.attempt.signal);
  openComputer(turn);
}

/** Gives a new session its files and runs its set-up. That is committed by itself, so a failed turn does not repeat it. */
export async function beginSession(turn: SandboxTurn): Promise<void> {
  const { attempt, agent, computer, adopted } = turn;
  const { checkpoints } = agent;
  const { request, workspace, sessionId } = attempt.claim;
  const source = request.workspace ?? workspace;
  if (adopted) return moveToOwnCommit(turn, adopted);
  if (computer.checkpoint && request.workspace && !isSameWorkspace(request.workspace, workspace))
    throw otherWorkspace(sessionId);
  if (computer.checkpoint || !source) return;
  attempt.claim.workspace = source;
  if (source.origin.type !== "empty") {
    await attempt.step("source", async () => {
      await fillWorkspace(turn, source);
      const staged = await capture(turn);
      computer.checkpoint = await attempt.write((tx) => publishCheckpoint(tx, { checkpoints, staged, kind: "base" }));
    });
  }
  await attempt.step("setup", () => setUp(turn, source.setup));
}

/** For a computer that holds an environment at another commit, or on another branch. Only the session gets the result. */
async function moveToOwnCommit(turn: SandboxTurn, { target, hasSameCommit }: AdoptedEnvironment): Promise<void> {
  const source = turn.attempt.claim.workspace as RepositorySource;
  const { ref, depth } = source.origin;
  const base = await turn.attempt.step("source", async () => {
    await checkOut(turn, { ...target, ref, depth, force: !hasSameCommit });
    return hasSameCommit ? undefined : captureBase(turn);
  });
  await turn.attempt.step("setup", () => setUp(turn, base && (source.refresh ?? source.setup), base));
}

/** Runs the command, and makes what it leaves the session's first recovery point. */
async function setUp(turn: SandboxTurn, command: string | undefined, base?: StagedCheckpoint): Promise<void> {
  const { attempt, agent, computer } = turn;
  const { checkpoints } = agent;
  const { sessionId } = attempt.claim;
  const source = attempt.claim.workspace as WorkspaceSource;
  if (command) {
    await runSetup(turn, command);
    await excludeOutputs(turn);
  }
  const staged = await capture(turn);
  const announce = agent.announce && Boolean(source.setup ?? command);
  computer.checkpoint = await attempt.write(async (tx) => {
    await saveWorkspace(tx, sessionId, source);
    await deleteUploads(tx, source.uploadId ? [source.uploadId] : []);
    if (base) await publishCheckpoint(tx, { checkpoints, staged: base, kind: "base" });
    const checkpoint = await publishCheckpoint(tx, { checkpoints, staged, kind: "setup", announce });
    await dropAdopted(tx, sessionId);
    return checkpoint;
  });
}

export function unpack(
  { attempt, agent, computer }: SandboxTurn,
  entries: Iterable<UnpackEntry> | AsyncIterable<UnpackEntry>,
): Promise<void> {
  const body = encodeEntries(entries, agent.checkpoints.limits);
  return transfer(attempt, body, (paced) => computer.guest.unpack(paced, attempt.signal));
}

/** Git runs in the computer, since an archive or a set-up command may have brought the repository. */
const EXCLUDE_OUTPUTS = `[ -d .git ] && own=$(git ls-files -co --exclude-standard -- ${OUTPUTS_PATH}) && [ -z "$own" ] &&
  ! grep -qsx /${OUTPUTS_PATH}/ .git/info/exclude && mkdir -p .git/info && printf '\\n/${OUTPUTS_PATH}/\\n' >> .git/info/exclude`;

/** Keeps a run's outputs out of a repository's patches and commits, unless it has such a folder of its own. */
async function excludeOutputs({ attempt, computer }: SandboxTurn): Promise<void> {
  const call = { argv: ["sh", "-c", EXCLUDE_OUTPUTS], stdin: "", timeoutMs: 60_000, maxOutputBytes: 1024 };
  await computer.guest.exec(call, attempt.signal);
}

async function fillWorkspace(turn: SandboxTurn, source: WorkspaceSource): Promise<void> {
  const { attempt, agent } = turn;
  const { report, signal } = attempt;
  const { origin, uploadId } = source;
  const { limits } = agent.checkpoints;
  const access = repositoryAccess(turn);
  if (origin.type === "repository" && access) {
    const entries = repositoryEntries(origin, access, limits, {
      signal,
      onProgress: progressTo(report),
      onWarning: (text) => report.warn(text),
      room: () => workspaceRoom(turn),
      onCheckout: (checkout) => {
        attempt.claim.workspace = { ...source, ...checkout };
      },
    });
    await unpack(turn, entries);
  } else {
    const stripComponents = (origin.type === "archive" && origin.stripComponents) || 0;
    const how = { into: "", stripComponents, limits, signal };
    await unpack(turn, archiveEntries(await openUpload(attempt.db, uploadId), how));
  }
  await excludeOutputs(turn);
}

export function writeUploads(turn: SandboxTurn, files: UploadedFile[]): Promise<void> {
  return unpack(turn, uploadEntries(turn.attempt, files, turn.agent.checkpoints.limits));
}
