import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Sql } from "../db/sql.js";
import { parse } from "../protocol/parse.js";
import type { RunRequest } from "../runs/records.js";
import type { Submission } from "../runs/submit.js";
import { type AgentSettings, runOptionsSchema } from "./agent-options.js";
import { readGivenAttachments } from "./attachments.js";
import { type Intake, takeWorkspace } from "./workspace-option.js";

export type ParsedRun = z.output<typeof runOptionsSchema> & { input: string };

/** Checks what `run` or `stream` was given, before anything is stored. */
export function parseRun(message: unknown, options: unknown, maxMessageBytes: number): ParsedRun {
  const messageSchema = z
    .string()
    .regex(/\S/, "must not be empty")
    .refine(
      (text) => Buffer.byteLength(text) <= maxMessageBytes,
      `must be at most ${maxMessageBytes} bytes (maxMessageBytes)`,
    );
  return {
    input: parse(messageSchema, message, "invalid_request", "The message"),
    ...parse(runOptionsSchema, options ?? {}, "invalid_request", "The run's options"),
  };
}

interface Recipient {
  agentId: string;
  sessionId: string;
  attachments: AgentSettings["attachments"];
  intake(): Intake;
  /** The caller came over HTTP, and so is not the operator. */
  remote: boolean;
}

/** Reads all that a turn brings with it. The attachments are checked first, since a workspace is stored as it is read. */
export async function takeTurn(
  sql: Sql,
  run: ParsedRun,
  { agentId, sessionId, remote, ...recipient }: Recipient,
): Promise<Pick<Submission, "runId" | "attachments"> & { request: RunRequest; sent: object }> {
  const { input, userId, metadata, signal = new AbortController().signal } = run;
  const runId = randomUUID();
  const files = await readGivenAttachments(run, recipient.attachments);
  const context = { runId, sessionId, agentId, userId, metadata: structuredClone(metadata ?? {}), signal };
  const workspace = run.workspace && (await takeWorkspace(sql, run.workspace, recipient.intake(), { context, remote }));
  const attachments =
    files.length > 0 ? files.map(({ name, mediaType, sizeBytes }) => ({ name, mediaType, sizeBytes })) : undefined;
  return {
    runId,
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
export class CallOrder {
  readonly #last = new Map<string, Promise<unknown>>();

  keep<Result>(sessionId: string, submit: () => Promise<Result>): Promise<Result> {
    const submitted = (this.#last.get(sessionId) ?? Promise.resolve()).then(submit, submit);
    const forget = (): boolean => this.#last.get(sessionId) === submitted && this.#last.delete(sessionId);
    this.#last.set(sessionId, submitted);
    submitted.then(forget, forget);
    return submitted;
  }
}
