import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { submitRun } from "../../../agents/submission.js";
import { hasCode, TurnholdError } from "../../../core/errors.js";
import { type Approval, isFinal, type Run, type RunStatus } from "../../../core/run.js";
import { type RunHead, readRunOutline } from "../../../queue/records.js";
import { findSession } from "../../../sessions/records.js";
import { firstOf, type TurnFilter, turnsIn } from "../../../sessions/turns.js";
import { choicesIn } from "../../../wire/choices.js";
import { flagField, integerField } from "../../../wire/fields.js";
import { resumeHeadersSchema } from "../../../wire/run-requests.js";
import { owns } from "../../access/caller.js";
import { HttpError, json, noContent } from "../../http/responses.js";
import { type AdmittedCall, jsonAnswer, type ResponseSpec, type Route, route } from "../../http/route.js";
import { reserveFor } from "../json-text.js";
import type { RunTarget } from "../runs/target.js";
import { noSuchSession } from "../sessions/lookup.js";
import { MESSAGE_ID, messageIdOf, pageOfMessages } from "./history.js";
import {
  approvalsIn,
  type ChatRequest,
  chatMessageSchema,
  chatRequestSchema,
  type SentMessage,
  turnIn,
} from "./request.js";
import { chatStream } from "./stream.js";

const REQUEST_ID = "chat_request_id";

const STREAM: ResponseSpec = {
  description: "A UI message stream",
  content: { "text/event-stream": z.looseObject({ type: z.string() }).meta({ id: "UIMessageChunk" }) },
};

const UNFINISHED: RunStatus[] = ["PENDING", "RUNNING", "PAUSED"];

/** The turns of a chat. One that has not begun has none, and another agent's or user's is an error. */
async function* turnsOf(
  target: RunTarget,
  call: AdmittedCall,
  chatId: string,
  filter: TurnFilter,
): AsyncGenerator<Run> {
  const { id } = await target.describe(call);
  const sessionId = call.caller.sessionId ?? chatId;
  const session = await findSession(call.sql, sessionId);
  if (!session) return;
  if (!owns(call.caller, session) || session.componentType !== "agent" || (session.componentId ?? id) !== id)
    throw noSuchSession(sessionId);
  yield* turnsIn(call.sql, sessionId, filter);
}

function turnOf(target: RunTarget, call: AdmittedCall, chatId: string, runId: string): Promise<RunHead> {
  return target.head(call, call.caller.sessionId ?? chatId, runId);
}

const isSameAnswer = (a: Approval, b: Approval): boolean =>
  a.callId === b.callId && a.approved === b.approved && isDeepStrictEqual(a.answers, b.answers);

async function answer(target: RunTarget, call: AdmittedCall, chatId: string, message: SentMessage): Promise<Response> {
  const approvals = approvalsIn(message);
  const answerTo = approvals.at(-1)?.callId;
  if (answerTo === undefined)
    throw new TurnholdError(
      "invalid_request",
      "The last message must be the user's, or answer an approval or a question.",
    );
  const run = await turnOf(target, call, chatId, message.id);
  const queue = await target.context.service.queue();
  try {
    await queue.continue(run.runId, approvals);
  } catch (error) {
    if (!hasCode(error, "run_busy", "invalid_request")) throw error;
    // A retry finds its own answers given, and gets the same stream.
    const given = (await readRunOutline(queue.db, run.runId))?.approvals ?? [];
    if (!approvals.every((sent) => given.some((stored) => isSameAnswer(sent, stored)))) throw error;
  }
  return chatStream(target.context, call, run, { answerTo });
}

async function ask(target: RunTarget, call: AdmittedCall, body: ChatRequest, message: SentMessage): Promise<Run> {
  const { text, files } = turnIn(message);
  const isAgain = body.trigger === "regenerate-message" || body.messageId === message.id;
  const turns = (filter: TurnFilter): AsyncGenerator<Run> => turnsOf(target, call, body.id, filter);
  const isSame = (run: Run): boolean => messageIdOf(run) === message.id;
  const paused = await firstOf(turns({ statuses: ["PAUSED"] }));
  const earlier = isAgain || paused ? await firstOf(turns({ mentioning: message.id }), isSame) : undefined;
  const isRetry = body.request_id !== undefined && earlier?.metadata[REQUEST_ID] === body.request_id;
  if (earlier && (isRetry || (!isFinal(earlier.status) && earlier.input === text))) return earlier;
  if (paused)
    throw new TurnholdError(
      "run_busy",
      "The chat waits for an approval or an answer. Give it, or stop the turn, first.",
    );
  // A failed or cancelled turn was rolled back, so it can simply be asked again.
  if (earlier && (await firstOf(turns({ from: earlier.sessionSeq, statuses: [...UNFINISHED, "COMPLETED"] })))) {
    const remedy = "Send a new message, or first rewind the session to before this one.";
    throw new HttpError(409, `A turn that has taken effect cannot be edited or regenerated. ${remedy}`);
  }
  const { runner, ...ids } = await target.open(call, { ...body, session_id: body.id });
  const key = createHash("sha256").update(JSON.stringify([ids.sessionId, message.id, isAgain && body.request_id]));
  const options = {
    ...ids,
    ...choicesIn(body),
    files,
    workspace: body.workspace,
    metadata: {
      ...body.metadata,
      [MESSAGE_ID]: message.id,
      ...(isAgain && body.request_id && { [REQUEST_ID]: body.request_id }),
    },
    idempotencyKey: isAgain && !body.request_id ? undefined : `chat-${key.digest("hex")}`,
  };
  return (await submitRun(runner, text, options, true)).run;
}

