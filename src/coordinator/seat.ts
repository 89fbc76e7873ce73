import type { Checkpoint } from "../checkpoint/checkpoints.js";
import type { Relay } from "../gateway/relay.js";
import type { Computer } from "../sandbox/computer.js";
import type { Engine } from "../sandbox/provider.js";

/** A session's computer, with all that the host keeps beside it. */
export interface Seat {
  sessionId: string;
  generation: number;
  computer: Computer;
  engine: Engine;
  relay: Relay;
  /** Stands for the settings that the computer and its harness were started with. */
  configuration: string;
  /** What the computer holds. Absent before a session's first commit. */
  checkpoint: Checkpoint | undefined;
}
