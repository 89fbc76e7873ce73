import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { abortable } from "../../core/abort.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import type { ServiceDefinition } from "../../core/service.js";
import type { KeptTrees } from "../kept-trees.js";
import type { ProcessStatus } from "../protocol/services.js";
import { type Launch, launch } from "./launch.js";
import { LoopbackPort, pollMs } from "./port.js";
import type { ServiceLog } from "./service-log.js";

const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 10_000;
/** A start that lasts this long sets the backoff back. */
const STEADY_MS = 10_000;
const STOP_GRACE_MS = 3_000;
/** After this many starts in a row that never opened the port, a connection does not wait for the next. */
const HOPELESS_STARTS = 3;
/** A service that never opens its port must not keep its computer awake. */
const MAX_BUSY_MS = 180_000;
const CANNOT_START = 126;

export interface SupervisorOptions {
  name: string;
  definition: ServiceDefinition;
  trees: KeptTrees;
  log: ServiceLog;
  /** Is asked at each start. */
  env(): NodeJS.ProcessEnv;
  /** Whether the guest itself listens there. */
  isOwnPort(port: number): Promise<boolean>;
  /** It starts only after this: what it replaces may hold its port or its files. */
  after: Promise<unknown>;
}

/** Keeps one definition's command running, until it is stopped. */
export class Supervisor {
  readonly definition: ServiceDefinition;
  readonly log: ServiceLog;
  readonly #options: SupervisorOptions;
  readonly #port: LoopbackPort | undefined;
  readonly #stopped = new AbortController();
  readonly #supervised: Promise<void>;
  readonly #declaredAt = performance.now();
  #state: ProcessStatus["state"];
  /** The start that can take connections. */
  #current: Launch | undefined;
  #restarts = 0;
  #exitCode: number | undefined;
  #hasOpened = false;
  /** How many starts in a row have ended without opening the port. */
  #failedStarts = 0;

  constructor(options: SupervisorOptions) {
    const { definition, log } = options;
    this.definition = definition;
    this.log = log;
    this.#options = options;
    this.#port = definition.port === undefined ? undefined : new LoopbackPort(definition.port);
    this.#state = this.#port ? "starting" : "running";
    this.#supervised = this.#supervise();
  }

  get status(): ProcessStatus {
    const { command, port } = this.definition;
    return {
      name: this.#options.name,
      command,
      port,
      state: this.#state,
      restarts: this.#restarts,
      exitCode: this.#exitCode,
    };
  }

  /** It has yet to open its port for the first time, and may still do so. */
  get isBusy(): boolean {
    const isHopeful = this.#failedStarts < HOPELESS_STARTS && performance.now() - this.#declaredAt < MAX_BUSY_MS;
    return this.#port !== undefined && !this.#hasOpened && isHopeful;
  }

  /** Resolves once its last process has gone. */
  stop(): Promise<void> {
    this.#stopped.abort();
    return this.#supervised;
  }

  /** Undefined if the port is not open now. Throws if there is no use in waiting for that. */
  async connect(): Promise<Socket | undefined> {
    const [port, current] = [this.#port, this.#current];
    if (!port) throw this.unavailable("has no port. Declare it with the port that it listens on.");
    if (await this.#options.isOwnPort(port.number))
      throw this.unavailable(`has the port ${port.number}, which the computer itself uses. Give it another.`);
    if (this.#state === "restarting" && this.#failedStarts >= HOPELESS_STARTS)
      throw this.unavailable(`keeps ending, last with exit code ${this.#exitCode}. Its log may say why.`);
    const socket = current && !this.#stopped.signal.aborted ? await port.connect() : undefined;
    if (socket && current === this.#current) this.#noteOpen();
    return socket;
  }

  /** For a connection that has waited in vain. */
  notOpen(): TurnholdError {
    const ended = this.#exitCode === undefined ? "" : ` It last ended with exit code ${this.#exitCode}.`;
    const remedy = "Read its log, and check that it listens on that port of localhost.";
    return this.unavailable(`has not opened port ${this.#port?.number}.${ended} ${remedy}`);
  }

  unavailable(problem: string): TurnholdError {
    return new TurnholdError("service_unavailable", `The service "${this.#options.name}" ${problem}`);
  }

  async #supervise(): Promise<void> {
    const { signal } = this.#stopped;
    await this.#options.after;
    for (let backoffMs = FIRST_BACKOFF_MS; !signal.aborted; backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS)) {
      const began = performance.now();
      const exitCode = await this.#runOnce().catch((error: unknown) => this.#noteFailure(error));
      if (signal.aborted) return;
      if (performance.now() - began > STEADY_MS) backoffMs = FIRST_BACKOFF_MS;
      this.#exitCode = exitCode;
      if (this.#state !== "running") this.#failedStarts++;
      this.#state = "restarting";
      this.log.note(`Ended with exit code ${exitCode}. Starting again in ${backoffMs / 1000} s.`);
      await sleep(backoffMs, undefined, { signal }).catch(() => {});
    }
  }

  async #runOnce(): Promise<number> {
    const { trees, env } = this.#options;
    const { signal } = this.#stopped;
    const started = await launch(trees, {
      command: this.definition.command,
      env: { ...env(), ...(this.#port && { PORT: String(this.#port.number) }) },
      onOutput: this.log.add,
      signal,
    });
    if (this.#exitCode !== undefined) this.#restarts++;
    this.#current = started;
    this.#state = this.#port ? "starting" : "running";
    void this.#watchPort(started);
    const exitCode = await abortable(this.#endOf(started), signal).catch(() => undefined);
    this.#current = undefined;
    await trees.end(started.root, "SIGTERM", STOP_GRACE_MS);
    const lastCode = await started.gone;
    if (signal.aborted) this.log.note("Stopped.");
    return exitCode ?? lastCode;
  }

  /** A command that succeeds may have left a daemon to do the work, unless the port has closed with it. */
  async #endOf({ commandEnded, gone }: Launch): Promise<number | undefined> {
    const exitCode = await commandEnded;
    if (exitCode !== 0) return exitCode;
    return this.#state === "running" && this.#port && !(await this.#port.isOpen()) ? 0 : gone;
  }

  async #watchPort(started: Launch): Promise<void> {
    const began = performance.now();
    while (this.#current === started && this.#state === "starting") {
      (await this.connect().catch(() => undefined))?.destroy();
      await sleep(pollMs(performance.now() - began, 500));
    }
  }

  #noteOpen(): void {
    this.#state = "running";
    this.#hasOpened = true;
    this.#failedStarts = 0;
  }

  #noteFailure(error: unknown): number {
    this.#current = undefined;
    const lacksPerl = systemCodeOf(error) === "ENOENT";
    const cause = lacksPerl
      ? "services need perl. Install it in the image, or on the host for LocalSandbox"
      : undefined;
    if (!this.#stopped.signal.aborted) this.log.note(`Could not be started: ${cause ?? messageOf(error)}.`);
    return CANNOT_START;
  }
}
