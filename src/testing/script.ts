import { messageOf } from "../protocol/errors.js";
import type { Usage } from "../protocol/turn.js";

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
  /** The outputs of the current turn's tool calls so far. */
  readonly toolResults: readonly string[];
  /** The tokens that the server reported for this request: zero until it replies, and for an error reply. */
  readonly usage: Usage;
  /** Resolves when the reply has ended or the client has gone. */
  readonly closed: Promise<void>;
}

type Call =
  /** A call to the harness's shell tool. `viaExec` goes through Codex's JavaScript `exec` tool; Claude ignores it. */
  | { shell: string; viaExec?: boolean }
  /** A call to any tool. A string is the input of a free-form tool; `namespace` is for the Responses API. */
  | { tool: string; args: Record<string, unknown> | string; namespace?: string };

type Generation =
  /** A final answer, streamed as several deltas. `stop` ends it at the token limit, or by the provider's filter. */
  | { text: string; stop?: "length" | "filter" }
  | Call
  /** Several calls in one reply. */
  | { parallel: readonly Call[] }
  /** A structured answer, in whichever way the request asked for one. */
  | { output: unknown };

/**
 * What the model does with one request.
 *
 * @example
 * const replies: Reply[] = [{ shell: "ls" }, { text: "Done" }, { status: 429, headers: { "retry-after": "1" } }];
 */
export type Reply =
  /** `reasoning` comes first, signed or encrypted as the API does it. */
  | (Generation & { reasoning?: string })
  /** An HTTP error. */
  | { status: number; message?: string; headers?: Record<string, string> }
  /** A reply whose connection breaks midway. */
  | { cut: true }
  /** A reply that starts, sends `text` if given, and then stays silent until the client goes. */
  | { hang: true; text?: string };

/**
 * Chooses the reply to a request. `undefined` leaves it to the default script.
 *
 * @example
 * const script: Script = ({ prompt }) => (prompt === "fail" ? { status: 500 } : undefined);
 */
export type Script = (request: ModelRequest) => Reply | undefined | Promise<Reply | undefined>;

const TOOL_LINE = /^@ ([\w.-]+)\s*(\{.*)?$/;

function callOn(line: string): Call | undefined {
  if (line.startsWith("$ ")) return { shell: line.slice(2) };
  const [, tool, json = "{}"] = TOOL_LINE.exec(line) ?? [];
  return tool ? { tool, args: JSON.parse(json) } : undefined;
}

/** @internal Has no state, so that any number of conversations, retries and forks can share one server. */
export function defaultScript({ prompt, prompts, toolResults }: ModelRequest): Reply {
  let calls: Call[];
  try {
    calls = prompt.split(/\r?\n/).flatMap((line) => callOn(line) ?? []);
  } catch (error) {
    return { text: `[scripted] After "@ tool", give its arguments as one line of JSON. ${messageOf(error)}` };
  }
  if (calls.length === 0) {
    const echo = prompt.length > 200 ? `${prompt.slice(0, 200).toWellFormed()}…` : prompt;
    return { text: `[scripted] This is turn ${prompts.length}. You said: ${echo}` };
  }
  const next = calls[toolResults.length];
  if (next) return next;
  const [verb, noun] = calls.every((call) => "shell" in call) ? ["Ran", "command"] : ["Made", "call"];
  const outputs = toolResults.map((output) => output.trimEnd()).join("\n");
  return { text: `[scripted] ${verb} ${calls.length} ${noun}${calls.length === 1 ? "" : "s"}:\n${outputs}` };
}
