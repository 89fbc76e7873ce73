import { z } from "zod";
import type { ObjectId } from "../../checkpoint/format/object.js";
import type { ServiceDefinitions } from "../../core/service.js";

/** What the host says to a guest about its services and terminals, which outlive a turn. */

/** Makes these the services that run. One that is running as it is defined here is left alone. */
export interface ServicesCall {
  services: ServiceDefinitions;
  /** Added to the environment of each that is started. */
  env: Record<string, string>;
  /** Started anew, even if its definition is the same. */
  restart?: string | undefined;
}

/** Stops every service and terminal where it is, or lets them go on. The harness stays stopped. A guest begins awake. */
export interface AwakeCall {
  awake: boolean;
}

export interface ActivityCall {
  /** The root of what the host has. With it, the guest looks for changes. */
  baseRoot?: ObjectId | undefined;
}

export const activityReplySchema = z.object({
  /** The workspace or HOME differs from `baseRoot` in more than times. */
  changed: z.boolean(),
  /** A service has yet to open its port for the first time, or a terminal has a command in the foreground. */
  busy: z.boolean(),
  memoryBytes: z.int().min(0),
});
export type ActivityReply = z.infer<typeof activityReplySchema>;

/** A line for everyone who has a terminal open, or comes back to one. */
export interface NoticeCall {
  text: string;
}

export const processStatusSchema = z.object({
  name: z.string().max(32),
  /** As it was told to run it. The host has no other record of one that the agent has only just started. */
  command: z.string().max(8192),
  port: z.int().min(1).max(65_535).optional(),
  /** `starting`: its port is not open yet. `restarting`: it has ended, and waits to be started again. */
  state: z.enum(["starting", "running", "restarting"]),
  restarts: z.int().min(0),
  /** Of the last time that it ended. */
  exitCode: z.int().optional(),
});
export type ProcessStatus = z.infer<typeof processStatusSchema>;

/**
 * Begins a channel of the route `attach`, as one line of JSON. The guest answers with one line, an outcome, and what
 * follows depends on the type. Nothing of it is in the channel's trailer, so that a replica can pass it on as bytes.
 */
export type AttachCall =
  /** Bytes to and from the service's port. The guest waits up to `waitMs` for that to open, then fails with `service_unavailable`. */
  | { type: "connect"; service: string; waitMs: number }
  /** One line: an array of {@link ProcessStatus}. */
  | { type: "status" }
  /** The bytes of the service's log, and with `follow` all that it writes from then on. */
  | { type: "log"; service: string; follow: boolean }
  /** Frames of `terminal.ts`. The computer's owner adds `env`. */
  | { type: "terminal"; terminalId: string; create: boolean; cols: number; rows: number; env?: Record<string, string> };
