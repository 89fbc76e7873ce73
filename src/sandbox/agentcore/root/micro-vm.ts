import { timingSafeEqual } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import type { RootAnswers, RootRefusal } from "../answers.js";
import {
  type ClaimCall,
  DEFAULT_LIFECYCLE,
  type Fence,
  type FencedCall,
  LIFECYCLE_VARIABLES,
  type Lifecycle,
  type RootCall,
} from "../wire.js";
import { agentThreads, killAgentProcesses } from "./agent-processes.js";
import { Guest } from "./guest.js";

/** If nobody stops a spent microVM, its server exits, and the service ends it for failing its health check. */
const SPENT_EXIT_MS = 30_000;

type Answer = RootAnswers[keyof RootAnswers] | RootRefusal;
type Claim = ClaimCall & Fence;

/** Not node:crypto. Sessions can be restored from one snapshot of memory, and its generator's state is part of that. */
function newIncarnation(): string {
  const bytes = Buffer.alloc(32);
  const fd = openSync("/dev/urandom", "r");
  try {
    if (readSync(fd, bytes) < bytes.length) throw new Error("/dev/urandom gave too little");
  } finally {
    closeSync(fd);
  }
  return bytes.toString("hex");
}

function holds(claim: Claim, { configuration, incarnation }: Fence): boolean {
  const [given, wanted] = [Buffer.from(String(incarnation)), Buffer.from(claim.incarnation)];
  return configuration === claim.configuration && given.length === wanted.length && timingSafeEqual(given, wanted);
}

function lifecycle(): Lifecycle {
  const read = (key: keyof Lifecycle): number =>
    Number(process.env[LIFECYCLE_VARIABLES[key]]) || DEFAULT_LIFECYCLE[key];
  return { idleSeconds: read("idleSeconds"), maxSeconds: read("maxSeconds") };
}

/** A microVM is claimed once and holds one guest. All but `claim` and `status` need the claim's fence. */
export class MicroVm {
  #claim: Claim | undefined;
  #started: { guest: Guest; token: string } | undefined;
  #spent: Promise<void> | undefined;

  get busy(): boolean {
    return this.#started?.guest.busy ?? false;
  }

  async answer(call: RootCall): Promise<Answer> {
    // Until the guest starts, a caller needs no secret. So until then, no call is taken while it could be uid 1000's.
    if (!this.#started && agentThreads().length > 0) throw new Error("a process of uid 1000 runs before any guest");
    if (call.op === "claim" && !this.#spent) this.#claim ??= this.#accept(call);
    const claim = this.#claim;
    if (!claim || this.#spent) {
      await this.#spend();
      return { refused: call.op === "claim" ? "stopping" : "empty" };
    }
    if (call.op === "claim" || call.op === "status") {
      const { identity, configuration, incarnation } = claim;
      if (this.#started) return { identity, configuration, state: this.#started.guest.state };
      return { identity, configuration, state: "created", incarnation };
    }
    return holds(claim, call) ? this.#obey(call, claim) : { refused: "stale" };
  }

  #accept(call: ClaimCall): Claim {
    if (!call.configuration || !call.launch || !call.identity) throw new Error("not a claim");
    return { ...call, incarnation: newIncarnation() };
  }

  async #obey(call: FencedCall, claim: Claim): Promise<Answer> {
    if (call.op === "release") return this.#spend().then(() => ({}));
    if (call.op === "start") {
      this.#started ??= { guest: new Guest(claim.launch, lifecycle()), token: call.token };
      if (this.#started.token !== call.token) return { refused: "busy" };
      return { lifecycle: lifecycle(), unbounded: this.#started.guest.unbounded };
    }
    if (!this.#started) throw new Error("the guest has not been started");
    return this.#started.guest.answer(call);
  }

  /** From here on no claim is taken, so the stop that is on its way cannot hit one. */
  #spend(): Promise<void> {
    if (!this.#spent) setTimeout(() => process.exit(0), SPENT_EXIT_MS);
    this.#spent ??= killAgentProcesses();
    return this.#spent;
  }
}
