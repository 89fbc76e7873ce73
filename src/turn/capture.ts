import type { Conversation, StagedCheckpoint, WritingAttempt } from "../checkpoint/checkpoint.js";
import type { WarmTerms } from "../computers/records.js";
import { hasResidents } from "../computers/session-computer.js";
import { transfer } from "../computers/transfer.js";
import { TurnholdError } from "../core/errors.js";
import type { PendingApproval, SandboxMetadata } from "../core/run.js";
import type { RequestedCall } from "../core/turn.js";
import type { Sql } from "../db/sql.js";
import { HARNESSES } from "../harness/definitions.js";
import type { Attempt } from "../queue/attempt.js";
import type { RunResult } from "../queue/records.js";
import type { Savepoint } from "../queue/savepoint.js";
import { uploadIdsOf } from "../queue/uploads.js";
import type { Publication } from "../sessions/publish.js";
import { pendingOf } from "./approval-rule.js";
import type { Changes } from "./changes.js";
import { commit } from "./commit.js";
import { compareDrafts } from "./draft-conflicts.js";
import { proposePlan } from "./plan.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

const MAX_TMP_ENTRIES = 1_000_000;

interface CaptureOptions {
  /** For a turn that goes on in another computer. */
  withTmp?: boolean;
  /** For `captureBase`. */
  onlyTracked?: boolean;
  signal?: AbortSignal;
  /** Called once the guest has sent everything, which is before all of it is stored. */
  onRead?: (() => void) | undefined;
}

/** Refuses a conversation other than the one that the computer was given. */
export function conversationOf(
  { agent, computer }: SandboxTurn,
  { harnessVersion, nativeId }: Omit<Conversation, "harness">,
): Conversation {
  if (nativeId === (computer.checkpoint?.conversation?.nativeId ?? nativeId))
    return { harness: agent.harness.settings.kind, harnessVersion, nativeId };
  throw new TurnholdError(
    "native_state_missing",
    "The harness left the session's conversation for a new one, so the turn was rolled back. To start afresh, use a new session.",
  );
}

export function writerOf(attempt: Attempt): WritingAttempt {
  const { runId, sessionId, attempt: number } = attempt.claim;
  return { runId, sessionId, attempt: number, write: (work) => attempt.write(work) };
}

/** Verifies and stores what the computer holds. Of a turn that is planning, only the harness's state is new. */
export function capture(
  { attempt, agent, computer }: SandboxTurn,
  conversation?: Conversation,
  { withTmp = false, onlyTracked, signal = attempt.signal, onRead }: CaptureOptions = {},
): Promise<StagedCheckpoint> {
  const keepsFiles = attempt.isPlanning && conversation !== undefined;
  const tmp =
    withTmp && !keepsFiles ? { maxBytes: agent.provider.maxMemoryBytes, maxEntries: MAX_TMP_ENTRIES } : undefined;
  const limits = { ...agent.checkpoints.captureLimits, tmp };
  const base = computer.checkpoint;
  async function* read(): AsyncGenerator<Uint8Array> {
    yield* computer.guest.capture(
      { full: false, limits, keepsFiles, onlyTracked, baseRoot: base?.root ?? null },
      signal,
    );
    onRead?.();
  }
  const recorded = { base, conversation, services: computer.declared ?? base?.services };
  const receive = (stream: AsyncIterable<Uint8Array>): Promise<StagedCheckpoint> =>
    agent.checkpoints.receive({ stream, limits, keepsFiles, ...recorded, writer: writerOf(attempt), signal });
  return transfer(attempt, read(), receive, signal);
}

interface Captured {
  kind: "turn" | "upload" | "push" | "sync" | "edit" | "exec";
  answer: Partial<RunResult>;
  staged: StagedCheckpoint;
  /** From `captureBase`: the session's base from this checkpoint on. */
  base?: StagedCheckpoint | undefined;
  changes: Changes;
  /** What the computer holds in memory, by the guest's own account. */
  memoryBytes?: number;
  /** For an edit, whose computer no run has, and which leaves it as it is. */
  precondition?: (tx: Sql) => Promise<void>;
}

