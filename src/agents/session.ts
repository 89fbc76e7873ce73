import { randomUUID } from "node:crypto";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import { TurnholdError } from "../core/errors.js";
import type { ChangedFile, OutputFile, SessionCheckpoint } from "../core/history.js";
import { idSchema } from "../core/ids.js";
import type { Preview } from "../core/preview.js";
import type { Run, RunEvent } from "../core/run.js";
import { serviceNameSchema } from "../core/service.js";
import type { Session } from "../core/session.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { isKeyUsed } from "../queue/submit.js";
import { discardDraft, requireCurrentDraft } from "../sessions/drafts.js";
import { copyLineage, lockParent } from "../sessions/fork.js";
import { findOutput, listOutputs } from "../sessions/outputs.js";
import { createPreview, revokePreviews } from "../sessions/previews.js";
import { createSession, findSession } from "../sessions/records.js";
import { findMove, listCheckpoints, notKept, resolveRecoveryPoint } from "../sessions/timeline.js";
import { textOf } from "../workspace/browse/names.js";
import { TimeSlicer } from "../workspace/browse/pace.js";
import { comparison, despiteMoves, snapshotAt, snapshotOf } from "../workspace/browse/snapshots.js";
import { exec, execStream } from "./exec.js";
import { ByteStream } from "./files/byte-stream.js";
import { DiffView } from "./files/diff-view.js";
import { FileStream } from "./files/file-stream.js";
import { type FileInfo, FileView, namesOf, OpenFile, type SearchResult } from "./files/file-view.js";
import { checkPush, requireRepository } from "./files/git-runs.js";
import { requireOwnSession, type SessionHost } from "./files/host.js";
import {
  type ArchiveOptions,
  type ByteRange,
  type DiffOptions,
  type FileOptions,
  type ForkOptions,
  type ListOptions,
  optionsOf,
  type PreviewOptions,
  type PushOptions,
  type SearchOptions,
  type SessionExecOptions,
  type SessionRunOptions,
  type SyncOptions,
  textArgument,
  type UploadOptions,
} from "./files/options.js";
import { holdErrors } from "./inputs/bytes.js";
import { type FileUpload, parseFiles, uploadFiles } from "./inputs/upload.js";
import { findPreviewBase, requireServiceWithPort } from "./previews.js";
import { SessionServices } from "./services.js";
import { submitOperation } from "./submission.js";

/**
 * One session of a sandboxed agent. Its files are read from checkpoints, with no computer, and a turn is named by its
 * run's id. While the run is open, that names its latest savepoint.
 *
 * @example
 * const session = coder.session("s1");
 * const patch = await session.diff({ runId: run.runId }).bytes();
 * const other = await session.fork({ at: run.runId });
 * await coder.run("Try it another way", { sessionId: other.id });
 */
export class AgentSession {
  readonly id: string;
  readonly services: SessionServices;
  readonly #host: SessionHost;
  readonly #userId: string | undefined;

