import { z } from "zod";
import { abortable } from "../core/abort.js";
import { hasCode, messageOf, TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import { type TurnEvent, turnEventSchema } from "../core/turn.js";
import { bytesIn, readAttachments } from "../queue/attachments.js";
import type { Attempt } from "../queue/attempt.js";
import { commit } from "./commit.js";
import type { Turn, TurnAnswer } from "./external-turn.js";
import { acceptAnswer, type OutputCheck } from "./output-check.js";
import { deniedPlan, proposePlan } from "./plan.js";

const answerSchema = z.object({
  content: z.string(),
  output: z.unknown().optional(),
  nativeId: z.string().min(1).optional(),
  model: z.string().optional(),
  harnessVersion: z.string().optional(),
});

/** How long an agent that was told to stop may take over it, before its session goes on without it. */
const STOP_GRACE_MS = 5_000;

/** What a pause for a plan saves. */
interface SavedPlan {
  nativeId: string | undefined;
}

export interface HostAgent {
  requireNativeResume: boolean;
  runTurn(turn: Turn, attempt: Attempt): Promise<TurnAnswer>;
}

async function answerOf(attempt: Attempt, agent: HostAgent, nativeId: string | undefined): Promise<TurnAnswer> {
  const emit = (event: TurnEvent): Promise<void> => {
    const emitting = (async () =>
      attempt.report.emit(parse(turnEventSchema, event, "harness_failed", "The agent emitted a bad event")))();
    // Fails the turn even if the agent does not await it, which would otherwise end the process.
    emitting.catch((error: Error) => attempt.abort(error));
    return emitting;
  };
  const { runId, request } = attempt.claim;
  const turn: Turn = {
    ...attempt.context,
    prompt: request.input,
    attachments: await readAttachments(attempt.db, runId, request.attachments),
    nativeId,
    outputSchema: request.outputSchema,
    emit,
  };
  const running = (async () => agent.runTurn(turn, attempt))();
  try {
    return parse(
      answerSchema,
      await abortable(running, attempt.signal),
      "harness_failed",
      "The agent gave a bad answer",
    );
  } catch (error) {
    await abortable(running, AbortSignal.timeout(STOP_GRACE_MS)).catch(() => {});
    throw error instanceof TurnholdError
      ? error
      : new TurnholdError("harness_failed", messageOf(error), { cause: error });
  }
}

/** A turn without a sandbox. Only its result and its conversation's id are committed; its files are not. */
export async function runOnHost(attempt: Attempt, agent: HostAgent, output: OutputCheck | undefined): Promise<void> {
  const { sessionId, ...point } = attempt.claim;
  if (point.checkpointId) {
    throw new TurnholdError(
      "native_state_missing",
      `The files and conversation of session "${sessionId}" are in a checkpoint. Continue it with a sandbox, or use another session id.`,
    );
  }

  const planned = point.saved as SavedPlan | null;
  const denied = deniedPlan(attempt);
  if (denied) return void (await commit(attempt, { result: denied }, { nativeId: planned?.nativeId }));
  let restarted = false;
  // The agent is handed its attachments' bytes, and may keep them for the whole turn.
  const release = await attempt.memory.hold(bytesIn(point.request.attachments));
  const answer = await attempt
    .step("harness", () =>
      answerOf(attempt, agent, planned?.nativeId ?? point.nativeId ?? undefined).catch((error: unknown) => {
        // A new conversation would not know the plan that it is told to carry out.
        if (!point.nativeId || planned || agent.requireNativeResume || !hasCode(error, "native_state_missing"))
          throw error;
        restarted = true;
        return answerOf(attempt, agent, undefined);
      }),
    )
    .finally(release);
  const { nativeId } = answer;
  if (attempt.isPlanning) {
    const saved: SavedPlan = { nativeId };
    return void (await commit(attempt, { pendingApprovals: [proposePlan(attempt, answer.content)], saved }));
  }
  const result = await acceptAnswer(answer, output);
  if (restarted && result.metadata?.conversation) result.metadata.conversation.restarted = true;
  await commit(attempt, { result }, nativeId && nativeId !== point.nativeId ? { nativeId } : undefined);
}
