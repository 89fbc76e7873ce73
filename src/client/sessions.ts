import { TurnholdError } from "../protocol/errors.js";
import type { forkRequestSchema } from "../protocol/wire/files.js";
import type {
  newSessionSchema,
  sessionChangesSchema,
  sessionListQuerySchema,
  sessionRunsQuerySchema,
} from "../protocol/wire/sessions.js";
import { type Connection, keyOf, path, randomId } from "./connection.js";
import type {
  AcceptedRun,
  CallOptions,
  Fields,
  Page,
  RunSummary,
  Session,
  SessionDetail,
  SubmitOptions,
  Timeline,
} from "./types.js";

export class Sessions {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  list(query: Fields<typeof sessionListQuerySchema> = {}, options: CallOptions = {}): Promise<Page<Session>> {
    return this.#connection.json({ ...options, path: "/sessions", query });
  }

  async get(sessionId: string, options: CallOptions = {}): Promise<SessionDetail> {
    return this.#connection.json({ ...options, path: path`/sessions/${sessionId}` });
  }

  /** The oldest first. */
  async runs(
    sessionId: string,
    query: Fields<typeof sessionRunsQuerySchema> = {},
    options: CallOptions = {},
  ): Promise<RunSummary[]> {
    return this.#connection.json({ ...options, path: path`/sessions/${sessionId}/runs`, query });
  }

  /** An empty one. A first run makes its session too. */
  create(fields: Fields<typeof newSessionSchema> = {}, options: CallOptions = {}): Promise<SessionDetail> {
    return this.#make("/sessions", fields, options);
  }

  async update(
    sessionId: string,
    changes: Fields<typeof sessionChangesSchema>,
    options: CallOptions = {},
  ): Promise<SessionDetail> {
    return this.#connection.json({ ...options, method: "PATCH", path: path`/sessions/${sessionId}`, json: changes });
  }

  /** With its runs, events and checkpoints. */
  async delete(sessionId: string, options: CallOptions = {}): Promise<void> {
    await this.#connection.send({ ...options, method: "DELETE", path: path`/sessions/${sessionId}` }, () => {});
  }

  async checkpoints(sessionId: string, options: CallOptions = {}): Promise<Timeline> {
    return this.#connection.json({ ...options, path: path`/sessions/${sessionId}/checkpoints` });
  }

  /** A new session with this one's files and conversation, as they were `at` a run or checkpoint. */
  async fork(
    sessionId: string,
    fields: Fields<typeof forkRequestSchema> = {},
    options: CallOptions = {},
  ): Promise<SessionDetail> {
    return this.#make(path`/sessions/${sessionId}/fork`, fields, options);
  }

  /** Queues a run that takes the session back to a run or checkpoint. */
  async rewind(sessionId: string, { to }: { to: string }, options: SubmitOptions = {}): Promise<AcceptedRun> {
    const json = { to, background: true };
    const target = path`/sessions/${sessionId}/rewind`;
    return this.#connection.json({ ...options, method: "POST", path: target, json, headers: keyOf(options) });
  }

  /** An id that is chosen here can be taken only by an earlier attempt of this call, which makes a retry safe. */
  async #make(
    target: string,
    fields: { session_id?: string | undefined },
    options: CallOptions,
  ): Promise<SessionDetail> {
    const once = fields.session_id !== undefined;
    const json = { ...fields, session_id: fields.session_id ?? randomId() };
    try {
      return await this.#connection.json({ ...options, method: "POST", path: target, json, once });
    } catch (error) {
      if (once || !(error instanceof TurnholdError) || error.status !== 409) throw error;
      // A token that names a session replaces the id, and then the conflict is a real one.
      return this.get(json.session_id, options).catch(() => Promise.reject(error));
    }
  }
}
