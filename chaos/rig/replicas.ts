import { allOf, until } from "../waiting.js";
import { type Launch, Replica } from "./replica.js";

/** Each start that finds the database away takes a second or so, and no outage lasts for this many. */
const MAX_STARTS = 30;

/** The replicas behind the clients' load balancer. */
export class Replicas {
  readonly #launch: Launch;
  readonly #signal: AbortSignal;
  readonly #all: Replica[] = [];

  constructor(launch: Launch, signal: AbortSignal) {
    this.#launch = launch;
    this.#signal = signal;
  }

  /** Frozen ones too: a client cannot tell. */
  get serving(): Replica[] {
    return this.#all.filter(({ ready, alive }) => ready && alive);
  }

  withPid(pid: number): Replica | undefined {
    return this.#all.findLast(({ process }) => process.pid === pid);
  }

  /** Tries again as a supervisor would. */
  async start(settings: Partial<Launch> = {}): Promise<Replica> {
    for (let start = 0; start < MAX_STARTS; start++) {
      this.#signal.throwIfAborted();
      const replica = new Replica(`replica-${this.#all.length + 1}`, { ...this.#launch, ...settings });
      this.#all.push(replica);
      await until(() => replica.ready !== undefined || !replica.alive, this.#signal);
      if (replica.ready) return replica;
      if (replica.alive) break;
      // It served, and a trap has already sprung. Whoever set that starts the next.
      if (replica.process.signalCode === "SIGKILL") return replica;
    }
    throw new Error(`A replica would not start. See ${this.#launch.logFile}.`);
  }

  stop(): Promise<void> {
    return allOf(this.serving.map((replica) => replica.stop()));
  }

  kill(): Promise<void> {
    return allOf(this.#all.map((replica) => replica.kill()));
  }
}
