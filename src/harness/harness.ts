import type { EmitTurnEvent } from "../core/turn.js";
import type { SharedSettings } from "./settings.js";
import type { ConversationInfo, TurnHost, TurnRequest, TurnResult } from "./turn.js";
import type { Work } from "./unfinished-work.js";

/** A process of the computer that is no descendant of the harness. */
export interface Orphan {
  pid: number;
  command: string;
}

/** Where a harness runs. Fixed for the life of the adapter; all that can change is in each {@link TurnRequest}. */
export interface HarnessPlace {
  /** Inside a computer: tools run without asking by default, and the files of the workspace and of HOME are read. */
  sandboxed: boolean;
  cwd: string;
  /** The whole environment of the harness process, before the adapter adds its own values. */
  env: Record<string, string | undefined>;
  /** CLAUDE_CONFIG_DIR or CODEX_HOME, created if need be. Absent on the host, where `env` decides. */
  stateDir?: string;
  /** Inside a computer, where all of them end with the turn. Those of services and terminals are not among them. */
  orphans?(harnessPid: number | undefined): Orphan[];
}

export interface ComputerDirs {
  cwd: string;
  home: string;
  stateDir: string;
}

/** Undefined on the host. */
export function computerDirs({
  sandboxed,
  cwd,
  env: { HOME: home },
  stateDir,
}: HarnessPlace): ComputerDirs | undefined {
  return sandboxed && home && stateDir ? { cwd, home, stateDir } : undefined;
}

/** How far the running turn has come, or the last one came. */
export interface TurnState {
  /** Undefined until the harness has said which it is. */
  conversation?: ConversationInfo | undefined;
  /** What has been said by way of an answer. */
  answer: string;
  hasOpenCalls: boolean;
  /** The id that the main conversation's latest message has in the transcript. */
  lastMessageId?: string | undefined;
}

/** One conversation with one harness. Its process starts with the first turn and lives on between turns. */
export interface Harness<Settings extends SharedSettings = SharedSettings> {
  /**
   * Runs one turn. Rejects with a `TurnholdError`, or with the signal's reason once the harness has been interrupted.
   * A request that the live process cannot serve (other settings, key or conversation) restarts it.
   */
  turn(request: TurnRequest<Settings>, emit: EmitTurnEvent, signal: AbortSignal, host?: TurnHost): Promise<TurnResult>;
  readonly state: TurnState;
  /** The commands and subagents that go on beside the conversation. */
  running(): Work[];
  /** Resolves when all that the harness has written is reported. `withCalls` gives open calls a moment to be. */
  catchUp(options: { withCalls: boolean }): Promise<void>;
  /** After a turn: ends its background commands, and closes a process that is not idle. The next turn restarts it. */
  settle(): Promise<void>;
  /** The live harness process, if there is one. */
  readonly pid: number | undefined;
  /** The loopback port on which this process serves the harness its tools, if it does. */
  readonly toolPort?: number | undefined;
  /** Ends the process and what it started, and waits for that. */
  close(): Promise<void>;
}
