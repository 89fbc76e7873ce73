import type { AttachmentInfo, RunContext } from "../core/run.js";
import type { JsonSchema, TurnEvent } from "../core/turn.js";

/**
 * What `ExternalAgent.runTurn` is given.
 *
 * @example
 * const greet = ({ prompt, emit }: Turn) => emit({ type: "text", text: `You said: ${prompt}` });
 */
export interface Turn extends RunContext {
  prompt: string;
  /** The run's `images` and `files`. */
  attachments: (AttachmentInfo & { content: Uint8Array })[];
  /** What the session's last completed turn returned as `nativeId`. */
  nativeId?: string;
  /** The shape that the answer must have, if one was asked for. */
  outputSchema?: JsonSchema;
  /** Reports text, tool calls and tokens as they come. Await it, so that a slow database slows the agent. */
  emit(event: TurnEvent): Promise<void>;
}

/**
 * What `ExternalAgent.runTurn` resolves with.
 *
 * @example
 * const answer: TurnAnswer = { content: "Done", nativeId: "thread-7" };
 */
export interface TurnAnswer {
  content: string;
  /** The structured answer. Without it, `content` is read as JSON when there is an `outputSchema`. */
  output?: unknown;
  /** The agent's own id for the conversation. It is stored with the result, and given to the session's next turn. */
  nativeId?: string;
  model?: string;
  harnessVersion?: string;
}
