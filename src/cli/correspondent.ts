import type { Approval } from "../protocol/run.js";
import type { WireEvent } from "../protocol/wire/events.js";
import type { WireRun } from "../protocol/wire/run.js";
import type { AgentFlags } from "./default-agents.js";
import type { InputFlags, Inputs } from "./inputs.js";
import type { RemoteFlags } from "./remote/client.js";

export interface RunRef {
  run_id: string;
  session_id: string;
}

export interface Upload {
  path: string;
  content: File;
  extract?: boolean | undefined;
  ifVersion?: string | undefined;
  executable?: boolean | undefined;
}

/** The agent that a command talks to, in this process or on a server. Aborting a signal cancels the run. */
export interface Correspondent {
  id: string;
  /** Whether a run that does not complete is known to leave nothing behind. */
  rollsBack: boolean;
  send(message: string, inputs: Inputs, sessionId: string | undefined, signal: AbortSignal): AsyncIterable<WireEvent>;
  answer(run: RunRef, approvals: Approval[], signal: AbortSignal): AsyncIterable<WireEvent>;
  cancel(run: RunRef): Promise<WireRun>;
  read(run: RunRef): Promise<WireRun>;
  findPaused(sessionId: string): Promise<WireRun | undefined>;
  upload(sessionId: string, files: Upload[], signal: AbortSignal): AsyncIterable<WireRun>;
}

export type CorrespondentFlags = AgentFlags & RemoteFlags & Pick<InputFlags, "requireSession">;
