import { createHash } from "node:crypto";
import type { Duplex } from "node:stream";
import type { HarnessKind } from "../harness/definitions.js";

/**
 * What names a computer. A session gets a new generation each time that it takes the cold path.
 *
 * @example
 * const identity: ComputerIdentity = { namespace: "builds", agentId: "coder", sessionId: "s1", generation: 1 };
 */
export interface ComputerIdentity {
  /** Keeps apart the computers of different databases on one engine. */
  namespace: string;
  agentId: string;
  sessionId: string;
  generation: number;
}

/**
 * The id that a provider's other methods are given: `turnhold-` and 32 hex digits. The same identity always gives the
 * same id, which is what makes creation safe to repeat.
 *
 * @example
 * await machines.createUnlessExists({ name: computerIdOf(identity), labels: identity });
 */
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
  id: string;
  memoryBytes: number;
}

/** The provider's functions of these names, for one computer. */
export interface ComputerControl {
  pause(signal?: AbortSignal): Promise<boolean>;
  resume(signal?: AbortSignal): Promise<void>;
  destroy(signal?: AbortSignal): Promise<void>;
}

/**
 * The one byte stream to a guest. When it closes the guest exits, so a computer is connected once in its life.
 *
 * @example
 * const link: GuestLink = { stream: Duplex.from({ readable: guest.stdout, writable: guest.stdin }) };
 */
export interface GuestLink {
  /** The guest's stdout and stdin, byte for byte. It must close when the guest ends. */
  stream: Duplex;
  /** @internal Acts on this very computer, and never on a later one with its id. Without it, the provider is asked by id. */
  readonly control?: ComputerControl;
  /** @internal All its processes thaw in one instant, so that an answer from the guest proves the whole computer to be running. */
  readonly thawsAtOnce?: boolean;
  /** @internal Hears the guest only while it is referenced. */
  readonly polls?: boolean;
  /** Where computers have a maximum lifetime: whether this one is too near it to begin a turn. */
  readonly aging?: boolean;
  /** Whether a call or a stream is waiting for the guest. Only then may the link keep this process alive. It starts referenced. */
  ref?(): void;
  unref?(): void;
  /** Once the stream has closed: what the provider knows of the reason. Never rejects. */
  postMortem?(): Promise<{ outOfMemory: boolean; detail: string }>;
}

/**
 * All that a provider implements. Turns, commands, checkpoints and the relay run over the {@link GuestLink}. Give one
 * to the constructor of `Sandbox`, and try it with `testProvider` from `turnhold/testing`.
 *
 * A failure that may pass by itself is a `TransientError` with the code `sandbox_unavailable`: runs then wait. Any other
 * error fails the run.
 *
 * @example
 * const provider: SandboxProvider = { kind: "machines", engine, create, find, connect, destroy };
 */
export interface SandboxProvider {
  /** A short name, such as `"docker"`. It is shown on each run. */
  readonly kind: string;
  /**
   * Whether a computer can reach anything but its guest stream. If so, a lost turn may have touched the outside, and is
   * not run again. Default true.
   */
  readonly hasNetwork?: boolean;
  /** The hosts that a computer with no network may reach through the host's proxy. Default: none. */
  readonly egress?: readonly string[] | undefined;
  /**
   * Stands for every setting that shapes a computer, and holds no secret. A warm computer is reused only while it is
   * unchanged. Default: only the sandbox that made a computer reuses it.
   */
  readonly configuration?: string;
  /** The most that an idle computer can hold. Default 8 GiB. */
  readonly maxMemoryBytes?: number;
  /** Default: every 2 s during an outage, and all providers of one kind share their outages. */
  readonly probing?: {
    /** Where the engine is looked for, as it was configured. */
    address: string;
    /** The time between two probes. */
    probeSeconds: number;
    /** A probe costs so little that it is also made while all seems well. */
    polled: boolean;
  };

  /**
   * Reaches the place where computers run, or names the remedy. `id` is the same for every process that can destroy the
   * same computers, and for no other. Warm computers may hold a share of `memoryBytes`.
   */
  engine(signal?: AbortSignal): Promise<Engine>;
  /**
   * Asks the engine afresh whether it can serve, within a time limit of its own. Rejects with a `TransientError` if it
   * may do so again by itself. Default: `engine`.
   */
  probe?(signal: AbortSignal): Promise<void>;
  /** Checks all that `create` and `connect` will need, such as the image, or names the remedy. Default: `engine`. */
  check?(signal?: AbortSignal, harness?: HarnessKind): Promise<void>;

  /**
   * Stands for the programs and the variables that a new computer would have now, and holds no secret. A prepared
   * environment is used only while it is unchanged. Default: `configuration`.
   */
  imageId?(signal?: AbortSignal): Promise<string>;

  /** Idempotent: a repeat, a race or a lost reply ends with one computer. The guest starts with `connect`. */
  create(identity: ComputerIdentity, signal?: AbortSignal): Promise<void>;
  find(id: string, signal?: AbortSignal): Promise<ComputerStatus | undefined>;
  /**
   * All of a namespace's computers on this engine, whichever process made them and whatever their state. Absent where
   * the engine cannot say; a sweep then has only the records to go by.
   */
  list?(namespace: string, signal?: AbortSignal): Promise<ComputerStatus[]>;
  /** Starts the guest. Rejects with `computer_busy` if it is running, and `computer_lost` if it has ended or is gone. */
  connect(id: string, signal?: AbortSignal): Promise<GuestLink>;
  /**
   * Freezes every process. Idempotent. Resolves false where the engine cannot do that, and rejects with `computer_lost`
   * if the computer is not running. Without it no computer is kept warm.
   */
  pause?(id: string, signal?: AbortSignal): Promise<boolean>;
  /** Idempotent. Rejects as `pause` does. */
  resume?(id: string, signal?: AbortSignal): Promise<void>;
  /** Idempotent, in any state. When it resolves, none of the computer's processes is left. */
  destroy(id: string, signal?: AbortSignal): Promise<void>;
}

/** A provider with its defaults filled in. */
export type Provider = Required<Omit<SandboxProvider, "egress" | "list">> & Pick<SandboxProvider, "egress" | "list">;
