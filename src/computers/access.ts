import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { abortable } from "../core/abort.js";
import { Backlog } from "../core/backlog.js";
import type { ByteBudget } from "../core/byte-budget.js";
import { hasCode, TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { AttachCall } from "../guest/protocol/services.js";
import { GUEST_TIMEOUT_MS, tell } from "./awake-computer.js";
import type { AwakePool } from "./awake-pool.js";
import { hurryOwner, locateComputer } from "./awake-records.js";
import { ENDINGS } from "./endings.js";
import { type AttachHere, type ForwardedCall, Peers } from "./peers.js";
import type { SessionComputer } from "./session-computer.js";
import { ComputerStreams } from "./streams.js";
import type { WarmPool } from "./warm-pool.js";

const FIRST_WAIT_MS = 10;
const LONGEST_WAIT_MS = 200;
/** A service that takes its computer down with it must not have that restored without end. */
const MAX_LOSSES = 2;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface AccessOptions {
  /** The most that is done to have a computer: nothing, thawing a frozen one, or also restoring a lost one. */
  wake: "never" | "thaw" | "restore";
  /** Ends the wait, and not the stream. A restore that has begun goes on. */
  signal: AbortSignal;
}

export const noSuchSession = (sessionId: string): TurnholdError =>
  new TurnholdError("session_not_found", `There is no session "${sessionId}". It may have been deleted.`);

/** Nothing else keeps a script alive while it follows a log. It is the reader that has to stay, and not the owner. */
function keepingAlive(stream: Duplex, { type }: AttachCall): Duplex {
  if (type === "connect" || stream.destroyed) return stream;
  const timer = setInterval(() => {}, LONGEST_TIMER_MS);
  return stream.once("close", () => clearInterval(timer));
}

/** Gives people streams to a session's computer, whatever its state and wherever it is. */
export class ComputerAccess {
  /** A server's budget, which the streams that it serves to other replicas count against. */
  memory: ByteBudget | undefined;
  readonly #db: Database;
  readonly #awake: AwakePool;
  readonly #warm: WarmPool;
  readonly #peers: Peers;
  /** The computers that runs have, each with what a terminal there is told. */
  readonly #active = new Map<string, { computer: SessionComputer; notice: string | undefined; isBarred?: true }>();
  readonly #waking = new Set<SessionComputer>();

  constructor(db: Database, awake: AwakePool, warm: WarmPool) {
    this.#db = db;
    this.#awake = awake;
    this.#warm = warm;
    this.#peers = new Peers(db, this.#attachForPeer);
  }

  /** Completes a computer that has just started. */
  watch(started: Omit<SessionComputer, "streams">): SessionComputer {
    const computer = { ...started, streams: new ComputerStreams(() => void this.#wakeForInput(computer)) };
    void computer.handle.closed.then(() => {
      computer.streams.end(ENDINGS.lost());
      this.#awake.forget(computer);
    });
    return computer;
  }

  /** Lets people into a run's computer, which holds the session's files by now. */
  open(computer: SessionComputer, notice: string | undefined): void {
    this.#active.set(computer.sessionId, { computer, notice });
    if (notice) void tell(computer, notice);
  }

  /** Has them wait until the run is over. */
  bar(computer: SessionComputer): void {
    const active = this.#active.get(computer.sessionId);
    if (active?.computer === computer) active.isBarred = true;
  }

  /** The run is over. Says whether the terminals were told of it. */
  shut(computer: SessionComputer): boolean {
    const active = this.#active.get(computer.sessionId);
    return active?.computer === computer && this.#active.delete(computer.sessionId) && active.notice !== undefined;
  }

  /**
   * Undefined if `wake` does not allow for having a computer. `restore` has this replica start one, and resolves false
   * if that is for somebody else to do.
   */
  async attach(
    { sessionId, userId }: Pick<ForwardedCall, "sessionId" | "userId">,
    call: AttachCall,
    { wake, signal }: AccessOptions,
    restore: () => Promise<boolean>,
  ): Promise<Duplex | undefined> {
    const forwarded = { sessionId, userId, call, thaws: wake !== "never" };
    let losses = 0;
    const unlessLost = (error: unknown): undefined => {
      if (!hasCode(error, "computer_lost") || ++losses > MAX_LOSSES) throw error;
    };
    for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_WAIT_MS)) {
      const here = await this.#attachHere(forwarded, signal).catch(unlessLost);
      if (here) return keepingAlive(here, call);
      const where = await locateComputer(this.#db, sessionId);
      if (!where || (where.userId ?? undefined) !== userId) throw noSuchSession(sessionId);
      const other = where.owner !== this.#db.replicaId && where.owner;
      const there = other && (await this.#peers.attach(other, forwarded, signal).catch(unlessLost));
      if (there) return keepingAlive(there, call);
      if (wake !== "restore") return undefined;
      if (where.isOwnerAway) await hurryOwner(this.#db, sessionId);
      const isRestored = !other && !where.isOwnerAway && !where.isLeased && (await abortable(restore(), signal));
      if (!isRestored) await abortable(sleep(waitMs), signal);
    }
  }

  /** Has what an awake computer holds committed now. Nothing happens to one that a run has. */
  async saveEdits(sessionId: string, owner: string): Promise<void> {
    if (owner === this.#db.replicaId) return this.#awake.save(sessionId);
    const forwarded = { sessionId, call: { type: "status" }, thaws: false, saves: true } as const;
    (await this.#peers.attach(owner, forwarded, AbortSignal.timeout(GUEST_TIMEOUT_MS)))?.destroy();
  }

  close(): Promise<void> {
    return this.#peers.close();
  }

  /** Whether this replica has a computer for the session, in any state. */
  has(sessionId: string): boolean {
    return Boolean(this.#active.get(sessionId) ?? this.#running(sessionId) ?? this.#warm.peek(sessionId));
  }

  #running(sessionId: string): SessionComputer | undefined {
    const active = this.#active.get(sessionId);
    return active && !active.isBarred ? active.computer : this.#awake.running(sessionId);
  }

  readonly #attachHere: AttachHere = async ({ sessionId, userId, call, thaws, saves }, signal) => {
    if (saves) await this.#awake.save(sessionId);
    if (thaws && !this.#running(sessionId)) {
      this.#warm.peek(sessionId)?.streams.noteCall(call);
      await abortable(this.#awake.wake(sessionId), signal);
    }
    const computer = this.#running(sessionId);
    // Another user may have taken a deleted session's id before this replica has heard of either.
    if (!computer || computer.userId !== userId) return undefined;
    computer.streams.noteCall(call);
    const env = call.type === "terminal" && { env: await computer.betweenRuns.prepareTerminal(computer, signal) };
    const channel = await computer.guest.attach({ ...call, ...env }, signal);
    const { notice } = this.#active.get(sessionId) ?? {};
    if (notice && call.type === "terminal") void tell(computer, notice);
    return computer.streams.watch(channel, call);
  };

  readonly #attachForPeer: AttachHere = async (forwarded, signal) => {
    const stream = await this.#attachHere(forwarded, signal);
    if (!stream || stream.destroyed || !this.memory) return stream;
    const backlog = new Backlog(this.memory, this.#running(forwarded.sessionId)?.userId, () => stream.destroy());
    backlog.watch(stream);
    return stream.once("close", backlog.close);
  };

  /** Never rejects. */
  async #wakeForInput(computer: SessionComputer): Promise<void> {
    const { sessionId, streams } = computer;
    if (this.#running(sessionId) === computer || this.#waking.has(computer)) return;
    this.#waking.add(computer);
    try {
      // The run takes this computer, or else has it retired.
      while ((await this.#awake.wake(sessionId)) === "leased") {
        if ((await locateComputer(this.#db, sessionId))?.computerId !== computer.handle.id)
          return streams.drop(ENDINGS.moved());
        await sleep(LONGEST_WAIT_MS, undefined, { ref: false });
      }
    } catch (error) {
      streams.drop(error as Error);
    } finally {
      this.#waking.delete(computer);
    }
  }
}
