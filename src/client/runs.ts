import { hasCode } from "../core/errors.js";
import type { workspaceField } from "../wire/media.js";
import type { BuiltLimits, limitsQuerySchema } from "../wire/run-limits.js";
import type { uploadsQuerySchema } from "../wire/uploads.js";
import { ChatTransport } from "./chat-transport.js";
import { keyOf, path, type ServerConnection } from "./connection.js";
import { type ClientPrepareOptions, type PrepareRequest, prepareEnvironmentAt } from "./environments.js";
import { fieldsWithFiles } from "./multipart.js";
import { followRun } from "./run-events.js";
import { type SteerRequest, steerRun } from "./steer.js";
import type {
  AcceptedRun,
  CallOptions,
  ComponentType,
  Environment,
  Fields,
  FollowOptions,
  Run,
  RunChoices,
  RunEvent,
  RunRef,
  SteerReceipt,
  SubmitOptions,
  WireApproval,
  WireQuestionAnswers,
} from "./types.js";
import { type UploadFilesRequest, uploadOf } from "./uploads.js";

/**
 * @example
 * const request: RunRequest = { message: "Summarise this", session_id: "s1", files: [new File(["a,b"], "data.csv")] };
 */
export interface ClientRunRequest extends RunChoices {
  message: string;
  /** Default: a new session. */
  session_id?: string | undefined;
  /** Fails with `session_not_found` rather than begin a session, as when this one has been deleted. */
  require_session?: boolean | undefined;
  user_id?: string | undefined;
  /** Attachments. A `File` keeps its name. */
  files?: Blob[] | undefined;
  /** What a new session starts from. */
  workspace?: Fields<typeof workspaceField> | undefined;
  workspace_archive?: Blob | undefined;
  metadata?: Record<string, unknown> | undefined;
  output_schema?: Record<string, unknown> | undefined;
  /** For a factory. The session keeps it, for the runs that give none. */
  factory_input?: Record<string, unknown> | undefined;
  /** Of a stored component. */
  version?: number | undefined;
}

/**
 * @example
 * await client.agent("coder").upload({ session_id: "s1", path: "data.csv", content: "a,b" });
 */
export interface UploadRequest extends Omit<Fields<typeof uploadsQuerySchema>, "background"> {
  session_id: string;
  path: string;
  content: Blob | Uint8Array | string;
}

/**
 * @example
 * await client.agent("coder").retry(accepted, { maxTokens: 200_000 });
 */
export interface ClientRetryOptions extends CallOptions {
  /** The most tokens that the new run may use, up to the component's own limit, which is the default. */
  maxTokens?: number | undefined;
}

/** Nothing follows this index, so a stream from it is silent until its run comes to rest. */
const END_OF_LOG = 2 ** 31 - 2;
const IN_BACKGROUND = { stream: false, background: true };

type Reply = WireApproval | WireQuestionAnswers;

function isStoredAs(sent: Reply, stored: WireApproval): boolean {
  const confirmed = "confirmed" in sent ? sent.confirmed : true;
  if (stored.tool_call_id !== sent.tool_call_id || stored.confirmed !== confirmed) return false;
  if ((stored.confirmation_note ?? "") !== (sent.confirmation_note ?? "")) return false;
  return Object.entries(stored.answers ?? {}).every(([id, given]) => {
    const ours = new Set([sent.answers?.[id] ?? []].flat().filter((answer) => answer.trim()));
    return ours.size === given.length && given.every((answer) => ours.has(answer));
  });
}

/**
 * The runs of one agent, team or workflow.
 *
 * @example
 * const { status, content } = await client.workflow("ship").run({ message: "Write a parser" });
 */
export class Runs {
  /** @internal */
  protected readonly connection: ServerConnection;
  /** @internal */
  protected readonly path: string;

  /** @internal */
  constructor(connection: ServerConnection, type: ComponentType, id: string) {
    this.connection = connection;
    this.path = `/${type}s${path`/${id}`}`;
  }

  /** Resolves as soon as the run is queued. */
  submit(request: ClientRunRequest, options: SubmitOptions = {}): Promise<AcceptedRun> {
    const { files = [], workspace_archive: archive, ...rest } = request;
    const fields = { ...rest, ...IN_BACKGROUND };
    const uploads = files.map((file): [string, Blob] => ["files", file]);
    if (archive) uploads.push(["workspace_archive", archive]);
    const content = fieldsWithFiles(fields, uploads);
    const target = `${this.path}/runs`;
    return this.connection.json({ ...options, method: "POST", path: target, headers: keyOf(options), ...content });
  }

  /** What a run may bring, for checking it before it is sent. A factory is built as it would be for that run. */
  limits(query: Fields<typeof limitsQuerySchema> = {}, options: CallOptions = {}): Promise<BuiltLimits> {
    return this.connection.json({ ...options, path: `${this.path}/limits`, query });
  }

  /** Resolves with the run once it has ended or paused, whatever its status. */
  async run(request: ClientRunRequest, options: SubmitOptions = {}): Promise<Run> {
    return this.wait(await this.submit(request, options), options);
  }

  /** Submits a run and yields its events, as {@link resume} does. */
  async *stream(request: ClientRunRequest, options: SubmitOptions = {}): AsyncGenerator<RunEvent, void> {
    yield* this.resume(await this.submit(request, options), options);
  }

