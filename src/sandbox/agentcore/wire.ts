import { PROGRAM_DIR } from "../../core/layout.js";
import { GUEST_PROTOCOL_VERSION } from "../../guest/protocol/mux/frames.js";
import type { ComputerIdentity } from "../provider.js";

/**
 * The private protocol between host and root server: one JSON call in each invocation, and one JSON answer with status
 * 200, since the service hides the body of any other. Bytes are base64. Every call is safe to repeat, and to arrive late.
 */

export const WIRE_VERSION = `2.${GUEST_PROTOCOL_VERSION}`;

export const ROOT_PROGRAM = `${PROGRAM_DIR}/agentcore-root.mjs`;
/** The image's own ENV. The server's environment also holds what the service adds, which is not for the agent. */
export const IMAGE_ENV_FILE = `${PROGRAM_DIR}/image-env.json`;

/** Set on the runtime by `turnhold agentcore deploy`: a host that may only invoke has no other way to learn them. */
export const LIFECYCLE_VARIABLES = { idleSeconds: "TURNHOLD_IDLE_SECONDS", maxSeconds: "TURNHOLD_MAX_SECONDS" };
/** The service's own defaults. */
export const DEFAULT_LIFECYCLE = { idleSeconds: 900, maxSeconds: 28_800 };
export type Lifecycle = typeof DEFAULT_LIFECYCLE;

/** Of the guest's stream in one call. With base64 a message stays below the smallest of the service's limits, 10 MB. */
export const MAX_CHUNK_BYTES = 4 * 2 ** 20;
export const MAX_MESSAGE_BYTES = 6 * 2 ** 20;

/** The longest that the server holds a call open. */
export const HOLD_MS = 20_000;

export interface Fence {
  configuration: string;
  /** Random, made at the claim, and told to nobody once the guest has started. */
  incarnation: string;
}

/** How the guest is to be started. */
export interface GuestLaunch {
  /** The sandbox's option. */
  env: Record<string, string>;
  folders: { path: string; bytes: number; mode: string }[];
}

export interface ClaimCall {
  op: "claim";
  identity: ComputerIdentity;
  configuration: string;
  launch: GuestLaunch;
}

export type FencedCall =
  /** The token tells a repeat from a second host. */
  | { op: "start"; token: string }
  /** `offset` numbers the first byte. */
  | { op: "send"; offset: number; data: string }
  /** Asks for the bytes from `offset` on, and so acknowledges those before. */
  | { op: "poll"; number: number; offset: number }
  /** The host waits for nothing: polls up to this number are over, and its silence is no sign that it has died. */
  | { op: "rest"; number: number }
  | { op: "freeze"; number: number; frozen: boolean }
  | { op: "release" };

export type RootCall = ClaimCall | { op: "status" } | (FencedCall & Fence);
