import type { Duplex } from "node:stream";
import type { AttachCall } from "../../guest/protocol/services.js";

export interface ForwardedCall {
  sessionId: string;
  /** The session's, as the caller found it. */
  userId?: string | undefined;
  call: AttachCall;
  /** Whether a frozen computer is thawed for it. */
  thaws: boolean;
  /** The edits of an awake one are committed first. */
  saves?: boolean;
}

/** Undefined if this process has no computer of the session that could take the call now. */
export type AttachHere = (forwarded: ForwardedCall, signal: AbortSignal) => Promise<Duplex | undefined>;

/** A channel begins with the call, as a line of JSON. The owner answers with one of these lines, or resets it. */
export const ANSWER = { attached: "attached", noComputer: "no computer" } as const;

export const MAX_LINE_BYTES = 2 ** 20;
