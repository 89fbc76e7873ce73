import { hasCode, messageOf, warn } from "../core/errors.js";
import type { ActivityReply } from "../guest/protocol/services.js";
import { isSaveDue, mayBeWorking, sleepsAt } from "./awake-timing.js";
import type { SessionComputer } from "./session-computer.js";

/** A guest that takes longer has failed. Looking at a million files takes some seconds. */
export const GUEST_TIMEOUT_MS = 120_000;
const RETRY_MS = 5000;
/** Edits that cannot be committed are held for this long, for the store to come back or somebody to make room. */
const MOST_FAILING_MS = 900_000;

/** A computer whose services and terminals run while no run has it. Its pool calls one method at a time. */
export class AwakeComputer {
  readonly computer: SessionComputer;
  /** A run that is about to take it has read the recovery point, so no edit may move that. */
  isReserved = false;
  /** Never rejects. */
  readonly reachIsOpen: Promise<unknown>;
  memoryBytes: number;
  busyAt = 0;
  #lookedAt = performance.now();
  #editedAt = Number.NEGATIVE_INFINITY;
  #failing: { since: number; lastAt: number } | undefined;

  constructor(computer: SessionComputer, memoryBytes: number) {
    this.computer = computer;
    this.memoryBytes = memoryBytes;
    this.reachIsOpen = computer.betweenRuns
      .openReach(computer)
      .catch(
        (error: unknown) => hasCode(error, "computer_lost") || warn("Could not let services reach their hosts", error),
      );
  }

  get sleepsAt(): number {
    return sleepsAt(this.computer.streams, this.computer.betweenRuns, this.busyAt);
  }

  get due(): "sleep" | "save" | undefined {
    const now = performance.now();
    if (this.isReserved || (this.#failing && now < this.#failing.lastAt + RETRY_MS)) return undefined;
    if (now >= this.sleepsAt) return "sleep";
    const times = { lookedAt: this.#lookedAt, editedAt: this.#editedAt };
    return isSaveDue(this.computer.streams, times, now) ? "save" : undefined;
  }

  get hasFailedTooLong(): boolean {
    return this.#failing !== undefined && performance.now() > this.#failing.since + MOST_FAILING_MS;
  }

  /** Whether a service is still starting or answering, or a terminal's command still running. */
  async isWorking(): Promise<boolean> {
    const { streams } = this.computer;
    if (!mayBeWorking(streams, performance.now())) return false;
    if (!streams.awaitsAnswer && !(await this.#activity(false)).busy) return false;
    this.busyAt = performance.now();
    return true;
  }

  /** Commits what has changed, if anything has. The first failure is told to the terminals. */
  async save(): Promise<void> {
    const { computer } = this;
    const began = performance.now();
    try {
      // With no checkpoint there is nothing for the guest to compare with.
      if (!computer.checkpoint || (await this.#activity(true)).changed) {
        await computer.betweenRuns.commitEdits(computer);
        this.#editedAt = began;
      }
      this.#lookedAt = began;
      this.#failing = undefined;
    } catch (error) {
      if (!this.#failing) void tell(computer, `Your changes are not saved yet. ${messageOf(error)}`);
      this.#failing = { since: this.#failing?.since ?? began, lastAt: performance.now() };
      throw error;
    }
  }

  async setStopped(isStopped: boolean): Promise<void> {
    this.computer.isStopped ||= isStopped;
    await this.computer.guest.awake({ awake: !isStopped }, AbortSignal.timeout(GUEST_TIMEOUT_MS));
    this.computer.isStopped = isStopped;
  }

  async #activity(withChanges: boolean): Promise<ActivityReply> {
    const { guest, checkpoint, provider } = this.computer;
    const call = { baseRoot: withChanges ? checkpoint?.root : undefined };
    const activity = await guest.activity(call, AbortSignal.timeout(GUEST_TIMEOUT_MS));
    this.memoryBytes = Math.min(Math.max(activity.memoryBytes, checkpoint?.bytes ?? 0), provider.maxMemoryBytes);
    return activity;
  }
}

/** Shows a line in the computer's terminals, if it may have any. Never rejects. */
export async function tell({ guest, streams }: SessionComputer, text: string): Promise<void> {
  if (streams.hasHadTerminal) await guest.notice({ text }, AbortSignal.timeout(GUEST_TIMEOUT_MS)).catch(() => {});
}
