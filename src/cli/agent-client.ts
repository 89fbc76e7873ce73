import type { RunRef } from "../client/types.js";
import type { Approval } from "../core/run.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { WireRun } from "../wire/run.js";
import type { AgentFlags } from "./default-agents.js";
import type { InputFlags, Inputs } from "./inputs.js";
import type { TurnStop } from "./interrupt.js";
import type { RemoteFlags } from "./remote/client.js";
import type { SessionHandle } from "./sessions/source.js";

export interface FileToUpload {
  path: string;
  content: File;
  extract?: boolean | undefined;
  ifVersion?: string | undefined;
  executable?: boolean | undefined;
}

/** The agent that a command talks to, in this process or on a server. */
export interface AgentClient {
  id: string;
  /** Whether a run that does not complete is known to leave nothing behind. */
  rollsBack: boolean;
  send(message: string, inputs: Inputs, sessionId: string | undefined, stop: TurnStop): AsyncIterable<WireEvent>;
  answer(run: RunRef, approvals: Approval[], stop: TurnStop): AsyncIterable<WireEvent>;
  /** The events of the new run that goes on from this one. */
  retry(run: RunRef, maxTokens: number | undefined, stop: TurnStop): AsyncIterable<WireEvent>;
  /** Ends a paused run in the way that `stop` asks, and resolves with it once it is final. */
  endPaused(run: RunRef, stop: TurnStop): Promise<WireRun>;
  read(run: RunRef): Promise<WireRun>;
  findPaused(sessionId: string): Promise<WireRun | undefined>;
  session(sessionId: string): Promise<SessionHandle>;
  /** Aborting the signal cancels its run. */
  upload(sessionId: string, files: FileToUpload[], signal: AbortSignal): Promise<WireRun>;
}

export type AgentClientFlags = AgentFlags & RemoteFlags & Pick<InputFlags, "requireSession">;
