import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { Service } from "../../compose/service.js";
import { abortable } from "../../core/abort.js";
import { TurnholdError } from "../../core/errors.js";
import { type PreviewDomain, previewBase, previewDomainOf } from "../../core/preview-domain.js";
import { schemaIs } from "../../db/migrate.js";
import { SCHEMA_VERSION } from "../../db/migration-list.js";
import { CHALLENGE_HEADER, PROOF_HEADER, Presence, proofOf, type ServerRecord } from "../../db/presence.js";
import { jobStats } from "../../queue/jobs.js";
import type { Queue } from "../../queue/queue.js";
import { componentName, readRunHead } from "../../queue/records.js";
import { createApp, type ServedRequest } from "../app.js";
import { asksForSocket, asksForWebSocket, originOf, socketPathOf } from "../listen-address.js";
import type { HttpListener } from "../listener.js";
import { authModeOf, type HttpOptions, type Logger } from "../options.js";
import { fetchPreview, servePreview, upgradePreview } from "../previews/carriers.js";
import { dialerOf } from "../previews/dialer.js";
import { isForPreview } from "../previews/hosts.js";
import { PreviewProxy } from "../previews/proxy.js";
import { Sockets } from "../socket/sockets.js";
import { chooseLogger, logAttempt, logError, logFailedRequest, logOutage, logRequest } from "./log.js";
import { Metrics } from "./metrics.js";
import { OpenRequests } from "./open-requests.js";
import { sharedRead } from "./shared-read.js";

/** How long each stage of closing waits for clients to take what is already theirs. */
const FLUSH_MS = 2000;

function unavailable(detail: string): Response {
  return Response.json({ detail }, { status: 503, headers: { "retry-after": "1" } });
}

/** The working parts of an AgentServer, apart from it so that only those who serve load them. */
export class Replica {
  readonly #service: Service;
  readonly #logger: Logger;
  readonly #app: ReturnType<typeof createApp>;
  readonly #sockets: Sockets;
  readonly #previewDomain: PreviewDomain;
  readonly #previews: PreviewProxy;
  readonly #metrics = new Metrics();
  readonly #requests = new OpenRequests();
  readonly #closing = new AbortController();
  readonly #listeners = new Set<HttpListener>();
  #starting: Promise<() => void> | undefined;
  #queue: Queue | undefined;
  #record: ServerRecord;
  #presence: Presence | undefined;
  #draining = false;

