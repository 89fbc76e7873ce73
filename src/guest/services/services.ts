import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { TurnholdError } from "../../core/errors.js";
import type { ServiceDefinition } from "../../core/service.js";
import type { AttachRoutes } from "../attach.js";
import { keptEnvironment } from "../environment.js";
import type { KeptTrees } from "../kept-trees.js";
import type { ServicesCall } from "../protocol/services.js";
import { carry, pollMs } from "./port.js";
import { ServiceLog } from "./service-log.js";
import { Supervisor, type SupervisorOptions } from "./supervisor.js";

/** Each may hold a channel's window of memory, on either side. Those that wait for a port count too. */
const MAX_CONNECTIONS = 256;
const MAX_LOG_READERS = 64;
const ASLEEP_POLL_MS = 50;

const isSame = (a: ServiceDefinition, b: ServiceDefinition | undefined): boolean =>
  a.command === b?.command && a.port === b.port;

/** The services of this computer. */
export class Services {
  readonly #trees: KeptTrees;
  readonly #isOwnPort: SupervisorOptions["isOwnPort"];
  readonly #services = new Map<string, Supervisor>();
  /** The signals of the streams that are open. */
  readonly #connections = new Set<AbortSignal>();
  readonly #logReaders = new Set<AbortSignal>();
  #env: ServicesCall["env"] = {};
  /** Resolves once all that have been stopped so far have gone. */
  #stopping: Promise<unknown> = Promise.resolve();

  constructor(trees: KeptTrees, isOwnPort: SupervisorOptions["isOwnPort"]) {
    this.#trees = trees;
    this.#isOwnPort = isOwnPort;
  }

  get areBusy(): boolean {
    return [...this.#services.values()].some(({ isBusy }) => isBusy);
  }

  /** Resolves once those that it stops have gone. In a computer that is not awake, they go when it wakes. */
  async set({ services, env, restart }: ServicesCall): Promise<void> {
    this.#env = env;
    const wanted = new Map(Object.entries(services));
    const logs = new Map([...this.#services].map(([name, { log }]) => [name, log]));
    for (const [name, { definition }] of this.#services)
      if (name === restart || !isSame(definition, wanted.get(name))) this.#stop(name, { keepsLog: wanted.has(name) });
    for (const [name, definition] of wanted)
      if (!this.#services.has(name)) this.#start(name, definition, logs.get(name) ?? new ServiceLog());
    const gone = this.#stopping.then(() => true);
    while (!this.#trees.areAsleep) if (await Promise.race([gone, sleep(ASLEEP_POLL_MS, false)])) return;
  }

  /** Forgets them all, so that none is started again. */
  clear(): void {
    for (const name of this.#services.keys()) this.#stop(name, { keepsLog: false });
  }

  readonly routes: Omit<AttachRoutes, "terminal"> = {
    connect: async ({ service, waitMs }, signal) => {
      if (!admit(this.#connections, MAX_CONNECTIONS, signal))
        throw this.#named(service).unavailable(
          `cannot take more: ${MAX_CONNECTIONS} connections are open. Close some.`,
        );
      const socket = await this.#connect(service, waitMs, signal);
      return (stream) => carry(socket, stream);
    },
    status: () => (stream) => {
      stream.end(`${JSON.stringify([...this.#services.values()].map(({ status }) => status))}\n`).resume();
    },
    log: ({ service: name, follow }, signal) => {
      const service = this.#named(name);
      if (follow && !admit(this.#logReaders, MAX_LOG_READERS, signal))
        throw service.unavailable(`cannot be followed: ${MAX_LOG_READERS} logs are open. Close some.`);
      return (stream) => service.log.sendTo(stream.resume(), follow);
    },
  };

  #start(name: string, definition: ServiceDefinition, log: ServiceLog): void {
    const env = (): NodeJS.ProcessEnv => keptEnvironment(this.#env);
    const shared = { trees: this.#trees, isOwnPort: this.#isOwnPort, after: this.#stopping };
    this.#services.set(name, new Supervisor({ name, definition, log, env, ...shared }));
  }

  #stop(name: string, { keepsLog }: { keepsLog: boolean }): void {
    const service = this.#named(name);
    this.#services.delete(name);
    const gone = service.stop().then(() => keepsLog || service.log.close());
    this.#stopping = this.#stopping.then(() => gone);
  }

  #named(name: string): Supervisor {
    const service = this.#services.get(name);
    if (service) return service;
    const known =
      this.#services.size > 0 ? `There are: ${[...this.#services.keys()].join(", ")}.` : "Declare it first.";
    throw new TurnholdError("service_not_found", `There is no service named "${name}". ${known}`);
  }

  async #connect(name: string, waitMs: number, signal: AbortSignal): Promise<Socket> {
    const began = performance.now();
    for (;;) {
      // Looked up each time, since it may be replaced meanwhile.
      const service = this.#named(name);
      const socket = await service.connect();
      if (socket) return socket;
      const waited = performance.now() - began;
      if (waited >= waitMs) throw service.notOpen();
      await sleep(Math.min(pollMs(waited, 50), waitMs - waited), undefined, { signal });
    }
  }
}

/** Counts a stream among `open` until it closes, if there is room. */
function admit(open: Set<AbortSignal>, most: number, signal: AbortSignal): boolean {
  signal.throwIfAborted();
  if (open.size >= most) return false;
  open.add(signal);
  signal.addEventListener("abort", () => open.delete(signal));
  return true;
}
