import type { Terminal, TerminalOptions } from "../client/index.js";
import type { RunRef } from "../client/types.js";
import type { RunChoices } from "../core/choices.js";
import type { Approval, RunStatus } from "../core/run.js";
import type { ServiceDefinition } from "../core/service.js";
import type { ExecOperation, PushOperation, SyncOperation } from "../core/workspace.js";
import type { WireEnvironment } from "../wire/environments.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { WireRun } from "../wire/run.js";
import type { WireService } from "../wire/services.js";
import type { AgentFlags } from "./default-agents.js";
import type { InputFlags, Inputs } from "./inputs.js";
import type { TurnStop } from "./interrupt.js";
import type { RemoteFlags } from "./remote/client.js";
import type { OperationEnd, SessionHandle } from "./sessions/source.js";

export interface FileToUpload {
  path: string;
  content: File;
  extract?: boolean | undefined;
  ifVersion?: string | undefined;
  executable?: boolean | undefined;
}

export type GitRequest = PushOperation | SyncOperation;

export interface BuildSource {
  repository: string;
  ref?: string | undefined;
  setup?: string | undefined;
}

/** One session's services. */
export interface ServicesHandle {
  /** Whether their computer stays when this command has ended. */
  outliveCommand: boolean;
  list(): Promise<WireService[]>;
  /** Null removes it. Aborting the signal cancels the run. */
  change(name: string, service: ServiceDefinition | null, signal: AbortSignal): Promise<OperationEnd>;
  log(name: string, options: { follow: boolean; signal: AbortSignal }): AsyncIterable<string>;
}

/** The values that a run may choose. Where there is no list, any may be tried. */
export type AllowedChoices = Partial<Record<"model" | "effort" | "mode", readonly string[]>>;

/** The agent that a command talks to, in this process or on a server. */
export interface AgentClient {
  id: string;
  /** Whether a run that does not complete is known to leave nothing behind. */
  rollsBack: boolean;
  /** It is a server's, so its computers outlast this command. */
  isServed: boolean;
  /** The flags that a later command has to repeat to have this agent. */
  flags: AgentClientFlags;
  allowedChoices(): Promise<AllowedChoices>;
  send(
    message: string,
    inputs: Inputs & RunChoices,
    sessionId: string | undefined,
    stop: TurnStop,
  ): AsyncIterable<WireEvent>;
  /** If the message came too late, it is a new run, whose id is `steerId`. Should the run never read it, it becomes that. */
  steer(run: RunRef, message: string, files?: File[]): Promise<{ steerId: string; steered: boolean }>;
  /** The events of a run that a steering message has become. */
  follow(run: RunRef, stop: TurnStop): AsyncIterable<WireEvent>;
  answer(run: RunRef, approvals: Approval[], stop: TurnStop): AsyncIterable<WireEvent>;
  /** The events of the new run that goes on from this one. */
  retry(run: RunRef, maxTokens: number | undefined, stop: TurnStop): AsyncIterable<WireEvent>;
  /** Interrupts a run, or cancels it if or when `cancel` is aborted. Resolves with it once it is final. */
  end(run: RunRef, cancel: AbortSignal): Promise<WireRun>;
  read(run: RunRef): Promise<WireRun>;
  /** The oldest of a session's runs that has one of these statuses. */
  findFirst(sessionId: string, statuses: RunStatus[]): Promise<WireRun | undefined>;
  session(sessionId: string): Promise<SessionHandle>;
  terminal(sessionId: string, options: TerminalOptions): Promise<Terminal>;
  /** Aborting the signal cancels its run. */
  upload(sessionId: string, files: FileToUpload[], signal: AbortSignal): Promise<WireRun>;
  /** The same for a push or a sync. */
  git(sessionId: string, request: GitRequest, signal: AbortSignal): Promise<WireRun>;
  services(sessionId: string): ServicesHandle;
  /** The events of a command's run. */
  exec(sessionId: string, request: Omit<ExecOperation, "kind">, stop: TurnStop): AsyncIterable<WireEvent>;
  /** Resolves once the environment is ready. A failed build rejects, or is given as `failed`. The signal ends the wait. */
  prepare(source: BuildSource, onEvent: (event: WireEvent) => void, signal: AbortSignal): Promise<WireEnvironment>;
}

export type AgentClientFlags = AgentFlags & RemoteFlags & Pick<InputFlags, "requireSession">;
