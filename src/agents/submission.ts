import { randomUUID } from "node:crypto";
import { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import { fitsInJson, MAX_OBJECT_BYTES, tooLarge } from "../core/json-size.js";
import { parse } from "../core/parse.js";
import type { Run } from "../core/run.js";
import type { Operation } from "../core/workspace.js";
import type { Sql } from "../db/sql.js";
import { cancelled } from "../queue/lease.js";
import type { Queue } from "../queue/queue.js";
import type { RunRequest } from "../queue/records.js";
import { currentTrace } from "../queue/steps.js";
import type { Submission } from "../queue/submit.js";
import { discardUploads, uploadIdsOf } from "../queue/uploads.js";
import { compileOutputSchema, type OutputCheck } from "../turn/output-check.js";
import { runOptionsSchema } from "./agent-options.js";
import { chosenIn } from "./choices.js";
import { readGivenAttachments } from "./inputs/attachments.js";
import { holdErrors } from "./inputs/bytes.js";
import { storeWorkspace } from "./inputs/workspace-option.js";
import type { Runner } from "./runner.js";

type ParsedRun = z.output<typeof runOptionsSchema> & { input: string };

const messageSchema = z.string().regex(/\S/, "must not be empty");

/** @internal Checks what `run` or `stream` was given, before anything is stored. */
export function parseRun(message: unknown, options: unknown, maxMessageBytes: number): ParsedRun {
  const { images, files, workspace } = Object(options);
  for (const given of [images, files, [{ content: workspace?.archive }]]) holdErrors(given);
  const input = parse(messageSchema, message, "invalid_request", "The message");
  if (Buffer.byteLength(input) > maxMessageBytes)
    throw new TurnholdError(
      "invalid_request",
      `The message: must be at most ${maxMessageBytes} bytes (maxMessageBytes)`,
    );
  const parsed = parse(runOptionsSchema, options ?? {}, "invalid_request", "The run's options");
  if (parsed.requireSession && parsed.sessionId === undefined)
    throw new TurnholdError("invalid_request", "The session must exist, but none is named. Give its id.");
  return { input, ...parsed };
}

/** For what is stored with a run, and read with it ever after. */
export function refuseLarger(what: string, value: unknown, bytes = MAX_OBJECT_BYTES): void {
  if (value !== undefined && !fitsInJson(value, bytes))
    throw new TurnholdError("invalid_request", `${what}: ${tooLarge(bytes)}.`);
}

/** Reads all that a turn brings with it. The attachments are checked first, since a workspace is stored as it is read. */
async function readTurn(
  sql: Sql,
  run: ParsedRun,
  runner: Runner,
  { runId, sessionId, ...source }: { runId: string; sessionId: string; remote: boolean; child: boolean },
): Promise<Pick<Submission, "attachments"> & { request: RunRequest; sent: object }> {
  const { input, userId, metadata, signal = new AbortController().signal } = run;
  const agentId = runner.component.id;
  const files = await readGivenAttachments(run, runner.settings.attachments);
  const context = { runId, sessionId, agentId, userId, metadata: structuredClone(metadata ?? {}), signal };
  const workspace =
    run.workspace &&
    (await storeWorkspace(sql, run.workspace, runner.requireSandbox("A workspace"), { context, ...source }));
  const attachments =
    files.length > 0 ? files.map(({ name, mediaType, sizeBytes }) => ({ name, mediaType, sizeBytes })) : undefined;
  return {
    request: { input, metadata, attachments, workspace },
    attachments: files.map(({ content }) => content),
    sent: {
      ...{ input, metadata, sessionId: run.sessionId },
      attachments: attachments && files.map(({ name, mediaType, sha256 }) => ({ name, mediaType, sha256 })),
      workspace: workspace && {
        origin: workspace.origin,
        setup: workspace.setup,
        cache: workspace.cache,
        refresh: workspace.refresh,
      },
    },
  };
}

/** Adds what comes from the component rather than from the caller. */
function withComponent(
  { component, options, settings, origin }: Runner,
  given: Omit<Submission, "component" | "serial" | "keepsEvents">,
): Submission {
  const { request, sent } = given;
  // Only a source may say which version ran: not the caller, and not a child's parent.
  const { agno_component_version: _, ...own } = request.metadata ?? {};
  const metadata = request.metadata || origin?.metadata ? { ...own, ...origin?.metadata } : undefined;
  return {
    ...given,
    component,
    servedBy: origin?.servedBy,
    factoryInput: origin?.factoryInput,
    serial: options.serial,
    keepsEvents: settings.storeEvents,
    request: { ...request, metadata, scope: origin?.scope },
    sent: origin ? [sent, origin.sent ?? null] : sent,
  };
}

/** Checks and reads what a caller gave, and has `store` submit it. A workspace that no run has taken is discarded. */
export async function prepareRun<Result>(
  runner: Runner,
  given: { message: unknown; options: unknown; remote?: boolean; childRunId?: string },
  store: (ready: {
    queue: Queue;
    submission: Submission;
    check?: OutputCheck;
    signal?: AbortSignal;
  }) => Promise<Result>,
): Promise<Result> {
  const { childRunId, remote = false } = given;
  const [runId, child] = [childRunId ?? randomUUID(), childRunId !== undefined];
  const run = parseRun(given.message, given.options, runner.settings.maxMessageBytes);
  // A child has its parent's metadata, which has been accepted.
  if (!child) refuseLarger("metadata", run.metadata);
  refuseLarger("The caller's claims and the factory's input", runner.origin?.scope, 4 * MAX_OBJECT_BYTES);
  const { userId, requireSession, idempotencyKey, signal, sessionId = runner.origin?.sessionId ?? randomUUID() } = run;
  const { supports, info } = runner.options;
  const offered = remote ? (info.choices ?? {}) : undefined;
  const choices = chosenIn(run, { id: runner.component.id, supports, offered });
  const trace = currentTrace();
  return runner.db.callOrder.keep(sessionId, async () => {
    const check = await (run.outputSchema ? compileOutputSchema(run.outputSchema) : runner.ownCheck());
    refuseLarger("outputSchema", run.outputSchema && check?.jsonSchema);
    const queue = await runner.db.queue();
    const turn = await readTurn(queue.db, run, runner, { runId, sessionId, remote, child });
    try {
      signal?.throwIfAborted();
      const outputSchema = check?.jsonSchema;
      const request = { ...turn.request, outputSchema, choices, idempotencyKey, trace };
      // Not the component's own schema, which a retry does not send.
      const sent = { ...turn.sent, outputSchema: run.outputSchema && outputSchema, ...(choices && { choices }) };
      const submission = withComponent(runner, { ...turn, runId, sessionId, userId, requireSession, request, sent });
      return await store({ queue, submission, check, signal });
    } finally {
      await discardUploads(queue.db, uploadIdsOf(turn.request));
    }
  });
}

/** Stores a run for any worker to take. `remote`: the caller came over HTTP. */
export function submitRun(
  runner: Runner,
  message: unknown,
  options: unknown,
  remote = false,
): Promise<{ run: Run; created: boolean }> {
  return prepareRun(runner, { message, options, remote }, async ({ queue, submission }) => {
    const { run, created } = await queue.submit(submission);
    // A server reads the rest of an earlier run only as it sends it.
    return { run: created || remote ? run : await queue.read(run.runId), created };
  });
}

export interface OperationOptions {
  userId?: string | undefined;
  idempotencyKey?: string | undefined;
  signal?: AbortSignal | undefined;
  /** For the functions that choose a token or allow a push. */
  metadata?: Record<string, unknown> | undefined;
  /** Refuses with `session_not_found` rather than create the session. */
  requireSession?: boolean | undefined;
  /** Whether to see the run to its end here, or only to store it. */
  wait: boolean;
}

const SUBJECTS: Record<Operation["kind"], string> = {
  ...{ upload: "An upload", rewind: "A rewind", keep: "A draft" },
  ...{ push: "A push", sync: "A sync", prepare: "An environment" },
  ...{ edit: "An edit", exec: "A command", service: "A service" },
};

interface OperationRequest {
  /** For a run that an operator's rule has already been asked about. */
  runId?: string;
  input: string;
  operation: Operation;
  /** What a retry must repeat. Default: the operation. */
  sent?: unknown;
}

/** For a call that answers only once its run has committed. */
export function requireCompleted<Ended extends Pick<Run, "status" | "error">>(run: Ended): Ended {
  if (run.error) throw new TurnholdError(run.error.code, run.error.message);
  if (run.status !== "COMPLETED") throw cancelled();
  return run;
}

/** Checks an operation, and has `store` submit it as a run of the session. */
export async function prepareOperation<Result>(
  runner: Runner,
  sessionId: string,
  { runId = randomUUID(), input, operation, sent = operation }: OperationRequest,
  options: Omit<OperationOptions, "wait">,
  store: (queue: Queue, submission: Submission) => Promise<Result>,
): Promise<Result> {
  runner.requireSandbox(SUBJECTS[operation.kind]);
  const given = parse(runOptionsSchema, { ...options, sessionId }, "invalid_request", "The options");
  const { userId, idempotencyKey, signal, metadata } = given;
  refuseLarger("metadata", metadata);
  const requireSession = !["upload", "service", "exec"].includes(operation.kind) || given.requireSession;
  const request = { input, operation, metadata, idempotencyKey, trace: currentTrace() };
  const submission = withComponent(runner, {
    runId,
    sessionId,
    userId,
    requireSession,
    request,
    sent: [sessionId, sent],
  });
  return runner.db.callOrder.keep(sessionId, async () => {
    const queue = await runner.db.queue();
    signal?.throwIfAborted();
    return store(queue, submission);
  });
}

/** Stores an operation for any worker to take, or finds the run that its key already stands for. */
export function storeOperation(
  runner: Runner,
  sessionId: string,
  request: OperationRequest,
  options: Omit<OperationOptions, "wait">,
): Promise<{ run: Run; created: boolean }> {
  return prepareOperation(runner, sessionId, request, options, (queue, submission) =>
    queue.submit({ ...submission, servedBy: submission.servedBy ?? runner.operationsServedBy }),
  );
}

/** Queues an operation as a run of the session. */
export async function submitOperation(
  runner: Runner,
  sessionId: string,
  request: OperationRequest,
  { wait, ...options }: OperationOptions,
): Promise<Run> {
  if (!wait) return (await storeOperation(runner, sessionId, request, options)).run;
  const awaited = await prepareOperation(runner, sessionId, request, options, (queue, submission) =>
    queue.start(submission, runner, options.signal),
  );
  return awaited.finished;
}
