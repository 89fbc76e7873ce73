import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { z } from "zod";
import type { PostgresDb } from "../agents/postgres-db.js";
import { Service } from "../compose/service.js";
import type { Servable } from "../compose/source.js";
import type { Registry } from "../compose/stored/registry.js";
import { StoredSource } from "../compose/stored/source.js";
import { TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import { type PreviewDomain, previewDomainOf } from "../core/preview-domain.js";
import type { QueueOptions } from "../core/queue-settings.js";
import { asksForSocket, needsAuthentication, originOf, resolveHost } from "./listen-address.js";
import type { Replica } from "./ops/replica.js";
import {
  type AuthMode,
  appOptionsSchema,
  authModeOf,
  type HttpOptions,
  type HttpSettings,
  type Logger,
} from "./options.js";
import { isForPreview, refuseSharedCookies } from "./previews/hosts.js";

/**
 * @example
 * const options: AgentServerOptions = { db, agents: [coder], workflows: [ship], queue: { maxConcurrency: 8 } };
 */
export interface AgentServerOptions extends HttpOptions {
  /** Holds the queue. Default: the components' own. The server never closes one that you made. */
  db?: PostgresDb;
  /** Each list takes components and their factories. A member or a step need not be listed itself. */
  agents?: readonly Servable<"agent">[];
  teams?: readonly Servable<"team">[];
  workflows?: readonly Servable<"workflow">[];
  /** What stored components may use. Without it, the server neither stores nor runs any. */
  registry?: Registry;
  /** Applied over the database's queue settings. */
  queue?: QueueOptions;
  /** Default: JSON lines on standard error. `false` logs nothing. */
  logger?: Logger | false;
}

/**
 * @example
 * const { url } = await server.listen({ port: 0 });
 */
export interface ListenOptions {
  /** Default 7777; 0 takes a free one. */
  port?: number;
  /** Default `"127.0.0.1"`. Any address but loopback needs authentication. */
  host?: string;
  /** Serves off loopback with no authentication: anyone who reaches the port can run agents. */
  allowUnauthenticated?: boolean;
}

const listenSchema = z.strictObject({
  port: z.int().min(0).max(65_535).default(7777),
  host: z.string().min(1).default("127.0.0.1"),
  allowUnauthenticated: z.boolean().default(false),
});

const LEVELS = ["debug", "info", "warn", "error"] as const;

const ownSchema = z.object({
  logger: z
    .custom<Logger | false>(
      (value) => value === false || LEVELS.every((level) => typeof Object(value)[level] === "function"),
      `must be false, or have the methods ${LEVELS.join(", ")}`,
    )
    .optional(),
});

/**
 * Serves agents, teams and workflows over AgentOS's HTTP API, and runs their queued turns. Servers on one database are replicas.
 *
 * @example
 * const server = new AgentServer({ db, agents: [coder] });
 * const { url } = await server.listen({ port: 7777 });
 * process.once("SIGTERM", () => server.close().finally(() => db.close()));
 */
export class AgentServer implements AsyncDisposable {
  /** @internal */
  readonly service: Service;
  readonly #http: HttpSettings;
  readonly #previewDomain: PreviewDomain;
  readonly #logger: Logger | false | undefined;
  #replica: Promise<Replica> | undefined;
  #closing: Promise<void> | undefined;

  constructor(options: AgentServerOptions) {
    this.#logger = parse(ownSchema, options, "invalid_settings", "AgentServer").logger;
    const { db, agents, teams, workflows, registry, queue, logger: _, ...http } = options;
    if (authModeOf(http) === "none") {
      const { securityKey } = appOptionsSchema.shape;
      http.securityKey ??= parse(securityKey, process.env.OS_SECURITY_KEY, "invalid_settings", "OS_SECURITY_KEY");
    }
    this.#http = parse(appOptionsSchema.strict(), http, "invalid_settings", "AgentServer");
    const { previewDomain, allowedHosts, allowedOrigins = [] } = this.#http;
    this.#previewDomain = previewDomainOf(previewDomain);
    refuseSharedCookies(this.#previewDomain, [
      ...allowedHosts,
      ...allowedOrigins.map((origin) => origin.replace(/^.*\/\//, "")),
    ]);
    const sources = registry === undefined ? [] : [new StoredSource(registry)];
    this.service = new Service({ db, agents, teams, workflows, sources, queue });
  }

  /**
   * The server as a handler for any app to mount. The first request starts it; while it cannot start, or once it has
   * closed, the answer is 503.
   *
   * @example
   * const server = new AgentServer({ db, agents, basePath: "/os", authenticate });
   * app.all("/os/*", (context) => server.fetch(context.req.raw));
   */
  readonly fetch = async (request: Request): Promise<Response> => (await this.#load()).answer(request);

  /**
   * Whether a request is for a preview's host. An app that mounts the server passes all of those to it, whatever their
   * path, and before any route of its own: a preview's page could read what the app answers there.
   *
   * @example
   * app.use((context, next) => (server.isPreview(context.req.raw) ? server.fetch(context.req.raw) : next()));
   */
  readonly isPreview = (request: Request | IncomingMessage): boolean => isForPreview(request, this.#previewDomain);

  /**
   * Takes the handshake of a workflow or terminal socket from a Node server that mounts `fetch`. For any other upgrade
   * it does nothing, and returns false.
   *
   * @example
   * httpServer.on("upgrade", (request, socket, head) => server.upgrade(request, socket, head) || socket.destroy());
   */
  readonly upgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): boolean => {
    if (!this.isPreview(request) && !asksForSocket(request, this.#http.basePath)) return false;
    // Node has taken its own listener off, so a reset from the client would end the process.
    socket.on("error", () => {});
    this.#load()
      .then((replica) => replica.upgrade(request, socket, head))
      .catch(() => socket.destroy());
    return true;
  };

  /** @internal */
  get authMode(): AuthMode {
    return authModeOf(this.#http);
  }

  /** Makes the start-up checks and begins to run queued turns, with no port. Throws what it finds, with the remedy. */
  async start(): Promise<void> {
    this.#refuseIfClosed();
    await (await this.#load()).start();
  }

  /** Starts, on a port of its own. `url` includes `basePath`. */
  async listen(options: ListenOptions = {}): Promise<{ url: string; port: number }> {
    const { host, port, allowUnauthenticated } = parse(listenSchema, options, "invalid_settings", "listen");
    refuseSharedCookies(this.#previewDomain, [host]);
    const { ip, loopback } = await resolveHost(host);
    if (!loopback && this.authMode === "none" && !allowUnauthenticated) throw needsAuthentication(host);
    this.#refuseIfClosed();
    const bound = await (await this.#load()).listen(ip, port);
    return { url: originOf(ip, bound) + this.#http.basePath, port: bound };
  }

  /**
   * Drains: takes no more runs from the queue, gives running turns `stopTimeoutSeconds` to finish, then ends streams
   * and sockets. Close your database afterwards, which removes the warm computers. Safe to repeat.
   */
  close(): Promise<void> {
    this.#closing ??= this.#replica?.then((replica) => replica.close()) ?? Promise.resolve();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #refuseIfClosed(): void {
    if (this.#closing) throw new TurnholdError("closed", "This AgentServer was closed. Construct a new one.");
  }

  #load(): Promise<Replica> {
    const wasClosed = this.#closing !== undefined;
    this.#replica ??= import("./ops/replica.js").then(async ({ Replica }) => {
      const replica = new Replica(this.service, this.#http, this.#logger);
      if (wasClosed) await replica.close();
      return replica;
    });
    return this.#replica;
  }
}
