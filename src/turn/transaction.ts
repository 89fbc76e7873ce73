import type { Checkpoint, Conversation, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import type { Limits } from "../checkpoint/format/object.js";
import { type ComputerPool, writerOf } from "../computers/pool.js";
import { type Paused, pausedOf, type SessionComputer } from "../computers/session-computer.js";
import { transfer } from "../computers/transfer.js";
import type { RequestedCall } from "../core/turn.js";
import { isSameWorkspace, otherWorkspace } from "../core/workspace.js";
import type { Sql } from "../db/sql.js";
import type { Attempt, Completion } from "../queue/attempt.js";
import { deleteUploads, uploadIdsOf } from "../queue/uploads.js";
import type { Provider } from "../sandbox/provider.js";
import { publishCheckpoint } from "../sessions/publish.js";
import { saveWorkspace } from "../sessions/records.js";
import type { ObjectHolder } from "../workspace/browse/object-reader.js";
import { findHolder } from "../workspace/browse/snapshots.js";
import { explainFailedSetup, warnOfEviction } from "./eviction.js";
import { type Results, resultsOf } from "./results.js";
import { fillWorkspace, runSetup, type WorkspaceOptions } from "./workspace.js";

export interface TransactionOptions {
  provider: Provider;
  warmSeconds: number;
  workspaces: WorkspaceOptions;
  /** The agent has an `onCommitted` hook. */
  announce?: boolean;
}

const MAX_SCRATCH_ENTRIES = 1_000_000;

interface Ending {
  kind: "turn" | "upload";
  conversation: Conversation | undefined;
  /** What the computer holds in memory, by the guest's own account. */
  memoryBytes?: number;
}

/** One attempt's use of its seat: all that it captures and commits. */
export class Transaction {
  readonly seat: SessionComputer;
  readonly #attempt: Attempt;
  readonly #seats: ComputerPool;
  readonly #checkpoints: Checkpoints;
  readonly #options: TransactionOptions;
  readonly #resumed: boolean;

  constructor(
    attempt: Attempt,
    seat: SessionComputer,
    resumed: boolean,
    parts: { seats: ComputerPool; checkpoints: Checkpoints },
    options: TransactionOptions,
  ) {
    this.#attempt = attempt;
    this.seat = seat;
    this.#resumed = resumed;
    this.#seats = parts.seats;
    this.#checkpoints = parts.checkpoints;
    this.#options = options;
  }

  /** Gives a new session its files and runs its set-up. That is committed by itself, so a failed turn does not repeat it. */
  async prepareWorkspace(): Promise<void> {
    const [attempt, seat, checkpoints] = [this.#attempt, this.seat, this.#checkpoints];
    const { request, workspace, sessionId } = attempt.claim;
    const source = request.workspace ?? workspace;
    if (seat.checkpoint && request.workspace && !isSameWorkspace(request.workspace, workspace))
      throw otherWorkspace(sessionId);
    if (seat.checkpoint || !source) return;

    const { setup } = source;
    if (source.origin.type !== "empty") {
      await attempt.step("source", async () => {
        await fillWorkspace(attempt, seat, source, checkpoints.limits, this.#options.workspaces);
        const base = await this.#capture(undefined);
        seat.checkpoint = await attempt.write((tx) => publishCheckpoint(tx, checkpoints, base, "base"));
      });
    }
    await attempt.step("setup", async () => {
      if (setup) await this.#setUp(setup);
      const prepared = await this.#capture(undefined);
      seat.checkpoint = await attempt.write(async (tx) => {
        await saveWorkspace(tx, sessionId, source);
        await deleteUploads(tx, source.uploadId ? [source.uploadId] : []);
        return publishCheckpoint(tx, checkpoints, prepared, "setup", {
          announce: this.#options.announce && Boolean(setup),
        });
      });
    });
  }

  /** Captures the computer, commits that with the result, and keeps the computer warm. */
  async commit(completion: Completion, { kind, conversation, memoryBytes = 0 }: Ending): Promise<void> {
    const [attempt, seat, seats] = [this.#attempt, this.seat, this.#seats];
    const { provider, warmSeconds } = this.#options;
    const staged = await attempt.step("capture", () => this.#capture(conversation));
    const results = await attempt.step("changes", () => this.#resultsOf(staged, kind));
    completion.metadata.sandbox = {
      provider: provider.kind,
      resumed: this.#resumed,
      generation: seat.generation,
      checkpointId: staged.id,
      checkpointBytes: staged.bytes,
      storedBytes: staged.storedBytes,
      skippedFiles: staged.skipped,
      skippedFileCount: staged.skippedCount,
    };
    // The figure is the guest's own. A false one must not push every other computer out.
    const held = Math.min(Math.max(memoryBytes, staged.bytes), provider.maxMemoryBytes);
    const publish = async (tx: Sql): Promise<{ keep: boolean; checkpoint: Checkpoint }> => {
      await deleteUploads(tx, uploadIdsOf(attempt.claim.request));
      return {
        keep: await seats.reserve(tx, seat, held),
        checkpoint: await results.publish(tx),
      };
    };
    const { keep, checkpoint } = await attempt.complete({ ...completion, ...results.fields }, publish, warmSeconds);
    await (keep ? seats.freeze({ ...seat, checkpoint }, held) : seats.destroy(seat));
  }

  /**
   * Captures the computer for the run alone: the recovery point stays, so a cancel still rolls the whole turn back.
   * The turn goes on in another computer, and may have left what it needs in /tmp.
   */
  async pause(call: RequestedCall, conversation: Conversation): Promise<void> {
    const tmp = { maxBytes: this.#options.provider.maxMemoryBytes, maxEntries: MAX_SCRATCH_ENTRIES };
    const staged = await this.#attempt.step("capture", () => this.#capture(conversation, tmp));
    const saved: Paused = { checkpointId: staged.id, call };
    await this.#attempt.pause([call], saved, (tx) => publishCheckpoint(tx, this.#checkpoints, staged, "pause"));
    await this.#seats.destroy(this.seat);
  }

  async #setUp(command: string): Promise<void> {
    const [attempt, seat] = [this.#attempt, this.seat];
    await runSetup(attempt, seat, command, this.#options.workspaces).catch((error: unknown) =>
      explainFailedSetup(attempt, seat, error),
    );
    warnOfEviction(attempt, (await seat.computer.guest.trim(attempt.signal)).eviction);
  }

  async #resultsOf(staged: StagedCheckpoint, kind: Ending["kind"]): Promise<Results> {
    const [attempt, checkpoints] = [this.#attempt, this.#checkpoints];
    const { sessionId, checkpointId } = attempt.claim;
    // A continued run's computer was restored from its pause, which has a part of the run's changes.
    let previous: ObjectHolder | undefined = this.seat.checkpoint;
    if (pausedOf(attempt)) previous = checkpointId ? await findHolder(checkpoints, sessionId, checkpointId) : undefined;
    return resultsOf(attempt, checkpoints, { staged, previous, kind, announce: this.#options.announce });
  }

  #capture(conversation: Conversation | undefined, tmp?: Limits): Promise<StagedCheckpoint> {
    const { signal } = this.#attempt;
    const limits = { ...this.#checkpoints.captureLimits, tmp };
    const captured = this.seat.computer.guest.capture({ full: false, limits }, signal);
    return transfer(this.#attempt, captured, (stream) =>
      this.#checkpoints.receive({
        stream,
        limits,
        base: this.seat.checkpoint,
        conversation,
        writer: writerOf(this.#attempt),
        signal,
      }),
    );
  }
}
