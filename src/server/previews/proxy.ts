import type { Duplex, Readable } from "node:stream";
import { Backlog } from "../../core/backlog.js";
import { ByteBudget, backgroundHolder } from "../../core/byte-budget.js";
import { hasCode, TurnholdError } from "../../core/errors.js";
import { type PreviewDomain, previewDomainOf, previewTokenIn } from "../../core/preview-domain.js";
import type { Database } from "../../db/database.js";
import type { PreviewTarget } from "../../sessions/previews.js";
import type { Identify } from "../access/credentials.js";
import type { ServedRequest } from "../app.js";
import type { Allowances } from "../http/allowance.js";
import { HttpError } from "../http/responses.js";
import { authModeOf, type HttpSettings } from "../options.js";
import { type ConnectMode, type DialService, NotConnected, ServiceConnections } from "./connections.js";
import { exchange, Unanswered } from "./exchange.js";
import { type HeaderList, headerIn, headersForService, headersForViewer, type ViewerRequest } from "./headers.js";
import { OpenPreviews, type PreviewInUse } from "./open-previews.js";
import { OwnCredentials } from "./own-credentials.js";
import { pageFor } from "./pages.js";

export const PREVIEW_ROUTE = "preview";

/** Of a replica's connections, the parts that one session and one user may have. */
const SESSION_PART = 1 / 8;
const USER_PART = 1 / 2;
/** With those that wait for a connection. A page of a dev server can ask for a thousand modules at once. */
const MAX_REQUESTS_PER_PREVIEW = 2048;
const MAX_TRIES = 3;
const REPEATABLE = /^(?:GET|HEAD|OPTIONS)$/;

export interface PreviewProxyOptions {
  settings: HttpSettings;
  identify: Identify;
  allowances: Allowances;
  /** Rejects while the server cannot serve. */
  db(): Promise<Database>;
  dialer(target: PreviewTarget): DialService;
  onRequest(served: ServedRequest): void;
  onError(error: unknown): void;
}

/** A request at a preview's host, whatever carried it. */
export interface Visit extends Omit<ViewerRequest, "origin" | "hasBody"> {
  host: string;
  isSecure: boolean;
  body: Readable | undefined;
  /** Whoever carries the request aborts it once the answer is over, which frees all that it held. So does a revocation. */
  life: AbortController;
}

export type VisitAnswer = { status: number; headers: HeaderList } & (
  | { page: Buffer }
  | { body: Readable }
  | { tunnel: Duplex }
);

const tooMany = (): TurnholdError =>
  new TurnholdError("server_busy", "Previews have too many connections open. Close some tabs, and try again.");

/** A budget's own refusals speak to a user of the API. */
function forViewer(error: unknown): never {
  throw hasCode(error, "server_busy") ? tooMany() : error;
}

function navigates({ method, headers, upgrades }: Visit): boolean {
  const destination = headerIn(headers, "sec-fetch-dest");
  if (destination !== undefined) return /^(?:document|i?frame)$/.test(destination);
  // Browsers send that header only to HTTPS and localhost.
  const asksForPage =
    headerIn(headers, "sec-fetch-mode") === "navigate" || headerIn(headers, "accept")?.includes("text/html");
  return method !== "HEAD" && !upgrades && Boolean(asksForPage);
}

function connectModeOf(visit: Visit): ConnectMode {
  // Vite's client asks every second after losing its socket, and reloads on success. An idle tab would never let go.
  if (headerIn(visit.headers, "sec-websocket-protocol") === "vite-ping") return "probe";
  // A reload of the waiting page would lose what a form has sent.
  return visit.method === "GET" && navigates(visit) ? "navigation" : "wait";
}

class ActivePreview implements PreviewInUse {
  readonly target: PreviewTarget;
  readonly connections: ServiceConnections;
  readonly #visits = new Set<AbortController>();
  #closed: TurnholdError | undefined;

  constructor(target: PreviewTarget, dial: DialService) {
    this.target = target;
    this.connections = new ServiceConnections(dial);
  }

  get isIdle(): boolean {
    return this.#visits.size === 0 && !this.connections.isWarming;
  }

