import type { Limits } from "../checkpoint/format/object.js";
import type { SessionComputer } from "../computers/session-computer.js";
import { transfer } from "../computers/transfer.js";
import { proxyEnvironment } from "../core/egress.js";
import { TurnholdError } from "../core/errors.js";
import { OUTPUTS_PATH, UPLOADS_PATH, WORKSPACE_DIR } from "../core/layout.js";
import type { RunContext } from "../core/run.js";
import type { UploadedFile, WorkspaceSource } from "../core/workspace.js";
import { toLatin1, type UnpackEntry } from "../guest/protocol/entries.js";
import { attachmentPieces } from "../queue/attachment-pieces.js";
import type { Attempt } from "../queue/attempt.js";
import { openUpload } from "../queue/uploads.js";
import { archiveEntries } from "../workspace/sources/archive.js";
import { encodeEntries } from "../workspace/sources/entries.js";
import { repositoryEntries } from "../workspace/sources/repository.js";
import { uploadEntries } from "../workspace/sources/upload.js";
import { withSetupEgress } from "./egress.js";

/** What puts files into a computer's workspace. */

export interface WorkspaceOptions {
  gitToken(url: string, context: RunContext): Promise<string | undefined>;
  /** The hosts that the set-up command may reach, if the computer has no network. */
  setupEgress: readonly string[] | undefined;
  setupTimeoutSeconds: number;
}

const SETUP_OUTPUT_BYTES = 2 ** 20;
const SETUP_ERROR_CHARACTERS = 2000;

function unpack(
  attempt: Attempt,
  seat: SessionComputer,
  entries: Iterable<UnpackEntry> | AsyncIterable<UnpackEntry>,
  limits: Limits,
): Promise<void> {
  return transfer(attempt, encodeEntries(entries, limits), (body) => seat.computer.guest.unpack(body, attempt.signal));
}

/** Git runs in the computer, since an archive or a set-up command may have brought the repository. */
const EXCLUDE_OUTPUTS = `[ -d .git ] && own=$(git ls-files -co --exclude-standard -- ${OUTPUTS_PATH}) && [ -z "$own" ] &&
  ! grep -qsx /${OUTPUTS_PATH}/ .git/info/exclude && mkdir -p .git/info && printf '\\n/${OUTPUTS_PATH}/\\n' >> .git/info/exclude`;

/** Keeps a run's outputs out of a repository's patches and commits, unless it has such a folder of its own. */
async function excludeOutputs({ signal }: Attempt, seat: SessionComputer): Promise<void> {
  const call = { argv: ["sh", "-c", EXCLUDE_OUTPUTS], stdin: "", timeoutMs: 60_000, maxOutputBytes: 1024 };
  await seat.computer.guest.exec(call, signal);
}

export async function fillWorkspace(
  attempt: Attempt,
  seat: SessionComputer,
  { origin, uploadId }: WorkspaceSource,
  limits: Limits,
  options: WorkspaceOptions,
): Promise<void> {
  if (origin.type === "repository") {
    const token = await options.gitToken(origin.url, attempt.context);
    await unpack(attempt, seat, repositoryEntries(origin, token, limits, attempt.signal), limits);
  } else {
    const stripComponents = (origin.type === "archive" && origin.stripComponents) || 0;
    const how = { into: "", stripComponents, limits, signal: attempt.signal };
    await unpack(attempt, seat, archiveEntries(await openUpload(attempt.db, uploadId), how), limits);
  }
  await excludeOutputs(attempt, seat);
}

/** It shows on the run as a tool call, so that every client displays the command and its output. */
export async function runSetup(
  attempt: Attempt,
  seat: SessionComputer,
  command: string,
  { setupEgress, setupTimeoutSeconds }: WorkspaceOptions,
): Promise<void> {
  const id = `setup-${attempt.claim.runId}`;
  await attempt.emit({ type: "toolStarted", id, name: "workspace_setup", args: { command } });
  const call = {
    argv: ["sh", "-c", `exec 2>&1; ${command}`],
    env: setupEgress && proxyEnvironment(seat.gatewayPort),
    stdin: "",
    timeoutMs: setupTimeoutSeconds * 1000,
    maxOutputBytes: SETUP_OUTPUT_BYTES,
  };
  const { exitCode, timedOut, truncated, stdout, stderr } = await withSetupEgress(attempt, seat, setupEgress, () =>
    seat.computer.guest.exec(call, attempt.signal),
  );
  const result = [stdout, stderr].map((output) => Buffer.from(output, "base64").toString()).join("");
  await attempt.emit({ type: "toolCompleted", id, result, isError: exitCode !== 0 });
  if (exitCode === 0) return excludeOutputs(attempt, seat);
  const how = timedOut
    ? `took over ${setupTimeoutSeconds} s (workspaces.setupTimeoutSeconds)`
    : `exited with ${exitCode}`;
  throw new TurnholdError(
    "setup_failed",
    `The set-up command ${how}. Mend it, and submit the run again. ${truncated ? "The first MiB of its" : "Its"} output ended: ${result.trim().slice(-SETUP_ERROR_CHARACTERS)}`,
  );
}

function fileEntry(path: string, size: number, content: UnpackEntry["content"]): UnpackEntry {
  return { type: "file", path: toLatin1(path), size, mode: 0o644, content };
}

/** Resolves with where the run's attachments now are. */
export async function stageAttachments(attempt: Attempt, seat: SessionComputer, limits: Limits): Promise<string[]> {
  const { runId, request } = attempt.claim;
  const { attachments = [] } = request;
  const pathOf = (name: string): string => `${UPLOADS_PATH}/${runId}/${name}`;
  const entries = attachments.map(({ name, sizeBytes }, position) =>
    fileEntry(pathOf(name), sizeBytes, attachmentPieces(attempt.db, { runId, position }, 0, sizeBytes)),
  );
  // So that the agent's `git add -A` does not commit them.
  await unpack(attempt, seat, [fileEntry(`${UPLOADS_PATH}/.gitignore`, 2, [Buffer.from("*\n")]), ...entries], limits);
  return attachments.map(({ name }) => `${WORKSPACE_DIR}/${pathOf(name)}`);
}

export function writeUploads(
  attempt: Attempt,
  seat: SessionComputer,
  files: UploadedFile[],
  limits: Limits,
): Promise<void> {
  return unpack(attempt, seat, uploadEntries(attempt, files, limits), limits);
}
