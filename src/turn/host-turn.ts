import { z } from "zod";
import { abortable } from "../core/abort.js";
import { hasCode, messageOf, TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import { type TurnEvent, turnEventSchema } from "../core/turn.js";
import { bytesIn } from "../queue/attachment-pieces.js";
import { readAttachments } from "../queue/attachments.js";
import type { Attempt } from "../queue/attempt.js";
import { saveNativeId } from "../sessions/records.js";
import type { Expectation } from "./expectation.js";
import type { Turn, TurnAnswer } from "./external-turn.js";

const answerSchema = z.object({
  content: z.string(),
  output: z.unknown().optional(),
  nativeId: z.string().min(1).optional(),
  model: z.string().optional(),
  harnessVersion: z.string().optional(),
});

/** How long an agent that was told to stop may take over it, before its session goes on without it. */
const STOP_GRACE_MS = 5_000;

interface HostAgent extends Expectation {
  requireNativeResume: boolean;
  runTurn(turn: Turn): Promise<TurnAnswer>;
}

async function answerOf(attempt: Attempt, agent: HostAgent, nativeId: string | undefined): Promise<TurnAnswer> {
  const emit = (event: TurnEvent): Promise<void> => {
    const emitting = (async () =>
      attempt.emit(parse(turnEventSchema, event, "harness_failed", "The agent emitted a bad event")))();
    // Fails the turn even if the agent does not await it, which would otherwise end the process.
    emitting.catch((error: Error) => attempt.abort(error));
    return emitting;
  };
  const { runId, request } = attempt.claim;
  const turn = {
    ...attempt.context,
    prompt: request.input,
    attachments: await readAttachments(attempt.db, runId, request.attachments),
    nativeId,
    outputSchema: agent.outputSchema,
    emit,
  } as Turn;
  // Hidden, so that an agent that logs or copies its turn does not carry the database with it.
  Object.defineProperty(turn, "attempt", { value: attempt });
  const running = (async () => agent.runTurn(turn))();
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
export async function runOnHost(attempt: Attempt, agent: HostAgent): Promise<void> {
  const { sessionId, ...point } = attempt.claim;
  if (point.checkpointId) {
    throw new TurnholdError(
      "native_state_missing",
      `The files and conversation of session "${sessionId}" are in a checkpoint. Continue it with a sandbox, or use another session id.`,
    );
  }

  let restarted = false;
  // The agent is handed its attachments' bytes, and may keep them for the whole turn.
  const release = await attempt.holdMemory(bytesIn(point.request.attachments));
  const answer = await attempt
    .step("harness", () =>
      answerOf(attempt, agent, point.nativeId ?? undefined).catch((error: unknown) => {
        if (!point.nativeId || agent.requireNativeResume || !hasCode(error, "native_state_missing")) throw error;
        restarted = true;
        return answerOf(attempt, agent, undefined);
      }),
    )
    .finally(release);
  const completion = await agent.accept(answer);
  if (restarted && completion.metadata.conversation) completion.metadata.conversation.restarted = true;
  const { nativeId } = answer;
  if (!nativeId || nativeId === point.nativeId) return attempt.completePlainly(completion);
  await attempt.complete(completion, (tx) =>
    attempt.tryWrite(tx, "the conversation's id", () => saveNativeId(tx, sessionId, nativeId)),
  );
}
