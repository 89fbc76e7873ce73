import { saveEdits } from "../../../agents/attach.js";
import type { FileView } from "../../../agents/files/file-view.js";
import { sessionHostOf } from "../../../agents/files/host.js";
import type { Runner } from "../../../agents/runner.js";
import { AgentSession } from "../../../agents/session.js";
import { Checkpoints } from "../../../checkpoint/checkpoints.js";
import { CheckpointStore } from "../../../checkpoint/store.js";
import type { Service } from "../../../compose/service.js";
import { TurnholdError } from "../../../core/errors.js";
import type { Session } from "../../../core/session.js";
import type { Database } from "../../../db/database.js";
import { requireScope } from "../../access/caller.js";
import { HttpError, missingInQuery } from "../../http/responses.js";
import type { AdmittedCall } from "../../http/route.js";
import { noSuchSession, visibleSession } from "../sessions/lookup.js";
import { type FileRead, holdForReading } from "./room.js";

export const TAG = "FileSystem";

/** What the routes that name their session in the query have in common. */
export const READING = {
  method: "get",
  tag: TAG,
  access: { resource: "sessions", actions: ["read"], each: true },
  errors: {
    404: "No such session, checkpoint, draft or file, or the session is another user's",
    501: "The session is a team's, a workflow's or that of an agent with no sandbox",
  },
} as const;

/** Not known of an agent that is built for each run, or that is not served here. */
function lacksWorkspace({ agents }: Service, { componentType, componentId = "" }: Session): boolean {
  return componentType !== "agent" || (agents.has(componentId) && !agents.get(componentId)?.options.sandbox);
}

/** A call that names its session in the query. */
interface FileCall extends AdmittedCall {
  query: { session_id?: string; namespace?: string; agent_id?: string; user_id?: string };
}

/** Aborts when the client leaves, with an error that is not logged as a failure. */
export function whileWanted({ signal }: Request): AbortSignal {
  const wanted = new AbortController();
  const leave = (): void => wanted.abort(new HttpError(499, "The client has left."));
  if (signal.aborted) leave();
  signal.addEventListener("abort", leave);
  return wanted.signal;
}

/** Finds the session that a request names, and the store that its files are in. */
export class FileLookup {
  readonly #service: Service;
  readonly #opened = new Map<string, CheckpointStore>();

  constructor(service: Service) {
    this.#service = service;
  }

  /** A session with no standing agent here is read from wherever the rows of its packs say. */
  handleOf({ sessionId, userId, componentType, componentId = "" }: Session, built?: Runner): AgentSession {
    const service = this.#service;
    const agent = componentType === "agent" ? service.agents.get(componentId) : undefined;
    // With its user, in case the session is deleted and its id taken by another between two queries.
    if (agent?.options.sandbox && !built) return new AgentSession(sessionHostOf(agent), sessionId, { userId });
    const open = () => service.db.open().then((db) => ({ db, checkpoints: this.#checkpoints(db) }));
    const runner = (): Runner => {
      if (built) return built;
      throw new TurnholdError(
        "invalid_request",
        "This needs the session's agent to have a sandbox and be served here.",
      );
    };
    return new AgentSession({ open, runner, saveEdits: (id) => saveEdits(service.db, id) }, sessionId, { userId });
  }

  /** Resolves once there is room in memory to read it in this way. */
  async session(call: FileCall, read: FileRead): Promise<AgentSession> {
    const { session_id, namespace, agent_id } = call.query;
    const sessionId = session_id ?? namespace;
    if (sessionId === undefined) throw missingInQuery("session_id");
    requireScope(call.caller, "sessions", "read", sessionId);
    const session = await visibleSession(call, sessionId);
    if ((agent_id ?? session.componentId) !== session.componentId) throw noSuchSession(sessionId);
    const handle = this.handleOf(session);
    // An empty list would say that the agent has written nothing. Files from when it had a sandbox can still be read.
    if (lacksWorkspace(this.#service, session) && (await handle.checkpoints()).length === 0) {
      const remedy = session.componentType === "agent" ? "Give it a sandbox" : "Name the session of one of its agents";
      const detail = `The ${session.componentType} of this session has no workspace to read. ${remedy}.`;
      throw new HttpError(501, { detail, error_type: "invalid_request" });
    }
    await holdForReading(call, sessionId, read);
    return handle;
  }

  async view(call: FileCall & { query: { at: string } }, read: FileRead): Promise<FileView> {
    return (await this.session(call, read)).view({ at: call.query.at, signal: whileWanted(call.request) });
  }

  #checkpoints(db: Database): Checkpoints {
    // A custom store cannot be opened by its location, so those that the server was given come first.
    for (const { dependency } of this.#service.dependencies) {
      const store = "store" in dependency && dependency.store;
      if (store instanceof CheckpointStore) this.#opened.set(store.location, store);
    }
    return new Checkpoints(db, { opensFolders: true, opened: this.#opened });
  }
}