  add(life: AbortController): void {
    if (this.#closed) throw this.#closed;
    life.signal.throwIfAborted();
    if (this.#visits.size >= MAX_REQUESTS_PER_PREVIEW) throw tooMany();
    this.#visits.add(life);
    life.signal.addEventListener("abort", () => this.#visits.delete(life));
  }

  close(reason: TurnholdError): void {
    this.#closed = reason;
    this.connections.close();
    for (const life of this.#visits) life.abort(reason);
  }
}

/** Passes requests at previews' hosts to their services. Neither side is trusted. */
export class PreviewProxy {
  readonly #options: PreviewProxyOptions;
  readonly #domain: PreviewDomain;
  readonly #credentials: OwnCredentials;
  /** Both count connections. */
  readonly #bySession: ByteBudget;
  readonly #byUser: ByteBudget;
  #previews: OpenPreviews<ActivePreview> | undefined;
  #closed: TurnholdError | undefined;

  constructor(options: PreviewProxyOptions) {
    const { settings, identify } = options;
    this.#options = options;
    this.#domain = previewDomainOf(settings.previewDomain);
    this.#credentials = new OwnCredentials(identify, authModeOf(settings), settings.basePath);
    this.#bySession = new ByteBudget(() => settings.maxPreviewConnections, SESSION_PART);
    this.#byUser = new ByteBudget(() => settings.maxPreviewConnections, USER_PART);
  }

  /** Never rejects. */
  async answer(visit: Visit): Promise<VisitAnswer> {
    const started = performance.now();
    const answer = await this.#forward(visit).catch((error: unknown): VisitAnswer => {
      const isExpected = [TurnholdError, HttpError, NotConnected].some((kind) => error instanceof kind);
      if (!isExpected) this.#options.onError(error);
      const { body: page, ...head } = pageFor(error, navigates(visit), visit.method);
      return { ...head, page };
    });
    const { status } = answer;
    this.#options.onRequest({ method: visit.method, route: PREVIEW_ROUTE, status, ms: performance.now() - started });
    return answer;
  }

  close(): void {
    this.#closed = new TurnholdError("closed", "This server has shut down. Try another replica.");
    this.#previews?.close(this.#closed);
  }

  async #forward(visit: Visit): Promise<VisitAnswer> {
    const { host, path, life } = visit;
    if (!path.startsWith("/") || !/^[\w.-]+(?::\d*)?$/.test(host))
      throw new HttpError(400, "The request's path or its Host is malformed.");
    if (visit.upgrades && visit.body) throw new HttpError(400, "A request with Upgrade cannot have a body here.");
    const preview = await this.#find(previewTokenIn(host, this.#domain) ?? "");
    preview.add(life);
    await this.#holdConnection(this.#bySession, preview.target.sessionId, life.signal);
    await this.#holdConnection(this.#byUser, preview.target.userId, life.signal);
    const backlog = await this.#holdMemory(preview.target.userId, life);
    const headers = await this.#credentials.removeFrom(visit.headers);
    const scheme = this.#domain.scheme ?? (visit.isSecure ? "https" : "http");
    const request = { ...visit, headers, origin: `${scheme}://${host}`, hasBody: visit.body !== undefined };
    return this.#send(preview.connections, request, backlog);
  }

  async #find(token: string): Promise<ActivePreview> {
    if (!this.#previews) {
      const db = await this.#options.db();
      if (this.#closed) throw this.#closed;
      this.#previews ??= new OpenPreviews(db, (target) => new ActivePreview(target, this.#options.dialer(target)));
    }
    return this.#previews.find(token);
  }

  async #holdConnection(budget: ByteBudget, owner: string | undefined, signal: AbortSignal): Promise<void> {
    const release = await budget.holdFor({ ...backgroundHolder(owner), refusable: true }, 1, signal).catch(forViewer);
    if (signal.aborted) release();
    else signal.addEventListener("abort", release);
  }

  async #holdMemory(userId: string | undefined, life: AbortController): Promise<Backlog> {
    life.signal.throwIfAborted();
    const backlog = new Backlog(this.#options.allowances.memory, userId, () => life.abort(tooMany()));
    life.signal.addEventListener("abort", backlog.close);
    await backlog.reserve().catch((error: unknown) => forViewer(life.signal.reason ?? error));
    return backlog;
  }

  async #send(connections: ServiceConnections, request: Visit & ViewerRequest, backlog: Backlog): Promise<VisitAnswer> {
    const { signal } = request.life;
    const isRepeatable = REPEATABLE.test(request.method) && !request.hasBody;
    const isPreviewHost = (host: string): boolean => previewTokenIn(host, this.#domain) !== undefined;
    for (let tries = 1; ; tries++) {
      const connection = await connections.take(connectModeOf(request), isRepeatable && tries === 1, signal);
      const call = { ...request, headers: headersForService(request, connection.port, isPreviewHost) };
      const keep = (): void => {
        backlog.watch(undefined);
        connections.keep(connection);
      };
      backlog.watch(connection.stream);
      try {
        const { message, tunnel } = await exchange(connection, call, signal, keep);
        const headers = headersForViewer(message.rawHeaders, request, connection.port, tunnel !== undefined);
        return tunnel
          ? { status: 101, headers, tunnel }
          : { status: message.statusCode ?? 502, headers, body: message };
      } catch (error) {
        connection.stream.destroy();
        const isLost = error instanceof Unanswered && (connection.isReused || error.cause instanceof TurnholdError);
        if (!isLost || !isRepeatable || tries === MAX_TRIES) throw error;
      }
    }
  }
}
