import { addAbortSignal, type Duplex } from "node:stream";
import { hasCode, TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import type { Run } from "../core/run.js";
import {
  type DeclaredServices,
  noSuchService,
  type ServiceDefinition,
  type ServiceDefinitions,
  type ServiceStatus,
  serviceNameSchema,
  serviceSchema,
  servicesOf,
} from "../core/service.js";
import type { Session } from "../core/session.js";
import type { ProcessStatus } from "../guest/protocol/services.js";
import { readLog, readStatuses } from "../sandbox/service-streams.js";
import { findSession } from "../sessions/records.js";
import { declaredServices } from "../sessions/services.js";
import { type AttachCall, type AttachOptions, attachToComputer } from "./attach.js";
import { requireOwnSession, type SessionHost } from "./files/host.js";
import {
  type LogOptions,
  optionsOf,
  type SessionRunOptions,
  textArgument,
  type UploadOptions,
} from "./files/options.js";
import { requireCompleted, submitOperation } from "./submission.js";

/** A computer that is still being started, or is held for a capture, answers late. A list does not wait for that. */
const STATUS_WAIT_MS = 2000;

const NO_COMPUTER = "The session has no computer now, and a log goes with its computer. A run or a preview starts one.";

const nameArgument = (name: unknown): string => textArgument("The service's name", name, serviceNameSchema);

const ownLine = (text: string): string => `[turnhold] ${text}\n`;

/**
 * The commands that a session's computer keeps running.
 *
 * @example
 * const { services } = coder.session("s1");
 * await services.set("web", { command: "npx vite --port 5173", port: 5173 });
 * for await (const text of services.log("web")) process.stdout.write(text);
 */
export class SessionServices {
  readonly #host: SessionHost;
  readonly #sessionId: string;
  readonly #userId: string | undefined;

  /** @internal */
  constructor(host: SessionHost, sessionId: string, userId: string | undefined) {
    this.#host = host;
    this.#sessionId = sessionId;
    this.#userId = userId;
  }

  /**
   * Declares a service and starts it, or starts it anew. It is a run of the session that waits its turn, and creates the
   * session if need be. Resolves with that run once it has committed, and otherwise rejects.
   */
  async set(name: string, service: ServiceDefinition, options?: UploadOptions): Promise<Run> {
    return requireCompleted(await this.queueSet(name, service, options, true));
  }

  /** @internal */
  async queueSet(
    name: string,
    given: ServiceDefinition,
    options: UploadOptions | undefined,
    wait: boolean,
  ): Promise<Run> {
    const service = parse(serviceSchema, given, "invalid_request", "The service");
    const operation = { kind: "service", name: nameArgument(name), service } as const;
    const parsed = optionsOf("services.set", options);
    const userId = this.#userId ?? (await findSession((await this.#host.open()).db, this.#sessionId))?.userId;
    const request = { input: `Start the service ${name}: ${service.command}`, operation };
    return submitOperation(this.#host.runner(), this.#sessionId, request, { ...parsed, userId, wait });
  }

  /** Stops a service for good, also one of the agent's. It is a run, as `set` is. */
  async remove(name: string, options?: SessionRunOptions): Promise<Run> {
    return requireCompleted(await this.queueRemove(name, options, true));
  }

  /** @internal */
  async queueRemove(name: string, options: SessionRunOptions | undefined, wait: boolean): Promise<Run> {
    const operation = { kind: "service", name: nameArgument(name), service: null } as const;
    const parsed = { ...optionsOf("services.remove", options), requireSession: true };
    const { userId } = await this.#find();
    const request = { input: `Stop the service ${name}`, operation };
    return submitOperation(this.#host.runner(), this.#sessionId, request, { ...parsed, userId, wait });
  }

  /** All of them, by name. It does not wake the computer. */
  async list(): Promise<ServiceStatus[]> {
    const { declared, services } = await this.#declarations();
    const { statuses, otherwise } = await this.#statuses();
    const all = new Map<string, ServiceStatus>();
    for (const [name, { command, port }] of Object.entries(services)) {
      const declaredBy = Object.hasOwn(declared, name) ? "session" : "agent";
      all.set(name, { name, command, port, declaredBy, state: otherwise, restarts: 0 });
    }
    // What the agent has just started is in no savepoint yet.
    for (const { name, command, port, ...status } of statuses) {
      const known = all.get(name);
      const isAsDeclared = known?.command === command && known?.port === port;
      const declaredBy = known && isAsDeclared ? known.declaredBy : "session";
      all.set(name, { name, command, port, declaredBy, ...status });
    }
    return [...all.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /**
   * What a service has written on this computer, in pieces that need not be lines. It wakes a frozen computer, and
   * restores none. If there is no computer, or it goes, the last line says so.
   */
  async *log(name: string, options?: LogOptions): AsyncGenerator<string> {
    yield* await this.openLog(name, options);
  }

  /** @internal Rejects at once for a service that there is not, where the first piece of a log may never come. */
  async openLog(name: string, options?: LogOptions): Promise<AsyncIterable<string> | Iterable<string>> {
    const service = nameArgument(name);
    const { follow, signal = new AbortController().signal } = optionsOf("services.log", options);
    const { services } = await this.#declarations();
    const isDeclared = Object.hasOwn(services, service);
    const stream = await this.#attach(
      { type: "log", service, follow },
      { wake: isDeclared ? "thaw" : "never", signal },
    );
    // Bound to the signal now, since the log may never be read.
    if (stream)
      return untilGone(
        readLog(
          addAbortSignal(
            signal,
            stream.on("error", () => {}),
          ),
          follow,
          signal,
        ),
        signal,
      );
    if (isDeclared) return [ownLine(NO_COMPUTER)];
    throw noSuchService(service, services);
  }

  async #declarations(): Promise<{ declared: DeclaredServices; services: ServiceDefinitions }> {
    await this.#find();
    const runner = this.#host.runner();
    runner.requireSandbox("A service");
    const declared = await declaredServices(await runner.db.open(), this.#sessionId);
    return { declared, services: servicesOf(runner.options.sandbox?.services ?? {}, declared) };
  }

  /** `otherwise` is the state of a service that is not among them. */
  async #statuses(): Promise<{ statuses: ProcessStatus[]; otherwise: ServiceStatus["state"] }> {
    const signal = AbortSignal.timeout(STATUS_WAIT_MS);
    try {
      const stream = await this.#attach({ type: "status" }, { wake: "never", signal });
      if (stream) return { statuses: await readStatuses(stream, signal), otherwise: "starting" };
    } catch (error) {
      if (signal.aborted) return { statuses: [], otherwise: "unknown" };
      if (!hasCode(error, "computer_lost")) throw error;
    }
    return { statuses: [], otherwise: "asleep" };
  }

  async #attach(call: AttachCall, options: AttachOptions): Promise<Duplex | undefined> {
    const [{ sessionId, userId }, runner] = [await this.#find(), this.#host.runner()];
    return attachToComputer(runner.db, { sessionId, userId, runner: () => runner }, call, options);
  }

  async #find(): Promise<Session> {
    return requireOwnSession((await this.#host.open()).db, this.#sessionId, this.#host.component, this.#userId);
  }
}

async function* untilGone(log: AsyncIterable<string>, signal: AbortSignal): AsyncGenerator<string> {
  let last = "\n";
  try {
    for await (last of log) yield last;
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof TurnholdError)) throw error;
    yield (last.endsWith("\n") ? "" : "\n") + ownLine(error.message);
  }
}
