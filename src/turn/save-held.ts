import { releasePacks } from "../checkpoint/collect.js";
import type { RequestedCall } from "../core/turn.js";
import type { HoldReply } from "../guest/protocol/messages.js";
import type { Attempt } from "../queue/attempt.js";
import { leaseLost } from "../queue/lease.js";
import { forgetOutsideCalls } from "../queue/outside-calls.js";
import type { MidTurn, Savepoint } from "../queue/savepoint.js";
import { readProgress, savepointIn, storeSavepoint } from "../queue/savepoint.js";
import { publishCheckpoint } from "../sessions/publish.js";
import { capture, conversationOf } from "./capture.js";
import { replyCallOf } from "./outside.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

interface Saving {
  /** What a reply that is still open has said so far. */
  cutText: string;
  waiting: RequestedCall | undefined;
  /** The outside calls whose results the conversation now holds. */
  answered: string[];
  signal: AbortSignal;
  onRead: (() => void) | undefined;
}

/** Makes a computer whose processes are held the run's savepoint. The run must have taken all of the guest's events. */
export async function saveHeld(turn: SandboxTurn, held: HoldReply, saving: Saving): Promise<void> {
  const { attempt, agent, computer } = turn;
  const { runId } = attempt.claim;
  const { answered, signal, onRead } = saving;
  const midTurn = midTurnOf(attempt, held, saving);
  const staged = await capture(turn, conversationOf(turn, held.conversation), { withTmp: true, signal, onRead });
  await attempt.report.events.drain();
  // Events are dropped once the lease has lapsed, though the fence may still hold. No reader could follow from here.
  if (!attempt.lease.held) throw leaseLost();
  const steerIds = Object.keys(midTurn.progress.steersRead ?? {});
  const savepoint: Savepoint = {
    checkpointId: staged.id,
    midTurn,
    steerIds,
    plan: attempt.isPlanning ? "underway" : undefined,
  };
  let inDoubt = false;
  await attempt.writeDespiteOutage(async (tx) => {
    if (inDoubt && savepointIn((await readProgress(tx, runId)).saved)?.checkpointId === staged.id) return;
    inDoubt = true;
    await publishCheckpoint(tx, { checkpoints: agent.checkpoints, staged, kind: "savepoint" });
    await storeSavepoint(tx, runId, savepoint, attempt.spent);
    if (staged.storedBytes > 0) await releasePacks(tx, staged);
    if (answered.length > 0) await forgetOutsideCalls(tx, runId, answered);
  });
  attempt.savepoint = savepoint;
  computer.checkpoint = staged.checkpoint;
}

function midTurnOf({ report, savepoint, steering }: Attempt, held: HoldReply, { cutText, waiting }: Saving): MidTurn {
  const steersRead = steering.readIn(held.steerIds);
  const { content, tools, todos, plan, metadata } = report.result();
  // Claude Code shows a cut call that it had deferred only as one whose result is missing.
  const approved = report.progress.openCalls.filter(({ id }) => id === savepoint?.call?.id).map(replyCallOf);
  return {
    eventCount: report.events.count,
    progress: { content, tools, todos, plan, steersRead, metadata: { warnings: metadata.warnings } },
    answer: answerBefore(cutText, held.answer),
    running: [...approved.map(({ name, input }) => `${name}: ${input}`), ...held.running],
    waiting,
  };
}

/** A reply that is cut off is given again, so its beginning is no part of the answer. */
function answerBefore(unfinished: string, answer: string): string {
  const cut = unfinished.trimStart();
  if (cut.endsWith(answer)) return "";
  return cut && answer.endsWith(cut) ? answer.slice(0, -cut.length).trimEnd() : answer;
}