/** An agent's sessions as the Vercel AI SDK's `useChat` sees a chat. */
export function chatRoutes(target: RunTarget): Route[] {
  const { context } = target;
  const shared = { tag: "AI SDK", access: target.access("run") };
  const chat = "/agents/{agent_id}/chat";
  return [
    route(
      {
        ...shared,
        method: "post",
        path: chat,
        operationId: "send_chat_message",
        summary: "Send a message from useChat",
        description: "Starts a run, or answers a paused one. A message's id makes a retry safe.",
        body: chatRequestSchema,
        answers: { 200: STREAM },
        errors: {
          404: "No such agent, or the session is another's, or is required and not there",
          409: "The chat waits for an answer, or the turn to be replaced has taken effect",
          429: "The queue is full. See Retry-After",
        },
      },
      async (call) => {
        const { body } = call;
        const last = body.messages.at(-1) as SentMessage;
        if (last.role !== "user") return answer(target, call, body.id, last);
        return chatStream(context, call, await ask(target, call, body, last), {});
      },
    ),
    route(
      {
        ...shared,
        method: "get",
        path: `${chat}/{chat_id}/stream`,
        operationId: "resume_chat",
        summary: "Resume a chat's answer",
        description:
          "Replays the answer that is under way from its start, or from after Last-Event-ID, and follows it.",
        query: z.object({ run_id: z.string().max(64).optional().describe("This answer, even if it has ended") }),
        headers: resumeHeadersSchema,
        answers: { 200: STREAM, 204: { description: "No answer is under way" } },
      },
      async (call) => {
        const [chatId, runId] = [call.param("chat_id"), call.query.run_id];
        const run = runId
          ? await turnOf(target, call, chatId, runId)
          : await firstOf(turnsOf(target, call, chatId, { statuses: UNFINISHED, oldestFirst: true }));
        return run ? chatStream(context, call, run, { after: call.headers["last-event-id"] }) : noContent();
      },
    ),
    route(
      {
        ...shared,
        method: "get",
        path: `${chat}/{chat_id}/messages`,
        operationId: "get_chat_messages",
        summary: "Get a chat's messages",
        access: target.access("read", "run"),
        query: z.object({
          limit: integerField(1, 1000).default(100).describe("At most this many of the newest turns"),
          before: z.string().max(64).optional().describe("Only turns before the one with this run_id"),
        }),
        answers: { 200: jsonAnswer("The oldest first. Empty for a new chat", z.array(chatMessageSchema)) },
      },
      async (call) => {
        const [chatId, { limit, before }] = [call.param("chat_id"), call.query];
        const next = before ? await turnOf(target, call, chatId, before) : undefined;
        const turns = turnsOf(target, call, chatId, { before: next?.sessionSeq });
        return json(await pageOfMessages(call.sql, turns, limit, next, reserveFor(call)));
      },
    ),
    route(
      {
        ...shared,
        method: "post",
        path: `${chat}/{chat_id}/stop`,
        operationId: "stop_chat",
        summary: "Stop a chat's unfinished turns",
        description:
          "Interrupts them, so that a turn in a sandbox keeps its work. One with nothing to commit is cancelled.",
        query: z.object({ discard: flagField.default(false).describe("Cancel them instead, which rolls them back") }),
        answers: { 200: jsonAnswer("Asked for", z.object({})) },
      },
      async (call) => {
        const queue = await context.service.queue();
        // The last first, so that stopping a run does not start the one behind it.
        for await (const { runId } of turnsOf(target, call, call.param("chat_id"), { statuses: UNFINISHED }))
          await (call.query.discard ? queue.requestCancel(runId) : queue.requestInterrupt(runId));
        return json({});
      },
    ),
  ];
}
