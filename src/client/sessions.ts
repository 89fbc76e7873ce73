import { TurnholdError } from "../core/errors.js";
import type { execRequestSchema } from "../wire/exec.js";
import type { forkRequestSchema } from "../wire/files.js";
import type { pushRequestSchema, syncRequestSchema } from "../wire/git.js";
import type {
  newSessionSchema,
  sessionChangesSchema,
  sessionListQuerySchema,
  sessionRunsQuerySchema,
} from "../wire/sessions.js";
import { keyOf, path, randomId, type ServerConnection } from "./connection.js";
import { followRun } from "./run-events.js";
import type {
  AcceptedRun,
  CallOptions,
  Fields,
  FollowOptions,
  Page,
  RunEvent,
  RunRef,
  RunSummary,
  Session,
  SessionDetail,
  SubmitOptions,
  Timeline,
} from "./types.js";

type RunsQuery = Fields<typeof sessionRunsQuerySchema>;

/**
 * @example
 * const { runs, older } = await client.sessions.runPage("s1", { limit: 10 });
 * if (older) await client.sessions.runPage("s1", older);
 */
export interface WireRunPage {
  /** The oldest first. */
  runs: RunSummary[];
  /** How many match, on all pages. */
  total: number;
  /** The queries for the pages beside this one, where there are any. New runs do not move them. */
  older?: RunsQuery | undefined;
  newer?: RunsQuery | undefined;
}

/**
 * @example
 * await client.sessions.push("s1", { branch: "bot/fix", message: "Fix the parser" });
 */
export interface PushRequest extends Omit<Fields<typeof pushRequestSchema>, "background"> {
  branch: string;
}

/**
 * @example
 * await client.sessions.sync("s1", { ref: "main", keep_conflicts: true });
 */
export type SyncRequest = Omit<Fields<typeof syncRequestSchema>, "background">;

/**
 * @example
 * const run = await client.sessions.exec("s1", { command: "npm test", timeout_seconds: 600 });
 * for await (const event of client.sessions.follow(run)) console.log(event);
 */
export interface ExecRequest extends Omit<Fields<typeof execRequestSchema>, "background" | "stream"> {
  command: string;
}

export class Sessions {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  list(query: Fields<typeof sessionListQuerySchema> = {}, options: CallOptions = {}): Promise<Page<Session>> {
    return this.#connection.json({ ...options, path: "/sessions", query });
  }

  async get(sessionId: string, options: CallOptions = {}): Promise<SessionDetail> {
    return this.#connection.json({ ...options, path: path`/sessions/${sessionId}` });
  }

  /** The oldest first: all of them, or the page that the query names. */
  async runs(sessionId: string, query: RunsQuery = {}, options: CallOptions = {}): Promise<RunSummary[]> {
    return (await this.#runs(sessionId, query, options)).runs;
  }

  /** The newest 20, or the page that the query names, with the way to the pages beside it. */
  runPage(sessionId: string, query: RunsQuery = {}, options: CallOptions = {}): Promise<WireRunPage> {
    return this.#runs(sessionId, { ...query, limit: query.limit ?? 20 }, options);
  }

  /** A run's events, as `resume` gives them, for whoever may read its session. It works for members and steps too. */
  follow({ session_id, run_id }: RunRef, options: FollowOptions = {}): AsyncGenerator<RunEvent, void> {
    const target = path`/sessions/${session_id}/runs/${run_id}/events`;
    return followRun(this.#connection, target, run_id, options);
  }

  /** One of a run's `attachments`, by its name. The response's body is the file as it was sent. */
  attachment({ session_id, run_id }: RunRef, name: string, options: CallOptions = {}): Promise<Response> {
    const target = path`/sessions/${session_id}/runs/${run_id}/attachments/${name}`;
    return this.#connection.open({ ...options, path: target });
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
    return this.#queue(path`/sessions/${sessionId}/rewind`, { to }, options);
  }

  /** Queues a run that commits what is uncommitted and pushes it to a branch. The finished run has `push`. */
  async push(sessionId: string, fields: PushRequest, options: SubmitOptions = {}): Promise<AcceptedRun> {
    return this.#queue(path`/sessions/${sessionId}/push`, fields, options);
  }

  /** Queues a run that brings in upstream and moves the session's base. The finished run has `sync`. */
  async sync(sessionId: string, fields: SyncRequest = {}, options: SubmitOptions = {}): Promise<AcceptedRun> {
    return this.#queue(path`/sessions/${sessionId}/sync`, fields, options);
  }

  /** Queues a run of a shell line. `follow` gives its output as `ExecOutput`, and the finished run has `exec`. */
  async exec(sessionId: string, fields: ExecRequest, options: SubmitOptions = {}): Promise<AcceptedRun> {
    return this.#queue(path`/sessions/${sessionId}/exec`, fields, options);
  }

  /** Queues a run that makes a failed or cancelled turn's draft the state that the next turn starts from. */
  async keep({ session_id, run_id }: RunRef, options: SubmitOptions = {}): Promise<AcceptedRun> {
    return this.#queue(path`/sessions/${session_id}/runs/${run_id}/keep`, {}, options);
  }

  /** Deletes a failed or cancelled turn's draft. */
  async discard({ session_id, run_id }: RunRef, options: CallOptions = {}): Promise<void> {
    const target = path`/sessions/${session_id}/runs/${run_id}/draft`;
    await this.#connection.remove({ ...options, path: target }, "draft_not_found");
  }

  #queue(target: string, fields: object, options: SubmitOptions): Promise<AcceptedRun> {
    const json = { ...fields, background: true };
    return this.#connection.json({ ...options, method: "POST", path: target, json, headers: keyOf(options) });
  }

  async #runs(sessionId: string, query: RunsQuery, options: CallOptions): Promise<WireRunPage> {
    const call = { ...options, path: path`/sessions/${sessionId}/runs`, query };
    return this.#connection.send(call, async (response) => {
      const runs = await this.#connection.jsonOf<RunSummary[]>(response);
      const { page: _page, before_run_index: _before, after_run_index: _after, ...filter } = query;
      const beside = (relation: string, cursor: RunsQuery): RunsQuery | undefined =>
        response.headers.get("link")?.includes(`rel="${relation}"`) ? { ...filter, ...cursor } : undefined;
      return {
        runs,
        total: Number(response.headers.get("x-total-count") ?? runs.length),
        older: beside("next", { before_run_index: runs[0]?.run_index }),
        newer: beside("prev", { after_run_index: runs.at(-1)?.run_index }),
      };
    });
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
