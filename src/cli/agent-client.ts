import type { RunRef } from "../client/types.js";
import type { Approval } from "../core/run.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { WireRun } from "../wire/run.js";
import type { AgentFlags } from "./default-agents.js";
import type { InputFlags, Inputs } from "./inputs.js";
import type { RemoteFlags } from "./remote/client.js";

export interface FileToUpload {
  path: string;
  content: File;
  extract?: boolean | undefined;
  ifVersion?: string | undefined;
  executable?: boolean | undefined;
}

/** The agent that a command talks to, in this process or on a server. Aborting a signal cancels the run. */
export interface AgentClient {
  id: string;
  /** Whether a run that does not complete is known to leave nothing behind. */
  rollsBack: boolean;
  send(message: string, inputs: Inputs, sessionId: string | undefined, signal: AbortSignal): AsyncIterable<WireEvent>;
  answer(run: RunRef, approvals: Approval[], signal: AbortSignal): AsyncIterable<WireEvent>;
  cancel(run: RunRef): Promise<WireRun>;
  read(run: RunRef): Promise<WireRun>;
  findPaused(sessionId: string): Promise<WireRun | undefined>;
  upload(sessionId: string, files: FileToUpload[], signal: AbortSignal): Promise<WireRun>;
}

export type AgentClientFlags = AgentFlags & RemoteFlags & Pick<InputFlags, "requireSession">;