/** Completes the run with the capture as its session's recovery point. Gives the terms on which the computer stays. */
export async function commitCapture(turn: SandboxTurn, captured: Captured): Promise<WarmTerms | undefined> {
  const { attempt, agent, computer } = turn;
  const { kind, answer, staged, base, changes, memoryBytes = 0, precondition } = captured;
  const metadata = { ...answer.metadata, sandbox: sandboxMetadata(turn, staged) };
  const checkpoint = {
    checkpoints: agent.checkpoints,
    staged,
    kind,
    base,
    outputs: changes.outputs,
    announce: agent.announce,
    drafts: await compareDrafts(attempt, agent.checkpoints, staged, kind),
  };
  // A computer that has planned may hold changes that its checkpoint does not.
  const warm =
    attempt.isPlanning || precondition
      ? undefined
      : agent.computers.warmTerms(computer, Math.max(memoryBytes, staged.bytes));
  const writes = { precondition, checkpoint, warm, usedUploads: uploadIdsOf(attempt.claim.request) };
  const { isWarm } = await commit(attempt, { result: { ...answer, ...changes.files, metadata } }, writes);
  computer.checkpoint = staged.checkpoint;
  computer.declared = undefined;
  if (kind === "turn") computer.lastTurnId = staged.id;
  if (base) computer.base = undefined;
  return isWarm ? warm : undefined;
}

/** Pauses the run with a capture of its own. The recovery point stays, so a cancel still rolls the whole turn back. */
async function pause(
  turn: SandboxTurn,
  pending: PendingApproval,
  at: Partial<Savepoint>,
  conversation: Conversation,
): Promise<WarmTerms | undefined> {
  const { attempt, agent, computer } = turn;
  const staged = await attempt.step("capture", () => capture(turn, conversation, { withTmp: true }));
  const saved: Savepoint = { checkpointId: staged.id, steerIds: [...attempt.report.progress.steersRead.keys()], ...at };
  const checkpoint: Publication = { checkpoints: agent.checkpoints, staged, kind: "savepoint" };
  // For its services and terminals. One that has planned may hold changes that its savepoint does not.
  const stays = hasResidents(computer) && !attempt.isPlanning;
  const warm = stays ? agent.computers.warmTerms(computer, staged.bytes) : undefined;
  const { isWarm } = await commit(attempt, { pendingApprovals: [pending], saved }, { checkpoint, warm });
  Object.assign(computer, { checkpoint: staged.checkpoint, declared: undefined, savepointOf: attempt.claim.runId });
  return isWarm ? warm : undefined;
}

/** At a call that needs an approval, or asks the user. */
export function pauseAt(
  turn: SandboxTurn,
  call: RequestedCall,
  conversation: Conversation,
): Promise<WarmTerms | undefined> {
  const pending = pendingOf(HARNESSES[turn.agent.harness.settings.kind], call);
  return pause(turn, pending, { call, plan: turn.attempt.isPlanning ? "underway" : undefined }, conversation);
}

export function pauseWithPlan(
  turn: SandboxTurn,
  plan: string,
  conversation: Conversation,
): Promise<WarmTerms | undefined> {
  return pause(turn, proposePlan(turn.attempt, plan), { plan: "made" }, conversation);
}

function sandboxMetadata({ agent, computer }: SandboxTurn, staged: StagedCheckpoint): SandboxMetadata {
  return {
    provider: agent.provider.kind,
    resumed: computer.resumed,
    generation: computer.generation,
    checkpointId: staged.id,
    checkpointBytes: staged.bytes,
    storedBytes: staged.storedBytes,
    skippedFiles: staged.skipped,
    skippedFileCount: staged.skippedCount,
  };
}
