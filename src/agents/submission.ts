import { randomUUID } from "node:crypto";
import { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import { fitsInJson, MAX_OBJECT_BYTES, tooLarge } from "../core/json-size.js";
import { parse } from "../core/parse.js";
import type { Operation } from "../core/workspace.js";
import type { PostgresDb } from "../db/postgres-db.js";
import type { Sql } from "../db/sql.js";
import { Queue } from "../queue/queue.js";
import type { ComponentKey, RunRequest } from "../queue/records.js";
import { currentTrace } from "../queue/steps.js";
import type { Submission } from "../queue/submit.js";
import { discardUploads, uploadIdsOf } from "../queue/uploads.js";
import { compileOutputSchema, type OutputCheck } from "../turn/output-check.js";
import { type AgentSettings, runOptionsSchema } from "./agent-options.js";
import { readGivenAttachments } from "./inputs/attachments.js";
import { holdErrors } from "./inputs/bytes.js";
import { type Intake, takeWorkspace } from "./inputs/workspace-option.js";
import type { Workplace } from "./workplace.js";

/** How a run of a component that is not defined in code finds it again, on any replica. */
export interface Origin {
  servedBy: string;
  /** JSON, which the source is given back when the run is claimed. */
  scope: unknown;
  /** What the caller sent to choose the component. A retry must send the same. */
  sent?: unknown;
  factoryInput?: Submission["factoryInput"];
  /** Added to the run's own. */
  metadata?: Record<string, unknown> | undefined;
  /** The new session that the source was told of, for a caller who named none. */
  sessionId?: string | undefined;
}

/** What a run is submitted to. */
export interface Recipient {
  readonly component: ComponentKey;
  readonly settings: AgentSettings;
  readonly workplace: Workplace;
  readonly origin: Origin | undefined;
  readonly db: PostgresDb;
  intake(what: string): Intake;
  ownCheck(): Promise<OutputCheck> | undefined;
}

export interface Prepared {
  queue: Queue;
  submission: Submission;
  check?: OutputCheck | undefined;
  signal?: AbortSignal | undefined;
}

type ParsedRun = z.output<typeof runOptionsSchema> & { input: string };

const messageSchema = z.string().regex(/\S/, "must not be empty");

/** Checks what `run` or `stream` was given, before anything is stored. */
function parseRun(message: unknown, options: unknown, maxMessageBytes: number): ParsedRun {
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
function refuseLarger(what: string, value: unknown, bytes = MAX_OBJECT_BYTES): void {
  if (value !== undefined && !fitsInJson(value, bytes))
    throw new TurnholdError("invalid_request", `${what}: ${tooLarge(bytes)}.`);
}

/** Reads all that a turn brings with it. The attachments are checked first, since a workspace is stored as it is read. */
async function takeTurn(
  sql: Sql,
  run: ParsedRun,
  recipient: Recipient,
  { runId, sessionId, ...source }: { runId: string; sessionId: string; remote: boolean; child: boolean },
): Promise<Pick<Submission, "attachments"> & { request: RunRequest; sent: object }> {
  const { input, userId, metadata, signal = new AbortController().signal } = run;
  const agentId = recipient.component.id;
  const files = await readGivenAttachments(run, recipient.settings.attachments);
  const context = { runId, sessionId, agentId, userId, metadata: structuredClone(metadata ?? {}), signal };
  const workspace =
    run.workspace && (await takeWorkspace(sql, run.workspace, recipient.intake("A workspace"), { context, ...source }));
  const attachments =
    files.length > 0 ? files.map(({ name, mediaType, sizeBytes }) => ({ name, mediaType, sizeBytes })) : undefined;
  return {
    request: { input, metadata, attachments, workspace },
    attachments: files.map(({ content }) => content),
    sent: {
      ...{ input, metadata, sessionId: run.sessionId },
      attachments: attachments && files.map(({ name, mediaType, sha256 }) => ({ name, mediaType, sha256 })),
      workspace: workspace && { origin: workspace.origin, setup: workspace.setup },
    },
  };
}

/** Runs that are started without waiting would otherwise race for connections, and reach their session in any order. */
class CallOrder {
  readonly #last = new Map<string, Promise<unknown>>();

  keep<Result>(sessionId: string, submit: () => Promise<Result>): Promise<Result> {
    const submitted = (this.#last.get(sessionId) ?? Promise.resolve()).then(submit, submit);
    const forget = (): boolean => this.#last.get(sessionId) === submitted && this.#last.delete(sessionId);
    this.#last.set(sessionId, submitted);
    submitted.then(forget, forget);
    return submitted;
  }
}

const orders = new WeakMap<PostgresDb, CallOrder>();

function orderOf({ db }: Recipient): CallOrder {
  const order = orders.get(db) ?? new CallOrder();
  orders.set(db, order);
  return order;
}

/** Adds what comes from the component rather than from the caller. */
function addressed(
  { component, workplace, settings, origin }: Recipient,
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
    serial: workplace.serial ?? true,
    keepsEvents: settings.storeEvents,
    request: { ...request, metadata, scope: origin?.scope },
    sent: origin ? [sent, origin.sent ?? null] : sent,
  };
}

/** Checks and reads what a caller gave, and has `store` submit it. A workspace that no run has taken is discarded. */
export async function prepareRun<Result>(
  recipient: Recipient,
  given: { message: unknown; options: unknown; remote?: boolean; childRunId?: string },
  store: (prepared: Prepared) => Promise<Result>,
): Promise<Result> {
  const { childRunId, remote = false } = given;
  const [runId, child] = [childRunId ?? randomUUID(), childRunId !== undefined];
  const run = parseRun(given.message, given.options, recipient.settings.maxMessageBytes);
  // A child has its parent's metadata, which has been accepted.
  if (!child) refuseLarger("metadata", run.metadata);
  refuseLarger("The caller's claims and the factory's input", recipient.origin?.scope, 4 * MAX_OBJECT_BYTES);
  const {
    userId,
    requireSession,
    idempotencyKey,
    signal,
    sessionId = recipient.origin?.sessionId ?? randomUUID(),
  } = run;
  const trace = currentTrace();
  return orderOf(recipient).keep(sessionId, async () => {
    const check = await (run.outputSchema ? compileOutputSchema(run.outputSchema) : recipient.ownCheck());
    refuseLarger("outputSchema", run.outputSchema && check?.jsonSchema);
    const queue = await Queue.of(recipient.db);
    const turn = await takeTurn(queue.db, run, recipient, { runId, sessionId, remote, child });
    try {
      signal?.throwIfAborted();
      const outputSchema = check?.jsonSchema;
      const request = { ...turn.request, outputSchema, idempotencyKey, trace };
      // Not the component's own schema, which a retry does not send.
      const sent = { ...turn.sent, outputSchema: run.outputSchema && outputSchema };
      const submission = addressed(recipient, { ...turn, runId, sessionId, userId, requireSession, request, sent });
      return await store({ queue, submission, check, signal });
    } finally {
      await discardUploads(queue.db, uploadIdsOf(turn.request));
    }
  });
}

/** The same for an upload or a rewind. */
export async function prepareOperation<Result>(
  recipient: Recipient,
  { input, operation, sent = operation }: { input: string; operation: Operation; sent?: unknown },
  options: { sessionId: string },
  store: (prepared: Prepared) => Promise<Result>,
): Promise<Result> {
  const { sessionId } = options;
  const { userId, idempotencyKey, signal, ...given } = parse(
    runOptionsSchema,
    options,
    "invalid_request",
    "The options",
  );
  const requireSession = operation.kind === "rewind" || given.requireSession;
  const request = { input, operation, idempotencyKey, trace: currentTrace() };
  const submission = addressed(recipient, {
    runId: randomUUID(),
    sessionId,
    userId,
    requireSession,
    request,
    sent: [sessionId, sent],
  });
  return orderOf(recipient).keep(sessionId, async () => {
    const queue = await Queue.of(recipient.db);
    signal?.throwIfAborted();
    return store({ queue, submission, signal });
  });
}
