import { readProc } from "../../../core/processes.js";
import { LogTail } from "../../log-tail.js";
import type { ComputerStatus } from "../../provider.js";
import type { RootAnswers, RootRefusal } from "../answers.js";
import type { FencedCall, GuestLaunch, Lifecycle } from "../wire.js";
import { Freeze, killAgentProcesses } from "./agent-processes.js";
import { spawnGuest } from "./guard.js";
import { GuestPipe } from "./guest-pipe.js";

const WATCH_MS = 1_000;
/** Longer than a host goes on trying. Counted in ticks, since the clock of a restored microVM can jump. */
const MAX_SILENT_SECONDS = 120;

type GuestCall = Exclude<FencedCall, { op: "start" | "release" }>;

const memoryKills = (): number => Number(/^oom_kill (\d+)/m.exec(readProc("vmstat"))?.[1] ?? 0);

/** The running guest, as the root server sees it. When it ends, so does every other process of uid 1000. */
export class Guest {
  readonly unbounded: string | undefined;
  readonly #pipe: GuestPipe;
  readonly #maxSilentTicks: number;
  readonly #watch = setInterval(() => this.#tick(), WATCH_MS);
  #freeze: Freeze | undefined;
  #freezeNumber = 0;
  #freezing: Promise<unknown> = Promise.resolve();
  #openCalls = 0;
  #silentTicks = 0;
  #whyEnded: string | undefined;

  constructor(launch: GuestLaunch, { idleSeconds }: Lifecycle) {
    this.#maxSilentTicks = Math.min(MAX_SILENT_SECONDS, 2 * idleSeconds);
    const killsBefore = memoryKills();
    const { child, unbounded } = spawnGuest(launch);
    const log = new LogTail();
    this.unbounded = unbounded;
    this.#pipe = new GuestPipe(child.stdin, child.stdout);
    child.stderr.on("data", log.add);
    child.on("error", (error) => this.#end(`its guest could not be started: ${error.message}`));
    child.on("exit", (code, signal) => this.#end(`its guest exited with ${signal ?? `code ${code}`}`));
    child.on("close", (_code, signal) => {
      const detail = String(log) ? `${this.#whyEnded}; its last output: ${log}` : String(this.#whyEnded);
      this.#pipe.end({ outOfMemory: signal === "SIGKILL" && memoryKills() > killsBefore, detail });
    });
  }

  get state(): ComputerStatus["state"] {
    if (this.#whyEnded) return "stopped";
    return this.#freeze ? "paused" : "running";
  }

  /** While it is, the service's idle timeout does not run, however quiet the turn. */
  get busy(): boolean {
    return this.state === "running" && this.#pipe.wanted;
  }

  async answer(call: GuestCall): Promise<RootAnswers[GuestCall["op"]] | RootRefusal> {
    this.#openCalls++;
    this.#silentTicks = 0;
    return this.#obey(call).finally(() => this.#openCalls--);
  }

  async #obey(call: GuestCall): Promise<RootAnswers[GuestCall["op"]] | RootRefusal> {
    switch (call.op) {
      case "send":
        return this.#pipe.send(call.offset, Buffer.from(call.data, "base64"));
      case "poll":
        return this.#pipe.poll(call.number, call.offset);
      case "rest":
        this.#pipe.rest(call.number);
        return {};
      case "freeze":
        this.#freezing = this.#freezing.catch(() => {}).then(() => this.#setFrozen(call.number, call.frozen));
        await this.#freezing;
        return this.#whyEnded ? { refused: "ended", detail: this.#whyEnded } : { frozen: this.#freeze !== undefined };
      default:
        throw new Error("no such call");
    }
  }

  async #setFrozen(number: number, frozen: boolean): Promise<void> {
    if (number <= this.#freezeNumber) return;
    this.#freezeNumber = number;
    this.#checkFreeze();
    if (this.#whyEnded) return;
    if (frozen) {
      this.#freeze ??= await Freeze.begin();
    } else {
      this.#freeze?.end();
      this.#freeze = undefined;
    }
  }

  /** What has run may have changed files, and the computer would no longer hold what its checkpoint does. */
  #checkFreeze(): void {
    if (this.#freeze && !this.#freeze.intact) this.#end("one of its processes ran while it was paused");
  }

  #tick(): void {
    this.#checkFreeze();
    // Or a host that died in mid-turn would leave the agent running, and the session busy, for its whole lifetime.
    if (this.busy && this.#openCalls === 0 && ++this.#silentTicks > this.#maxSilentTicks)
      this.#end("its host went silent");
  }

  #end(why: string): void {
    if (this.#whyEnded) return;
    this.#whyEnded = why;
    clearInterval(this.#watch);
    void killAgentProcesses();
  }
}
