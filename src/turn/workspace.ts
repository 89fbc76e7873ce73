import { transfer } from "../computers/transfer.js";
import { TurnholdError } from "../core/errors.js";
import { OUTPUTS_PATH } from "../core/layout.js";
import { isSameWorkspace, otherWorkspace, type UploadedFile, type WorkspaceSource } from "../core/workspace.js";
import type { UnpackEntry } from "../guest/protocol/entries.js";
import { deleteUploads, openUpload } from "../queue/uploads.js";
import { publishCheckpoint } from "../sessions/publish.js";
import { saveWorkspace } from "../sessions/records.js";
import { archiveEntries } from "../workspace/sources/archive.js";
import { encodeEntries } from "../workspace/sources/entries.js";
import { repositoryEntries } from "../workspace/sources/repository.js";
import { uploadEntries } from "../workspace/sources/upload.js";
import { capture } from "./capture.js";
import { egressEnv, withEgress } from "./egress.js";
import { explainFailedSetup, warnOfEviction } from "./eviction.js";
import { repositoryAccess } from "./repository-access.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** What puts files into a computer's workspace. */

const SETUP_OUTPUT_BYTES = 2 ** 20;
const SETUP_ERROR_CHARACTERS = 2000;

/** Gives a new session its files and runs its set-up. That is committed by itself, so a failed turn does not repeat it. */
export async function prepareWorkspace(turn: SandboxTurn): Promise<void> {
  const { attempt, agent, computer } = turn;
  const { checkpoints } = agent;
  const { request, workspace, sessionId } = attempt.claim;
  const source = request.workspace ?? workspace;
  if (computer.checkpoint && request.workspace && !isSameWorkspace(request.workspace, workspace))
    throw otherWorkspace(sessionId);
  if (computer.checkpoint || !source) return;
  if (source.origin.type !== "empty") {
    await attempt.step("source", async () => {
      await fillWorkspace(turn, source);
      const staged = await capture(turn);
      computer.checkpoint = await attempt.write((tx) => publishCheckpoint(tx, { checkpoints, staged, kind: "base" }));
    });
  }
  await attempt.step("setup", async () => {
    if (source.setup) {
      await runSetup(turn, source.setup).catch((error: unknown) => explainFailedSetup(turn, error));
      warnOfEviction(attempt, (await computer.guest.trim(attempt.signal)).eviction);
    }
    const staged = await capture(turn);
    const announce = agent.announce && Boolean(source.setup);
    computer.checkpoint = await attempt.write(async (tx) => {
      await saveWorkspace(tx, sessionId, source);
      await deleteUploads(tx, source.uploadId ? [source.uploadId] : []);
      return publishCheckpoint(tx, { checkpoints, staged, kind: "setup", announce });
    });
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

async function fillWorkspace(turn: SandboxTurn, { origin, uploadId }: WorkspaceSource): Promise<void> {
  const { attempt, agent } = turn;
  const { limits } = agent.checkpoints;
  const access = repositoryAccess(turn);
  if (origin.type === "repository" && access) {
    await unpack(turn, repositoryEntries(origin, access, limits, { signal: attempt.signal }));
  } else {
    const stripComponents = (origin.type === "archive" && origin.stripComponents) || 0;
    const how = { into: "", stripComponents, limits, signal: attempt.signal };
    await unpack(turn, archiveEntries(await openUpload(attempt.db, uploadId), how));
  }
  await excludeOutputs(turn);
}

/** It shows on the run as a tool call, so that every client displays the command and its output. */
async function runSetup(turn: SandboxTurn, command: string): Promise<void> {
  const { attempt, computer } = turn;
  const { setupTimeoutSeconds } = turn.agent;
  const id = `setup-${attempt.claim.runId}`;
  await attempt.report.emit({ type: "toolStarted", id, name: "workspace_setup", args: { command } });
  const call = {
    argv: ["sh", "-c", `exec 2>&1; ${command}`],
    env: egressEnv(turn, "setup"),
    stdin: "",
    timeoutMs: setupTimeoutSeconds * 1000,
    maxOutputBytes: SETUP_OUTPUT_BYTES,
  };
  // A set-up is repeated until it has committed, so nothing is recorded of what it reaches.
  const egress = { phase: "setup", beforeConnect: () => attempt.lease.confirm() } as const;
  const { exitCode, timedOut, truncated, stdout, stderr } = await withEgress(turn, egress, () =>
    computer.guest.exec(call, attempt.signal),
  );
  const result = [stdout, stderr].map((output) => Buffer.from(output, "base64").toString()).join("");
  await attempt.report.emit({ type: "toolCompleted", id, result, isError: exitCode !== 0 });
  if (exitCode === 0) return excludeOutputs(turn);
  const how = timedOut
    ? `took over ${setupTimeoutSeconds} s (workspaces.setupTimeoutSeconds)`
    : `exited with ${exitCode}`;
  throw new TurnholdError(
    "setup_failed",
    `The set-up command ${how}. Mend it, and submit the run again. ${truncated ? "The first MiB of its" : "Its"} output ended: ${result.trim().slice(-SETUP_ERROR_CHARACTERS)}`,
  );
}

export function writeUploads(turn: SandboxTurn, files: UploadedFile[]): Promise<void> {
  return unpack(turn, uploadEntries(turn.attempt, files, turn.agent.checkpoints.limits));
}
