import type { CallerInfo } from "../wire/discovery.js";
import { ServerConnection, type TurnholdClientOptions } from "./connection.js";
import { EnvironmentsClient } from "./environments.js";
import { Files } from "./files.js";
import { PreviewsClient } from "./previews.js";
import { QueueClient } from "./queue.js";
import { AgentRuns, Runs } from "./runs.js";
import { ServicesClient } from "./services.js";
import { Sessions } from "./sessions.js";
import { TerminalsClient } from "./terminals.js";
import type { AgentInfo, CallOptions, ServerInfo, TeamInfo, WorkflowInfo } from "./types.js";

/**
 * A server's HTTP API, for Node and browsers. Fields have the API's own names, in both directions.
 *
 * @example
 * const client = new TurnholdClient({ url: "http://localhost:7777" });
 * for await (const event of client.agent("claude").stream({ message: "List the files", session_id: "s1" })) {
 *   if (event.event === "RunContent") process.stdout.write(event.content);
 * }
 */
export class TurnholdClient {
  readonly sessions: Sessions;
  readonly files: Files;
  readonly environments: EnvironmentsClient;
  readonly previews: PreviewsClient;
  readonly services: ServicesClient;
  readonly queue: QueueClient;
  readonly terminals: TerminalsClient;
  readonly #connection: ServerConnection;

  constructor(options: TurnholdClientOptions) {
    this.#connection = new ServerConnection(options);
    this.sessions = new Sessions(this.#connection);
    this.files = new Files(this.#connection);
    this.environments = new EnvironmentsClient(this.#connection);
    this.previews = new PreviewsClient(this.#connection);
    this.services = new ServicesClient(this.#connection);
    this.queue = new QueueClient(this.#connection);
    this.terminals = new TerminalsClient(this.#connection);
  }

  agent(id: string): AgentRuns {
    return new AgentRuns(this.#connection, "agent", id);
  }

  team(id: string): Runs {
    return new Runs(this.#connection, "team", id);
  }

  workflow(id: string): Runs {
    return new Runs(this.#connection, "workflow", id);
  }

  /** Needs no credentials, and tells which kind the server wants. */
  info(options: CallOptions = {}): Promise<ServerInfo> {
    return this.#connection.json({ ...options, path: "/info" });
  }

  /** Who the credentials name, and what they allow. It needs no scope. */
  me(options: CallOptions = {}): Promise<CallerInfo> {
    return this.#connection.json({ ...options, path: "/me" });
  }

  agents(options: CallOptions = {}): Promise<AgentInfo[]> {
    return this.#connection.json({ ...options, path: "/agents" });
  }

  teams(options: CallOptions = {}): Promise<TeamInfo[]> {
    return this.#connection.json({ ...options, path: "/teams" });
  }

  workflows(options: CallOptions = {}): Promise<WorkflowInfo[]> {
    return this.#connection.json({ ...options, path: "/workflows" });
  }
}
