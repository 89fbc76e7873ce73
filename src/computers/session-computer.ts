import type { Checkpoint } from "../checkpoint/checkpoint.js";
import type { RequestedCall } from "../core/turn.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Attempt } from "../queue/attempt.js";
import type { Computer } from "../sandbox/computer.js";
import type { Engine, Provider } from "../sandbox/provider.js";

/** A session's computer, with all that the host keeps beside it. */
export interface SessionComputer {
  agentId: string;
  sessionId: string;
  userId: string | undefined;
  laneId: string;
  generation: number;
  computer: Computer;
  provider: Provider;
  engine: Engine;
  gateway: Gateway;
  gatewayPort: number;
  /** Stands for the settings that the computer and its harness were started with. */
  configuration: string;
  /** What the computer holds. Absent before a session's first commit. */
  checkpoint: Checkpoint | undefined;
}

/** `runs.saved` of a turn that ended at a call which needs an approval. */
export interface Paused {
  checkpointId: string;
  call: RequestedCall;
}

export const pausedOf = ({ claim }: Attempt): Paused | undefined => (claim.saved as Paused | null) ?? undefined;