  constructor(service: Service, options: HttpOptions, logger: Logger | false | undefined) {
    this.#service = service;
    this.#logger = chooseLogger(logger);
    const agents = service.catalog.defined.filter(({ type }) => type === "agent").map(({ id }) => id);
    this.#previewDomain = previewDomainOf(options.previewDomain);
    const needsToken = authModeOf(options) !== "none";
    this.#record = { agents, needsToken, previewBase: previewBase(this.#previewDomain, undefined) };
    // Whether the database answers, with the schema that this process opened, at the version that it knows.
    const schemaIsOurs = sharedRead(async () => {
      const db = await service.db.open();
      return schemaIs(db, { version: SCHEMA_VERSION, namespace: db.namespace });
    });
    const readQueue = sharedRead(async () => jobStats(await service.db.open()));
    this.#app = createApp({
      ...options,
      service,
      closing: this.#closing.signal,
      isReady: async () => !this.#draining && (await schemaIsOurs()) === true,
      metrics: async () =>
        this.#metrics.text(this.#queue?.worker.running ?? 0, await readQueue(), service.dependencies),
      onRequest: (request) => this.#report(request),
      onError: (error) => logFailedRequest(this.#logger, error),
    });
    this.#sockets = new Sockets(this.#app.context);
    this.#previews = new PreviewProxy({
      ...this.#app.context,
      db: async () => {
        const reason = await this.#whyUnavailable();
        if (reason) throw new TurnholdError("closed", reason);
        return service.db.open();
      },
      dialer: (target) => dialerOf(service, target),
      onRequest: (request) => this.#report(request),
    });
  }

  /** A start that failed is tried again by the next call. */
  async start(): Promise<void> {
    if (!this.#starting && this.#draining) throw closed();
    this.#starting ??= this.#start().catch((error: unknown) => {
      this.#starting = undefined;
      throw error;
    });
    await this.#starting;
  }

  async answer(request: Request): Promise<Response> {
    if (isForPreview(request, this.#previewDomain)) return fetchPreview(this.#previews, request);
    const reason = await this.#whyUnavailable();
    return reason ? unavailable(reason) : this.#requests.track(request, () => this.#app.fetch(request));
  }

  async upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    if (isForPreview(request, this.#previewDomain)) return upgradePreview(this.#previews, request, socket, head);
    const started = performance.now();
    const status = await this.#sockets.accept(request, socket, head, () => this.#whyUnavailable());
    const route = socketPathOf(request, this.#app.context.settings.basePath) ?? "";
    this.#report({ method: "GET", route, status, ms: performance.now() - started });
  }

  #report(served: ServedRequest): void {
    this.#metrics.requestAnswered(served);
    logRequest(this.#logger, served);
  }

  /** Starts the replica if need be. */
  async #whyUnavailable(): Promise<string | undefined> {
    if (this.#closing.signal.aborted) return "This server has shut down. Try another replica.";
    try {
      await this.start();
    } catch (error) {
      // The client is not yet authenticated, so only the log gets the reason. No prompt has been read to quote.
      if (error instanceof TurnholdError)
        this.#logger.error({ code: error.code, problem: error.message }, "not started");
      else logError(this.#logger, error, "not started");
      return "The server could not start. Its log gives the cause and the remedy.";
    }
    return undefined;
  }

  /** Takes the port first: a server that cannot have it must not claim any run. */
  async listen(ip: string, port: number): Promise<number> {
    let url: string | undefined;
    const answer = async (request: Request): Promise<Response> => {
      const response = await this.answer(request);
      const challenge = request.headers.get(CHALLENGE_HEADER);
      if (challenge && url && this.#queue && request.url.endsWith("/health"))
        response.headers.set(PROOF_HEADER, proofOf(this.#queue.db.namespace, url, challenge));
      return response;
    };
    const isPreview = (request: IncomingMessage): boolean => isForPreview(request, this.#previewDomain);
    const listener = new (await import("../listener.js")).HttpListener(answer, {
      upgrades: {
        wants: (request) =>
          isPreview(request) ? asksForWebSocket(request) : asksForSocket(request, this.#app.context.settings.basePath),
        take: (request, socket, head) => void this.upgrade(request, socket, head).catch(() => socket.destroy()),
      },
      bypass: {
        wants: isPreview,
        take: (request, response) =>
          void servePreview(this.#previews, request, response).catch(() => response.destroy()),
      },
    });
    const bound = await listener.listen(ip, port);
    try {
      await this.start();
      url = originOf(ip, bound) + this.#app.context.settings.basePath;
      this.#record = { ...this.#record, url, previewBase: previewBase(this.#previewDomain, url) };
      if (!this.#draining) await this.#presence?.announce(this.#record);
      if (this.#draining) throw closed();
    } catch (error) {
      await listener.close(FLUSH_MS);
      throw error;
    }
    this.#listeners.add(listener);
    this.#logger.info({ address: ip, port: bound }, "listening");
    return bound;
  }

  /** Requests are answered until the turns have ended: a cancel for one of them may yet arrive here. */
  async close(): Promise<void> {
    this.#draining = true;
    const began = performance.now();
    const stopObserving = await this.#starting?.catch(() => undefined);
    if (!stopObserving) return this.#closing.abort(closed());
    const { stopTimeoutSeconds } = this.#service.settings;
    this.#logger.info({ running: this.#queue?.worker.running, stopTimeoutSeconds }, "draining");
    const withdrawn =
      this.#presence && abortable(this.#presence.withdraw(), AbortSignal.timeout(FLUSH_MS)).catch(() => {});
    const handedOver = new Set<string>();
    const stopNoting = this.#queue?.observe(({ runId, outcome }) => outcome === "postponed" && handedOver.add(runId));
    try {
      await Promise.all([this.#service.drain(), withdrawn]).finally(stopNoting);
      await this.#followHandedOver([...handedOver], began + stopTimeoutSeconds * 1000).catch(() => {});
    } finally {
      this.#previews.close();
      // The streams of the turns that have just ended are still reading their last events.
      await Promise.all([this.#requests.settled(FLUSH_MS), this.#sockets.close(FLUSH_MS)]);
      this.#closing.abort(closed());
      const sockets = [...this.#listeners].map((listener) => listener.close(FLUSH_MS));
      await Promise.all([this.#requests.settled(FLUSH_MS), ...sockets]);
      stopObserving();
    }
    this.#logger.info({ ms: Math.round(performance.now() - began) }, "stopped");
  }

  /** Goes on answering those who wait here, for as long as another replica works on a run that this one gave up. */
  async #followHandedOver(runIds: string[], deadline: number): Promise<void> {
    for (let goesOn = runIds.length > 0; goesOn && performance.now() < deadline; ) {
      if (await this.#requests.settled(Math.min(FLUSH_MS, deadline - performance.now()))) return;
      const db = await this.#service.db.open();
      const heads = await Promise.all(runIds.map((runId) => readRunHead(db, runId)));
      goesOn = heads.some((head) => head?.status === "RUNNING");
    }
  }

  /** Resolves with the function that stops watching the queue. */
  async #start(): Promise<() => void> {
    await this.#service.start();
    const queue = await this.#service.queue();
    const { memory } = this.#app.context.allowances;
    queue.worker.borrowMemoryFrom(memory);
    (await this.#service.db.runtime()).maintenance.access.memory = memory;
    const stopObserving = queue.observe((end) => {
      this.#metrics.attemptEnded(end);
      logAttempt(this.#logger, end);
    });
    const stopReporting = queue.outages.reportTo((dependency, failure) => logOutage(this.#logger, dependency, failure));
    for (const dependency of queue.outages.declared) {
      const outage = queue.outages.among([dependency]);
      if (outage) logOutage(this.#logger, dependency, outage.failure);
    }
    this.#queue = queue;
    this.#presence = new Presence(queue.db);
    this.#record = { ...this.#record, command: this.#service.command };
    await this.#presence.announce(this.#record);
    const { catalog, settings } = this.#service;
    this.#logger.info(
      { replicaId: queue.db.replicaId, components: catalog.defined.map(componentName), queue: settings },
      "started",
    );
    return () => {
      stopObserving();
      stopReporting();
    };
  }
}

function closed(): TurnholdError {
  return new TurnholdError("closed", "This AgentServer was closed. Construct a new one.");
}
