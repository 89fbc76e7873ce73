import { z } from "zod";
import { CallOrder } from "../core/call-order.js";
import { defaultDataDir } from "../core/folders.js";
import { parse } from "../core/parse.js";
import { type PeerOptions, peerSettingsSchema, withPeerVariables } from "../core/peer-settings.js";
import { type QueueOptions, type QueueSettings, queueSettingsSchema } from "../core/queue-settings.js";
import { Database } from "../db/database.js";
import { joinCluster } from "../db/embedded/cluster.js";
import { databaseClosed, type Queue } from "../queue/queue.js";
import { Runtime } from "../turn/runtime.js";

/**
 * @example
 * const options: PostgresDbOptions = { url: process.env.DATABASE_URL, schema: "agents", poolSize: 20 };
 */
export interface PostgresDbOptions {
  /** A `postgres://` URL. Without one, turnhold runs a private cluster in `dataDir`. */
  url?: string | undefined;
  /**
   * For when `url` leads to a pooler in transaction mode: a URL of the same database that goes past it. Each process
   * opens one connection there, to listen for notices.
   */
  directUrl?: string | undefined;
  /** Created and migrated on first use. Default `"turnhold"`. */
  schema?: string;
  /** Where the private cluster lives. Default: `turnhold` in the user's data folder. */
  dataDir?: string | undefined;
  /** The most connections for queries. One more stays open for notices and leases. Default 10. */
  poolSize?: number;
  queue?: QueueOptions;
  /** Where other replicas reach this process. Set it if they cannot at the address from which it reaches Postgres. */
  peers?: PeerOptions;
}

// An empty variable is as good as none. The message never repeats the URL, which may hold a password.
const urlSchema = z
  .string()
  .regex(/^$|^(postgres(ql)?|socket):/, "must begin with postgres://")
  .optional();

const optionsSchema = z
  .strictObject({
    url: urlSchema,
    directUrl: urlSchema,
    schema: z
      .string()
      .regex(/^(?!pg_)[a-z_][a-z0-9_]{0,62}$/, "must be up to 63 lower-case letters, digits and _")
      .default("turnhold"),
    dataDir: z.string().min(1).optional(),
    poolSize: z.int().min(2).default(10),
    queue: queueSettingsSchema.prefault({}),
    peers: peerSettingsSchema.prefault({}),
  })
  .refine(({ url, directUrl }) => url || !directUrl, { path: ["directUrl"], error: "needs url beside it" });

const SILENT_LEASES = 4;

interface OpenDatabase {
  database: Database;
  leave?: () => Promise<void>;
}

/**
 * The Postgres schema that holds sessions, runs, events and, by default, checkpoints. It connects on first use.
 *
 * @example
 * await using db = new PostgresDb({ url: process.env.DATABASE_URL });
 */
export class PostgresDb implements AsyncDisposable {
  readonly #options: z.output<typeof optionsSchema>;
  /** @internal Runs that are started without waiting would otherwise race for connections, and reach their session in any order. */
  readonly callOrder = new CallOrder();
  #runtime: Runtime | undefined;
  #opening: Promise<OpenDatabase> | undefined;
  #closing: Promise<void> | undefined;

  constructor(options: PostgresDbOptions = {}) {
    const given = parse(optionsSchema, options, "invalid_settings", "PostgresDb");
    this.#options = { ...given, peers: withPeerVariables(given.peers, process.env) };
  }

  /** @internal */
  get queueSettings(): QueueSettings {
    return this.#options.queue;
  }

  /** @internal */
  get location(): Pick<PostgresDbOptions, "url" | "directUrl" | "dataDir"> & { schema: string } {
    const { url, directUrl, schema, dataDir } = this.#options;
    return { url, directUrl, schema, dataDir };
  }

  /** @internal Then every replica is on this host. */
  get isEmbedded(): boolean {
    return !this.#options.url;
  }

  /** Connects, and brings the schema up to date. First use does the same; this lets a deployment do it beforehand. */
  async migrate(): Promise<{ version: number }> {
    return { version: (await this.open()).schemaVersion };
  }

  /** @internal */
  async open(): Promise<Database> {
    this.#refuseIfClosed();
    this.#opening ??= this.#connect().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    });
    const { database } = await this.#opening;
    this.#refuseIfClosed();
    return database;
  }

  /** @internal `settings` replace the database's own, for all of this process's use of it. */
  async runtime(settings?: QueueSettings): Promise<Runtime> {
    const database = await this.open();
    if (this.#runtime && settings) await this.#runtime.queue.configure(settings);
    this.#runtime ??= new Runtime(database, settings ?? this.queueSettings);
    return this.#runtime;
  }

  /** @internal */
  async queue(): Promise<Queue> {
    return (await this.runtime()).queue;
  }

  /** @internal The same for an attempt, which goes on while the database closes. */
  get runningQueue(): Queue {
    if (this.#runtime) return this.#runtime.queue;
    throw databaseClosed();
  }

  /** Cancels the runs that this process is waiting on, removes its computers, and disconnects. Safe to repeat. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #refuseIfClosed(): void {
    if (this.#closing) throw databaseClosed();
  }

  async #connect(): Promise<OpenDatabase> {
    const { url, directUrl, schema, poolSize, dataDir, peers } = this.#options;
    // A proxy or a frozen server can hold a connection open and never answer.
    const query_timeout = Math.min(Math.max(SILENT_LEASES * this.#options.queue.leaseSeconds, 5), 3600) * 1000;
    const open = (server: object, revive?: () => Promise<void>): Promise<Database> =>
      Database.open({ ...server, query_timeout }, schema, poolSize, revive, peers);
    if (url) return { database: await open({ connectionString: url, directUrl }) };
    const cluster = await joinCluster(dataDir ?? defaultDataDir());
    try {
      return { database: await open(cluster.connection, cluster.revive), leave: () => cluster.leave() };
    } catch (error) {
      await cluster.leave();
      throw error;
    }
  }

  async #close(): Promise<void> {
    const opened = await this.#opening?.catch(() => undefined);
    try {
      await this.#runtime?.close();
    } finally {
      await opened?.database.close();
      await opened?.leave?.();
    }
  }
}
