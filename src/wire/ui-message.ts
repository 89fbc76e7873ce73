/** The part of the Vercel AI SDK's UI message protocol that the chat routes speak, written out so as not to need `ai`. */

import type { ErrorCode } from "../core/errors.js";
import type { WorkspaceProgress } from "../core/git.js";
import type { Answers } from "../core/questions.js";
import type { RunStatus, StopReason } from "../core/run.js";
import type { Todo } from "../core/turn.js";
import type { WireSteer } from "./steers.js";

/**
 * On each message of a chat.
 *
 * @example
 * const failed = messages.filter(({ metadata }) => metadata.status === "ERROR");
 */
export interface ChatMetadata {
  run_id: string;
  status: RunStatus;
  /** With the status `COMPLETED`: the turn was stopped and its unfinished work was kept, or its plan was denied. */
  stop_reason?: StopReason;
  /** The turn ended before it had read a steering message, which has become this run. Read the chat's messages again. */
  followed_by?: string | undefined;
  error?: { code: ErrorCode; message: string };
  usage?: { input_tokens: number; output_tokens: number };
  /** What a completed turn fell short of, such as a process that was killed. */
  warnings?: string[];
}

/** The SDK must neither run these calls nor expect to know the tools. */
type ServerTool = { toolCallId: string; dynamic: true; providerExecuted: true };

export type RetryPart = { type: "data-retry"; data: { attempt: number; reason: string } };

/** Takes this many UTF-16 units off the end of the text parts before it. */
export type RetractionPart = { type: "data-retraction"; data: { length: number } };

/** The turn went on from a savepoint. These calls before it are void, as are the parts with these ids. A handover has no `reason`. */
export type ResumePart = {
  type: "data-resume";
  data: { attempt: number; void_tool_calls: string[]; void_parts?: string[]; reason?: string };
};

/** On what a subagent does: the call that started it. */
type BySubagent = { parent_call_id?: string | undefined };

/** The SDK replaces the part that has the same id. */
export type DetailPart = { id: string } & (
  | { type: "data-todos"; data: { todos: Todo[] } & BySubagent }
  | { type: "data-usage"; data: { input_tokens: number; output_tokens: number } }
  | { type: "data-compaction"; data: { status: "started" | "completed" | "stopped" } & BySubagent }
  | { type: "data-steer"; data: WireSteer }
  | { type: "data-push-refused"; data: { url: string; ref?: string | undefined; reason: string } }
);

/** `said` marks a subagent's text, which is no part of the answer either. */
type Reasoning = { id: string; providerMetadata?: { turnhold: { parent_call_id: string; said?: true } } };

export type ReasoningPart = { type: "reasoning"; text: string; state: "done" } & Reasoning;

export type DetailChunk =
  | ({ type: "reasoning-start" } & Reasoning)
  | { type: "reasoning-delta"; id: string; delta: string }
  | { type: "reasoning-end"; id: string }
  | DetailPart;

type ToolMetadata = { parent_call_id?: string; answers?: Answers };

export interface ChatToolCall {
  toolCallId: string;
  toolName: string;
  input: unknown;
  toolMetadata?: ToolMetadata;
}

/** How a call ended well. Questions have their answers in words as the output, and by id beside it. */
export interface ChatToolOutput {
  output: string;
  toolMetadata?: ToolMetadata;
}

/** One for each outage of the model: the SDK replaces the part that has the same id. */
type ModelRetryPart = {
  type: "data-model-retry";
  id: string;
  data: { retry: number; delay_seconds: number; reason: string };
};

export type ChatChunk =
  | { type: "start"; messageId: string; messageMetadata: ChatMetadata }
  | { type: "start-step" | "finish-step" }
  | { type: "text-start" | "text-end"; id: string }
  | { type: "text-delta"; id: string; delta: string }
  /** Questions that wait are the one call that the page is to carry out. */
  | ({ type: "tool-input-available"; dynamic: true; providerExecuted: boolean } & ChatToolCall)
  | ({ type: "tool-output-available"; preliminary?: true } & ChatToolOutput & ServerTool)
  | ({ type: "tool-output-error"; errorText: string } & ServerTool)
  | { type: "tool-approval-request"; toolCallId: string; approvalId: string }
  | { type: "tool-output-denied"; toolCallId: string }
  | DetailChunk
  | RetryPart
  | RetractionPart
  | ResumePart
  | ModelRetryPart
  /** The SDK gives it to `onData`, and keeps it out of the message. */
  | { type: "data-progress"; data: WorkspaceProgress; transient: true }
  | { type: "data-exec-output"; data: { stream: "stdout" | "stderr"; output: string }; transient: true }
  | { type: "message-metadata"; messageMetadata: ChatMetadata }
  | { type: "finish"; finishReason: "stop" | "tool-calls" | "other" }
  | { type: "abort"; reason: string }
  | { type: "error"; errorText: string };

type Answer<Approved> = { id: string; approved: Approved; reason?: string };

export type ToolState =
  | { state: "input-available" }
  | { state: "approval-requested"; approval: { id: string } }
  | { state: "output-available"; output: string; approval?: Answer<true> }
  | { state: "output-error"; errorText: string; approval?: Answer<true> }
  | { state: "output-denied"; approval: Answer<false> };

export type ChatPart =
  | { type: "step-start" }
  | { type: "text"; text: string; state?: "done" }
  | { type: "data-attachment"; data: { name: string; media_type: string; size_bytes: number } }
  | ReasoningPart
  | DetailPart
  | ({ type: "dynamic-tool"; providerExecuted: boolean } & ChatToolCall & ToolState);

/**
 * Fits the SDK's `UIMessage`.
 *
 * @example
 * const textOf = ({ parts }: ChatMessage) => parts.map((part) => (part.type === "text" ? part.text : "")).join("");
 */
export interface ChatMessage {
  id: string;
  role: "user" | "assistant";
  metadata: ChatMetadata;
  parts: ChatPart[];
}
