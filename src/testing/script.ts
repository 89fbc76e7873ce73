import type { Todo, Usage } from "../core/turn.js";

/**
 * One request to the scripted model, as it arrived and as a script wants to read it.
 *
 * @example
 * expect(model.requests.at(-1)?.prompts).toEqual(["first turn", "second turn"]);
 */
export interface ModelRequest {
  readonly api: "messages" | "responses" | "gemini";
  /** With the query string. */
  readonly path: string;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  /** The body's text. */
  readonly raw: string;
  readonly body: Readonly<Record<string, unknown>>;
  /** The user's text of the current turn, without the reminders and context that a harness adds. */
  readonly prompt: string;
  /** Every user prompt in the history, oldest first. The last is `prompt`. */
  readonly prompts: readonly string[];
  /** The outputs of the current turn's finished tool calls. */
  readonly toolResults: readonly string[];
  /** What the model was told since the prompt: each `<turn_note>`, `<task-notification>` and Stop hook's feedback. */
  readonly notes: readonly string[];
  /** The harness asks for a summary to replace the conversation with. */
  readonly compaction: boolean;
  /** The tokens that the server reported for this request: zero until it replies, and for an error reply. */
  readonly usage: Usage;
  /** Resolves when the reply has ended or the client has gone. */
  readonly closed: Promise<void>;
}

/**
 * A request beside the conversation: a token count, Codex's web search, or `/responses/compact`.
 *
 * @example
 * expect(model.sideRequests.map(({ kind }) => kind)).toEqual(["search"]);
 */
export interface SideRequest extends Pick<ModelRequest, "api" | "path" | "headers" | "raw" | "body" | "usage"> {
  readonly kind: "countTokens" | "search" | "compact";
}

/**
 * A request that the real API would refuse, and so was refused. No script sees it.
 *
 * @example
 * expect(model.refusedRequests).toEqual([]);
 */
export interface RefusedRequest extends Pick<ModelRequest, "api" | "path" | "headers" | "raw" | "body"> {
  readonly status: number;
  readonly message: string;
}

/**
 * How fast the model answers. What is left out takes no time.
 *
 * @example
 * const pace: Pace = { firstTokenMs: 800, tokensPerSecond: 60 };
 */
export interface Pace {
  firstTokenMs?: number;
  tokensPerSecond?: number;
}

/** Without `timeout` or `background`, the model waits for the command to end before the script is asked again. */
export interface ShellCall {
  shell: string;
  /** Milliseconds after which the tool hands a running command back, and the script is asked again. */
  timeout?: number;
  /** Leaves the command running, and the script is asked again at once. */
  background?: boolean;
  /** Goes through Codex's JavaScript `exec` tool. Claude ignores it. */
  viaExec?: boolean;
}

export type ScriptedCall =
  | ShellCall
  /** Asks the user, with the harness's own tool. */
  | { ask: readonly { text: string; options: readonly string[]; multiple?: boolean }[] }
  /** Sets the to-do list, with the harness's own tool. */
  | { todos: readonly Todo[] }
  /** A call to any tool. A string is the input of a free-form tool; `namespace` is for the Responses API. */
  | { tool: string; args: Record<string, unknown> | string; namespace?: string };

/** `phase` is for the Responses API, which tells a remark on the way from the answer. */
export type Message = { text: string; phase?: "commentary" | "final_answer" };

export type Generation = (
  | Message
  | ScriptedCall
  /** Several calls in one reply. */
  | { parallel: readonly ScriptedCall[] }
  /** Messages and calls in one reply, in this order. */
  | { parts: readonly (Message | ScriptedCall)[] }
  /** A structured answer, in whichever way the request asked for one. */
  | { output: unknown }
) & {
  /** Comes first, signed or encrypted as the API does it. */
  reasoning?: string;
  /** Ends the reply at the token limit, or by the provider's filter. */
  stop?: "length" | "filter";
};

/** An error that each API reports with a status, a type and a code of its own. */
export type ErrorName = "contextTooLong" | "quota" | "rateLimit" | "overloaded" | "server";

export type ErrorReply = ({ status: number } | { error: ErrorName }) & {
  message?: string;
  type?: string;
  code?: string;
  headers?: Record<string, string>;
};

export type Fault =
  /** A stream that starts with 200, sends `text` if given, and ends in an error event. */
  | { streamError: ErrorName; text?: string; message?: string }
  /** A reply whose connection breaks after `text`. */
  | { cut: true; text?: string }
  /** A reply that starts, sends `text` if given, and then stays silent until the client goes. */
  | { hang: true; text?: string };

/**
 * What the model does with one request.
 *
 * @example
 * const replies: Reply[] = [{ shell: "ls" }, { text: "Done" }, { status: 429, headers: { "retry-after": "1" } }];
 */
export type Reply = (Generation | ErrorReply | Fault) & { pace?: Pace };

/**
 * Chooses the reply to a request. `undefined` leaves it to the default script.
 *
 * @example
 * const script: Script = ({ prompt }) => (prompt === "fail" ? { status: 500 } : undefined);
 */
export type Script = (request: ModelRequest) => Reply | undefined | Promise<Reply | undefined>;

/** `tokens` is a count's result, and `text` a search's. */
export type SideReply = ErrorReply | { tokens?: number; text?: string };

/**
 * Chooses the reply to a side request. `undefined` gives a made-up success.
 *
 * @example
 * const sideScript: SideScript = ({ kind }) => (kind === "countTokens" ? { status: 403 } : undefined);
 */
export type SideScript = (request: SideRequest) => SideReply | undefined | Promise<SideReply | undefined>;
