import { createHash } from "node:crypto";
import type { Duplex } from "node:stream";
import type { HarnessKind } from "../harness/settings.js";

/** What names a computer. A session gets a new generation each time that it takes the cold path. */
export interface ComputerIdentity {
  /** Keeps apart the computers of different databases on one engine. */
  namespace: string;
  agentId: string;
  sessionId: string;
  generation: number;
}

/** The same identity always gives the same id, which is what makes creation safe to repeat. */
export function computerIdOf({ namespace, agentId, sessionId, generation }: ComputerIdentity): string {
  const digest = createHash("sha256").update(JSON.stringify([namespace, agentId, sessionId, generation]));
  return `turnhold-${digest.digest("hex").slice(0, 32)}`;
}

export function isComputerId(id: string): boolean {
  return /^turnhold-[0-9a-f]{32}$/.test(id);
}

/**
 * A computer as its provider sees it.
 *
 * @example
 * const frozen = (await sandbox.list()).filter(({ state }) => state === "paused");
 */
export interface ComputerStatus extends ComputerIdentity {
  id: string;
  state: "created" | "running" | "paused" | "stopped";
}

/** The place where a provider's computers run. */
export interface Engine {
  /** The same for every process that can destroy the same computers, and for no other. */
  id: string;
  memoryBytes: number;
}

/** The provider's functions of these names, for one computer. */
export interface ComputerControl {
  pause(signal?: AbortSignal): Promise<boolean>;
  resume(signal?: AbortSignal): Promise<void>;
  destroy(signal?: AbortSignal): Promise<void>;
}

/** The one byte stream to a guest. When it closes the guest exits, so a computer is connected once in its life. */
export interface GuestLink {
  stream: Duplex;
  /** Acts on this very computer, and never on a later one with its id. Without it, the provider is asked by id. */
  readonly control?: ComputerControl;
  /** All its processes thaw in one instant, so that an answer from the guest proves the whole computer to be running. */
  readonly thawsAtOnce?: boolean;
  /** Where computers have a maximum lifetime: whether this one is too near it to begin a turn. */
  readonly aging?: boolean;
  /** Whether a call is waiting for the guest. Only then may the link keep this process alive. It starts referenced. */
  ref(): void;
  unref(): void;
  /** Once the stream has closed: what the provider knows of the reason. Never rejects. */
  postMortem(): Promise<{ outOfMemory: boolean; detail: string }>;
}

/**
 * All that a provider implements. Turns, commands, checkpoints and the relay run over the {@link GuestLink}.
 * Failures are `TurnholdError`s: `sandbox_unavailable`, `image_missing`, `computer_busy` or `computer_lost`.
 */
export interface Provider {
  readonly kind: string;
  /** Whether a computer can reach anything but its guest stream. If so, a lost turn may have touched the outside. */
  readonly hasNetwork: boolean;
  /** The hosts that a computer with no network may reach through the host's proxy. */
  readonly egress?: readonly string[] | undefined;
  /** Stands for every setting that shapes a computer. A warm computer is reused only while it is unchanged. */
  readonly configuration: string;
  /** The most that an idle computer can hold. */
  readonly maxMemoryBytes: number;

  readonly probing: {
    /** Where the engine is looked for, as it was configured. */
    address: string;
    /** The time between two probes. */
    probeSeconds: number;
    /** A probe costs so little that it is also made while all seems well. */
    polled: boolean;
  };

  /** Asks the engine afresh whether it can serve. Rejects with a `TransientError` if it may do so again by itself. */
  probe(signal: AbortSignal): Promise<void>;
  /** Reaches the engine, or names the remedy. Cached after the first success. */
  engine(signal?: AbortSignal): Promise<Engine>;
  /** Checks all that `create` and `connect` will need, such as the image and in it this harness, or names the remedy. */
  check(signal?: AbortSignal, harness?: HarnessKind): Promise<void>;

  /** Idempotent: a repeat, a race or a lost reply ends with one computer. The guest starts with `connect`. */
  create(identity: ComputerIdentity, signal?: AbortSignal): Promise<void>;
  find(id: string, signal?: AbortSignal): Promise<ComputerStatus | undefined>;
  /**
   * All of a namespace's computers on this engine, whichever process made them and whatever their state. Absent where
   * the engine cannot say; a sweep then has only the records to go by.
   */
  list?(namespace: string, signal?: AbortSignal): Promise<ComputerStatus[]>;
  connect(id: string, signal?: AbortSignal): Promise<GuestLink>;
  /** Idempotent. Resolves false where the engine cannot freeze a computer, which is then left running. */
  pause(id: string, signal?: AbortSignal): Promise<boolean>;
  /** Idempotent. */
  resume(id: string, signal?: AbortSignal): Promise<void>;
  /** Idempotent, in any state. When it resolves, none of the computer's processes is left. */
  destroy(id: string, signal?: AbortSignal): Promise<void>;
}