  /** @internal */
  constructor(host: SessionHost, sessionId: string, options?: { userId?: string | undefined }) {
    this.id = textArgument("sessionId", sessionId, idSchema);
    this.#host = host;
    this.#userId = optionsOf("session", options).userId;
    this.services = new SessionServices(host, this.id, this.#userId);
  }

  /** The kept checkpoints, the oldest first. */
  async checkpoints(): Promise<SessionCheckpoint[]> {
    return listCheckpoints((await this.#open()).db, this.id);
  }

  /** A directory's entries in byte order, each directory before what is in it. */
  async *list(directory = "", options?: ListOptions): AsyncGenerator<FileInfo> {
    const parsed = optionsOf("list", options);
    yield* (await this.view(parsed)).list(directory, parsed);
  }

  async stat(path: string, options?: FileOptions): Promise<FileInfo> {
    return (await this.view(optionsOf("stat", options))).stat(path);
  }

  read(path: string, options?: FileOptions & ByteRange): FileStream {
    return new FileStream(async () => {
      const parsed = optionsOf("read", options);
      return { file: await (await this.view(parsed)).open(path), range: parsed };
    });
  }

  /** Finds the text files that have this literal text, in any case. */
  async search(query: string, options?: SearchOptions): Promise<SearchResult> {
    const parsed = optionsOf("search", options);
    return (await this.view(parsed)).search(query, parsed);
  }

  /** A directory, or the whole workspace, as a .tar.gz. */
  archive(directory = "", options?: ArchiveOptions): ByteStream {
    return new ByteStream(async () => {
      const parsed = optionsOf("archive", options);
      return (await this.view(parsed)).archive(directory, parsed.includeIgnored);
    });
  }

  /** A patch for `git apply`, which is empty if nothing differs. By default, all that has changed since the base. */
  diff(options?: DiffOptions): ByteStream {
    return new ByteStream(async () => (await this.compare(options)).patch());
  }

  /** The files that `diff` would have. */
  async *changes(options?: DiffOptions): AsyncGenerator<ChangedFile> {
    for await (const { file } of (await this.compare(options)).changes()) yield file;
  }

  /** What the session's turns, or one of them, wrote under `outputs/`. They are kept for as long as the session. */
  async outputs(runId?: string): Promise<(OutputFile & { runId: string })[]> {
    return listOutputs((await this.#open()).db, this.id, runId);
  }

  readOutput(runId: string, path: string, options?: ByteRange & Pick<FileOptions, "signal">): ByteStream {
    return new ByteStream(async () => {
      const parsed = optionsOf("readOutput", options);
      return (await this.openOutput(runId, path, parsed.signal)).read(parsed);
    });
  }

  /** Adds files to the workspace, as a run of the session that waits its turn. It creates the session if need be. */
  async upload(files: FileUpload[], options?: UploadOptions): Promise<Run> {
    holdErrors(files);
    const parsed = optionsOf("upload", options);
    const userId = this.#userId ?? (await findSession((await this.#host.open()).db, this.id))?.userId;
    return uploadFiles(this.#host.runner(), this.id, parseFiles(files), { ...parsed, userId, wait: true });
  }

  /**
   * Runs a shell line in the workspace and commits its changes, whatever its exit code. It is a run of the session, which
   * it creates if need be, and resolves with that run whatever its status.
   *
   * @example
   * const { exec } = await session.exec("npm test", { timeoutSeconds: 600 });
   * console.log(exec?.exitCode, exec?.stdout);
   */
  exec(command: string, options?: SessionExecOptions): Promise<Run> {
    return exec({ host: this.#host, sessionId: this.id, userId: this.#userId }, command, options);
  }

  /**
   * The same, and yields the run's events. Leaving the loop early does not stop the command: `signal` does.
   *
   * @example
   * for await (const event of session.execStream("npm test")) {
   *   if (event.type === "ExecOutput") process[event.stream].write(event.output);
   * }
   */
  execStream(command: string, options?: Omit<SessionExecOptions, "background">): AsyncGenerator<RunEvent> {
    return execStream({ host: this.#host, sessionId: this.id, userId: this.#userId }, command, options);
  }

  /** A new session with the files, the conversation and the runs of this one up to a kept turn or a draft. No bytes are copied. */
  async fork(options?: ForkOptions): Promise<AgentSession> {
    const { at, sessionId: forkId = randomUUID(), name } = optionsOf("fork", options);
    const { db } = await this.#open();
    if (at === "latest") await this.#host.saveEdits?.(this.id);
    await db.transaction(async (tx) => {
      await lockParent(tx, this.id);
      const parent = await this.#find(tx);
      const checkpointId = await resolveRecoveryPoint(tx, this.id, at, { orDraft: true });
      if (!(await createSession(tx, { ...parent, sessionId: forkId, name: name ?? parent.name }))) {
        throw new TurnholdError("session_exists", `The session id "${forkId}" is taken. Choose another for the fork.`);
      }
      await copyLineage(tx, { parentId: this.id, forkId, checkpointId });
    });
    return new AgentSession(this.#host, forkId, { userId: this.#userId });
  }

  /**
   * Makes a kept turn, or `"start"`, what the next turn begins from. It is a run of the session and waits its turn.
   * Like `run`, it resolves with that run whatever its status.
   */
  rewind(to: string, options?: SessionRunOptions): Promise<Run> {
    return this.queueRewind(to, options, true);
  }

  /** @internal */
  async queueRewind(to: string, options: SessionRunOptions | undefined, wait: boolean): Promise<Run> {
    const parsed = optionsOf("rewind", options);
    const { db, session } = await this.#open();
    const checkpointId = await resolveRecoveryPoint(db, this.id, textArgument("to", to));
    const request = { input: `Rewind to ${to}`, operation: { kind: "rewind", checkpointId } } as const;
    return submitOperation(this.#host.runner(), this.id, request, { ...parsed, userId: session.userId, wait });
  }

  /**
   * Makes the draft of a failed or cancelled run what the next turn begins from. It is a run of the session, as a
   * rewind is. Edits and commands since the draft are merged into it. Throws `session_moved_on` if they changed one of its
   * paths, or if anything else has been committed.
   *
   * @example
   * if (run.draft) await coder.session(run.sessionId).keep(run.runId);
   */
  keep(runId: string, options?: SessionRunOptions): Promise<Run> {
    return this.queueKeep(runId, options, true);
  }

  /** @internal */
  async queueKeep(runId: string, options: SessionRunOptions | undefined, wait: boolean): Promise<Run> {
    const parsed = optionsOf("keep", options);
    const { db, session } = await this.#open();
    await requireCurrentDraft(db, this.id, textArgument("runId", runId)).catch(async (error: unknown) => {
      // The session may have moved on by this very keep, whose key then gives its run.
      if (!(await isKeyUsed(db, session.userId, parsed.idempotencyKey))) throw error;
    });
    const request = { input: `Keep the draft of ${runId}`, operation: { kind: "keep", runId } } as const;
    return submitOperation(this.#host.runner(), this.id, request, { ...parsed, userId: session.userId, wait });
  }

  /**
   * Commits what is uncommitted and pushes to a branch of the session's repository, never by force. It is a run of the
   * session, and resolves with that run whatever its status.
   *
   * @example
   * const run = await session.push({ branch: "bot/fix-12", message: "Fix the parser" });
   * if (run.error?.code === "push_rejected") await session.sync({ ref: "bot/fix-12" });
   */
  push(options: PushOptions): Promise<Run> {
    return this.queuePush(options, { wait: true, remote: false });
  }

  /** @internal `remote`: the caller came over HTTP. */
  async queuePush(options: PushOptions, { wait, remote }: { wait: boolean; remote: boolean }): Promise<Run> {
    const { branch, message, ...parsed } = optionsOf("push", options);
    const { session } = await this.#open();
    const runner = this.#host.runner();
    const url = requireRepository(runner, session, "A push");
    const runId = randomUUID();
    if (remote) await checkPush(runner, session, { url, branch }, { ...parsed, runId });
    const request = { runId, input: `Push to ${branch}`, operation: { kind: "push", branch, message } } as const;
    return submitOperation(runner, this.id, request, { ...parsed, userId: session.userId, wait });
  }

  /**
   * Merges a ref of the session's repository into its work, and moves its base, so that `diff` stays the agent's own
   * work. It is a run of the session, and resolves with that run whatever its status.
   *
   * @example
   * const run = await session.sync({ ref: "main", keepConflicts: true });
   * if (run.sync?.conflicts.length) await coder.run("Resolve the conflicts", { sessionId: session.id });
   */
  sync(options?: SyncOptions): Promise<Run> {
    return this.queueSync(options, { wait: true, remote: false });
  }

  /** @internal Whoever may use the session may fetch from its repository, so `remote` changes nothing. */
  async queueSync(options: SyncOptions | undefined, { wait }: { wait: boolean; remote: boolean }): Promise<Run> {
    const { ref, keepConflicts, ...parsed } = optionsOf("sync", options);
    const { session } = await this.#open();
    const runner = this.#host.runner();
    requireRepository(runner, session, "A sync");
    const operation = { kind: "sync", ref, keepConflicts: keepConflicts || undefined } as const;
    const request = { input: `Sync with ${ref ?? "upstream"}`, operation };
    return submitOperation(runner, this.id, request, { ...parsed, userId: session.userId, wait });
  }

  /**
   * A URL that leads to a service, through an `AgentServer` that runs on this database. Whoever has it can use the
   * service until it expires.
   *
   * @example
   * const { url, expiresAt } = await session.previewUrl("web");
   */
  previewUrl(service: string, options?: PreviewOptions): Promise<Preview> {
    return this.previewUnder(undefined, service, options);
  }

  /** @internal `origin` is what the token goes in front of. Default: that of a running server. */
  async previewUnder(origin: string | undefined, name: string, options: PreviewOptions | undefined): Promise<Preview> {
    const service = textArgument("The service's name", name, serviceNameSchema);
    const { expiresInSeconds: seconds, renew } = optionsOf("previewUrl", options);
    const { db, session } = await this.#open();
    requireServiceWithPort(await this.services.list(), service);
    const base = origin ?? (await findPreviewBase(db, session.componentId));
    return createPreview(db, session, { service, seconds, base, renew });
  }

  /** Ends a preview, and what is open through it on any replica. */
  async revokePreview(previewId: string): Promise<void> {
    await revokePreviews((await this.#open()).db, this.id, textArgument("previewId", previewId));
  }

  /** The same for all of the session's. */
  async revokePreviews(): Promise<void> {
    await revokePreviews((await this.#open()).db, this.id);
  }

  /** Deletes a run's draft. A `retry` of that run then begins from the start. */
  async discard(runId: string): Promise<void> {
    await discardDraft((await this.#open()).db, this.id, textArgument("runId", runId));
  }

  /** @internal One checkpoint for several questions, whatever commits meanwhile. */
  async view({ at, signal }: { at: string; signal?: AbortSignal | undefined }): Promise<FileView> {
    const { checkpoints } = await this.#open();
    const pace = new TimeSlicer(signal);
    const { snapshot, point, base } = await despiteMoves(() => snapshotAt(checkpoints, this.id, at, pace));
    const usage = { entryCount: 0, sizeBytes: 0, ...point, maxBytes: checkpoints.limits.maxBytes };
    return new FileView(snapshot, await snapshotOf(checkpoints, undefined, pace), base, usage);
  }

  /** @internal */
  async openOutput(runId: string, path: string, signal: AbortSignal | undefined): Promise<OpenFile> {
    const { db, checkpoints } = await this.#open();
    const names = namesOf(path);
    const { file, holds } = await findOutput(db, this.id, runId, textOf(names.join("/")));
    return new OpenFile(
      await snapshotOf(checkpoints, { id: `of run ${runId}`, holds }, new TimeSlicer(signal)),
      names,
      file,
    );
  }

  /** @internal Two checkpoints, whatever commits meanwhile. */
  async compare(options: DiffOptions | undefined): Promise<DiffView> {
    const { runId, path, includeIgnored, includeUploads, signal, ...ends } = optionsOf("diff", options);
    const { db, checkpoints, session } = await this.#open();
    const sides = await despiteMoves(async () => {
      const move =
        runId === undefined ? { fromId: ends.from, toId: ends.to ?? "latest" } : await findMove(db, this.id, runId);
      if (!move) throw notKept(this.id, String(runId));
      return comparison(checkpoints, this.id, move.fromId ?? "base", move.toId ?? "base", new TimeSlicer(signal));
    });
    const [, , base] = sides;
    const filter = { only: namesOf(path), uploads: !includeUploads, ignored: includeIgnored ? undefined : base };
    return new DiffView(sides, filter, session.workspace);
  }

  async #open(): Promise<{ db: Database; checkpoints: Checkpoints; session: Session }> {
    const opened = await this.#host.open();
    return { ...opened, session: await this.#find(opened.db) };
  }

  #find(sql: Sql): Promise<Session> {
    return requireOwnSession(sql, this.id, this.#host.component, this.#userId);
  }
}