  /**
   * Yields each of a run's events once, in order, over as many connections as it takes, until the run has ended or is
   * paused. If a pause is answered before the next event is asked for, it goes on.
   */
  resume({ run_id }: Pick<RunRef, "run_id">, options: FollowOptions = {}): AsyncGenerator<RunEvent, void> {
    return followRun(this.connection, this.#route(run_id, "/resume"), run_id, options);
  }

  /** Resolves with the run once it has ended or paused. */
  async wait(run: RunRef, options: CallOptions = {}): Promise<Run> {
    for (;;) {
      await this.resume(run, { ...options, lastEventIndex: END_OF_LOG }).next();
      const found = await this.get(run, options);
      // Someone else may have answered its pause in between.
      if (found.status !== "PENDING" && found.status !== "RUNNING") return found;
    }
  }

  get({ run_id, session_id }: RunRef, options: CallOptions = {}): Promise<Run> {
    return this.connection.json({ ...options, path: this.#route(run_id), query: { session_id } });
  }

  /** Asks for the run to be stopped and rolled back. `wait` tells how it ended, which is as `COMPLETED` if its commit came first. */
  async cancel({ run_id }: Pick<RunRef, "run_id">, options: CallOptions = {}): Promise<void> {
    await this.connection.json({ ...options, method: "POST", path: this.#route(run_id, "/cancel") });
  }

  /**
   * Asks for the run to be stopped, and for its work so far to be committed. `wait` then gives it as `COMPLETED` with
   * `stop_reason: "interrupted"`, or as `CANCELLED` if it had nothing to commit or is a team's or a workflow's.
   */
  async interrupt({ run_id }: Pick<RunRef, "run_id">, options: CallOptions = {}): Promise<void> {
    await this.connection.json({ ...options, method: "POST", path: this.#route(run_id, "/interrupt") });
  }

  /**
   * Sends a message to a run, whose model reads it at its next step. One that comes too late becomes the session's next
   * run. The receipt names the run that has it, so follow that with `resume` or `wait`.
   */
  steer({ run_id }: Pick<RunRef, "run_id">, request: SteerRequest, options: SubmitOptions = {}): Promise<SteerReceipt> {
    return steerRun(this.connection, this.path, run_id, request, options);
  }

  /**
   * Queues a new run that goes on from a failed or cancelled run's draft, or from its start if it has none. Follow that
   * with `resume` or `wait`. A run has one retry, so a second call gives the same new run.
   */
  retry({ run_id }: Pick<RunRef, "run_id">, { maxTokens, ...options }: ClientRetryOptions = {}): Promise<AcceptedRun> {
    const json = { max_tokens: maxTokens, ...IN_BACKGROUND };
    return this.connection.json({ ...options, method: "POST", path: this.#route(run_id, "/retry"), json });
  }

  /** Retries a run and yields the new run's events, as {@link resume} does. */
  async *retryStream(run: Pick<RunRef, "run_id">, options: ClientRetryOptions = {}): AsyncGenerator<RunEvent, void> {
    const { maxTokens: _maxTokens, ...following } = options;
    yield* this.resume(await this.retry(run, options), following);
  }

  /**
   * Answers all that a paused run waits on: a call or a plan with `confirmed`, and questions with `answers`. A plan that
   * is denied with a `confirmation_note` is revised. Follow the run from there with `resume` or `wait`. With
   * `answeredBefore`, the length of its `approvals` when it was shown, the answers are refused if it has gone on since.
   */
  async continue(
    run: RunRef,
    tools: Reply[],
    { answeredBefore, ...options }: CallOptions & { answeredBefore?: number | undefined } = {},
  ): Promise<void> {
    const json = { session_id: run.session_id, tools, answered_before: answeredBefore, ...IN_BACKGROUND };
    const target = this.#route(run.run_id, "/continue");
    let isRepeated = false;
    const onRepeat = (): void => {
      isRepeated = true;
    };
    try {
      await this.connection.json({ ...options, method: "POST", path: target, json, onRepeat });
    } catch (error) {
      // An attempt whose reply was lost may have given these very answers.
      const mayBeOurs = isRepeated && hasCode(error, "run_busy", "invalid_request");
      if (!mayBeOurs || !(await this.#wasGiven(run, tools, options))) throw error;
    }
  }

  async #wasGiven(run: RunRef, replies: Reply[], options: CallOptions): Promise<boolean> {
    for await (const event of this.resume(run, options)) {
      if (!("approvals" in event) || event.run_id !== run.run_id || replies.length === 0) continue;
      if (replies.every((sent) => event.approvals.some((stored) => isStoredAs(sent, stored)))) return true;
    }
    return false;
  }

  #route(runId: string, action = ""): string {
    return this.path + path`/runs/${runId}` + action;
  }
}

/**
 * An agent's runs, with its uploads, its environments and its chat.
 *
 * @example
 * const transport = client.agent("coder").chatTransport();
 */
export class AgentRuns extends Runs {
  /** For the Vercel AI SDK's `useChat`. */
  chatTransport(): ChatTransport {
    return new ChatTransport(this.connection, this.path);
  }

  /**
   * Builds an environment ahead of the sessions that will start from it, unless there is a fresh one. Resolves with it
   * once it is `ready` or has `failed`, or with `background` as it stands.
   */
  prepare(request: PrepareRequest, options: ClientPrepareOptions = {}): Promise<Environment> {
    return prepareEnvironmentAt(this.connection, this.path, request, options);
  }

  /** Adds one file or many to a session's workspace, by one run. Resolves as soon as that is queued. */
  upload(request: UploadRequest | UploadFilesRequest, options: SubmitOptions = {}): Promise<AcceptedRun> {
    return this.connection.json({
      ...options,
      method: "POST",
      path: `${this.path}/uploads`,
      headers: keyOf(options),
      ...uploadOf(request),
    });
  }
}
