import type { Checkpoint, SegmentHold } from "../checkpoint/checkpoint.js";
import type { ObjectId } from "../checkpoint/format/object.js";
import type { DeclaredServices, ServiceDefinitions } from "../core/service.js";
import type { Gateway } from "../gateway/gateway.js";
import type { HelloCall } from "../guest/protocol/messages.js";
import type { Computer } from "../sandbox/computer.js";
import type { GuestClient } from "../sandbox/guest-client.js";
import type { Engine, Provider } from "../sandbox/provider.js";
import type { ComputerStreams } from "./streams.js";

/** An agent's own settings. They decide when its computers go, and never when another agent's do. */
export interface WarmLimits {
  warmSeconds: number;
  maxWarmComputers: number;
  /** The part of the engine's memory that warm computers may hold. */
  warmMemoryShare: number;
}

/** A warm computer that takes longer than this to answer is slower than a new one. */
export const WAKE_TIMEOUT_MS = 10_000;

/** What a computer needs of its agent while no run has it. */
export interface BetweenRuns {
  awakeSeconds: number;
  warm: WarmLimits;
  /** Commits what it holds, as a run of the kind `edit` or into the savepoint that it stands for. */
  commitEdits(computer: SessionComputer): Promise<void>;
  /** Lets its services and terminals reach their hosts. */
  openReach(computer: SessionComputer): Promise<void>;
  /** Gives its variables. */
  prepareTerminal(computer: SessionComputer, signal: AbortSignal): Promise<Record<string, string>>;
  startServices(computer: SessionComputer, signal: AbortSignal): Promise<void>;
}

/** A session's computer, with all that the host keeps beside it. */
export interface SessionComputer {
  agentId: string;
  sessionId: string;
  userId: string | undefined;
  laneId: string;
  generation: number;
  handle: Computer;
  guest: GuestClient;
  provider: Provider;
  engine: Engine;
  gateway: Gateway;
  gatewayPort: number;
  /** Stands for the settings that the computer and its harness were started with. */
  configuration: string;
  /** What the computer holds. Absent before a session's first commit. */
  checkpoint: Checkpoint | undefined;
  /** What its next capture records, if a run has changed that. Otherwise its checkpoint's. */
  declared?: DeclaredServices | undefined;
  /** What its guest was last told to run. */
  services?: ServiceDefinitions | undefined;
  /** Its services and terminals are not running: it sleeps, or has yet to start them. */
  isStopped?: boolean;
  /** The open run whose savepoint it holds, if it was left with one. */
  savepointOf?: string | undefined;
  /** What its guest was last greeted with. */
  hello: HelloCall;
  betweenRuns: BetweenRuns;
  streams: ComputerStreams;
  /** What its services and terminals reach, once that has been opened: what ends it, and git's routes at the time. */
  reach?: { stop: AbortController; routes: string | undefined };
  /** The checkpoint of its latest turn. A turn that begins from that has no changes to be told of. */
  lastTurnId?: string;
  /** Whether the present turn found it warm. */
  resumed: boolean;
  /** The session's base once it has been looked up, or null for none. A turn that touches an ignored file consults it. */
  base?: { id: string; holds: readonly SegmentHold[]; root?: ObjectId } | null;
  /** What the session's outputs come to, once known. A turn that fails takes the computer, and this, with it. */
  outputBytes?: number;
}

/** Whether anything in it may run on between runs. */
export function hasResidents({ services, streams }: SessionComputer): boolean {
  return streams.hasHadTerminal || Object.keys(services ?? {}).length > 0;
}

/** False if it could not be. Left running, whatever the agent put in the guest's place could go on changing files. */
export function freeze({ handle }: SessionComputer): Promise<boolean> {
  return handle.pause({ signal: AbortSignal.timeout(WAKE_TIMEOUT_MS) }).catch(() => false);
}
