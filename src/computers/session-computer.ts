import type { Checkpoint, SegmentHold } from "../checkpoint/checkpoint.js";
import type { ObjectId } from "../checkpoint/format/object.js";
import type { DeclaredServices, ServiceDefinitions } from "../core/service.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Computer } from "../sandbox/computer.js";
import type { GuestClient } from "../sandbox/guest-client.js";
import type { Engine, Provider } from "../sandbox/provider.js";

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
  /** Whether the present turn found it warm. */
  resumed: boolean;
  /** The session's base once it has been looked up, or null for none. A turn that touches an ignored file consults it. */
  base?: { id: string; holds: readonly SegmentHold[]; root?: ObjectId } | null;
  /** What the session's outputs come to, once known. A turn that fails takes the computer, and this, with it. */
  outputBytes?: number;
}
