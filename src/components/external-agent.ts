import { randomUUID } from "node:crypto";
import { z } from "zod";
import { PostgresDb } from "../db/postgres-db.js";
import { TurnholdError } from "../protocol/errors.js";
import { parse } from "../protocol/parse.js";
import type { Run, RunEvent } from "../protocol/run.js";
import type { JsonSchema } from "../protocol/turn.js";
import type { Attempt, Completion } from "../runs/attempt.js";
import { readAllEvents } from "../runs/event-log.js";
import type { Executor } from "../runs/executor.js";
import { Queue, runNotFound, type Ticket } from "../runs/queue.js";
import { readRun } from "../runs/records.js";
import { agentOptionsSchema, type ExternalAgentOptions, type RunOptions } from "./agent-options.js";
import { runOnHost, type Turn, type TurnAnswer } from "./host-turn.js";
import { compileOutputSchema, type OutputCheck, structuredAnswer } from "./output-schema.js";
import { CallOrder, parseRun } from "./submission.js";

/** @internal What is asked of a turn's answer. */
export interface Expectation {
  outputSchema: JsonSchema | undefined;
  accept(answer: TurnAnswer): Promise<Completion>;
}

interface Submitted {
  queue: Queue;
  ticket: Ticket;
  check: OutputCheck | undefined;
}

const MAX_RETRY_DELAY_SECONDS = 3600;

/** For agents on the host that were given no database. */
let embedded: PostgresDb | undefined;

function idFrom(name: string | undefined): string {
  const id = name
    ?.toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu)
    ?.join("-")
    .slice(0, 100);
  if (!id)
    throw new TurnholdError("invalid_settings", "An agent needs an id, or a name with letters to make one from.");
  return id;
}

/**
 * An agent that keeps its own conversation, given sessions, ordered runs, stored events and cancellation.
 * `ClaudeAgent` and `CodexAgent` are two. Extend it to put another on the host behind the same API.
 *
 * @example
 * class Shouter extends ExternalAgent {
 *   protected async runTurn({ prompt, emit }: Turn): Promise<TurnAnswer> {
 *     await emit({ type: "text", text: prompt.toUpperCase() });
 *     return { content: prompt.toUpperCase() };
 *   }
 * }
 * const run = await new Shouter({ id: "shouter", db }).run("hello");
 */
export abstract class ExternalAgent<Output = unknown> {
  readonly id: string;
  readonly name: string;
  readonly description: string | undefined;
  readonly #options: z.output<typeof agentOptionsSchema>;
  readonly #order = new CallOrder();
  #ownCheck: Promise<OutputCheck> | undefined;

  constructor(options: ExternalAgentOptions<Output>) {
    this.#options = parse(agentOptionsSchema, options, "invalid_settings", new.target.name);
    if ("sandbox" in options && options.sandbox !== undefined) {
      const message = `${new.target.name} runs on the host only. Remove sandbox, or use ClaudeAgent or CodexAgent.`;
      throw new TurnholdError("invalid_settings", message);
    }
    this.id = this.#options.id ?? idFrom(this.#options.name);
    this.name = this.#options.name ?? this.id;
    this.description = this.#options.description;
  }

  /**
   * Does one turn's work, and stops when `turn.signal` aborts. If the conversation `turn.nativeId` is gone, throw a
   * `TurnholdError` with the code `native_state_missing`: `requireNativeResume` decides what follows.
   */
  protected abstract runTurn(turn: Turn): Promise<TurnAnswer>;

  /** Runs one turn. Resolves with the run whatever its status, and throws only if it could not be submitted or stored. */
  async run<RunOutput = Output>(message: string, options?: RunOptions<RunOutput>): Promise<Run<RunOutput>> {
    const { queue, ticket, check } = await this.#submit(message, options);
    return this.#present(queue, await ticket.finished, check) as Promise<Run<RunOutput>>;
  }

  /** Runs one turn, and yields its events. Leaving the loop early does not stop the run: `cancel` or `signal` does. */
  async *stream<RunOutput = Output>(
    message: string,
    options?: RunOptions<RunOutput>,
  ): AsyncGenerator<RunEvent<RunOutput>> {
    const { queue, ticket, check } = await this.#submit(message, options);
    for await (const event of queue.follow(ticket)) {
      if (event.type === "RunCompleted" && check) event.output = await check.parse(event.output);
      yield event as RunEvent<RunOutput>;
    }
  }

  /** Cancels a run, whichever process has it, and resolves with it once it is final. One that had ended is unchanged. */
  async cancel(runId: string): Promise<Run> {
    const queue = await Queue.of(this.db);
    if (!(await this.#find(queue, runId))) throw runNotFound(runId);
    return this.#present(queue, await queue.cancel(runId, this.#executor()));
  }

  /** One of this agent's runs as it stands now. Its `output` is the answer's JSON, before any transform of a schema. */
  async getRun(runId: string): Promise<Run | undefined> {
    const queue = await Queue.of(this.db);
    const run = await this.#find(queue, runId);
    return run && this.#present(queue, run);
  }

  /** @internal */
  protected get db(): PostgresDb {
    if (this.#options.db) return this.#options.db;
    embedded ??= new PostgresDb();
    return embedded;
  }

  /** @internal */
  protected get maxToolOutputBytes(): number {
    return this.#options.maxToolOutputBytes;
  }

  /** @internal */
  protected async execute(attempt: Attempt, expectation: Expectation): Promise<void> {
    const { requireNativeResume } = this.#options;
    await runOnHost(attempt, { ...expectation, requireNativeResume, runTurn: (turn) => this.runTurn(turn) });
  }

  async #submit(message: string, options: RunOptions | undefined): Promise<Submitted> {
    const parsed = parseRun(message, options, this.#options.maxMessageBytes);
    const { input, sessionId = randomUUID(), userId, metadata, outputSchema, signal } = parsed;
    const runId = randomUUID();
    return this.#order.keep(sessionId, async () => {
      const check = await (outputSchema ? compileOutputSchema(outputSchema) : this.#check());
      const queue = await Queue.of(this.db);
      signal?.throwIfAborted();
      const request = { input, metadata, outputSchema: check?.jsonSchema };
      const submission = { runId, sessionId, userId, component: { type: "agent", id: this.id }, request };
      return { queue, check, ticket: await queue.submit(submission, this.#executor(check), signal) };
    });
  }

  #check(): Promise<OutputCheck> | undefined {
    const { outputSchema } = this.#options;
    this.#ownCheck ??= outputSchema && compileOutputSchema(outputSchema);
    return this.#ownCheck;
  }

  #executor(known?: OutputCheck): Executor {
    const { strictPersistence, maxToolOutputBytes, retries, delayBetweenRetries, exponentialBackoff } = this.#options;
    const retryDelaySeconds = (retry: number): number =>
      exponentialBackoff
        ? Math.min(delayBetweenRetries * 2 ** (retry - 1), MAX_RETRY_DELAY_SECONDS)
        : delayBetweenRetries;
    return {
      policy: { strictPersistence, maxToolOutputBytes, retries, retryDelaySeconds },
      execute: async (attempt) => {
        const { outputSchema } = attempt.claim.request;
        // A run taken over from another process has only its JSON Schema, without a zod schema's refinements.
        const ours = JSON.stringify(known?.jsonSchema) === JSON.stringify(outputSchema);
        const check = ours ? known : outputSchema && (await compileOutputSchema(outputSchema));
        await this.execute(attempt, { outputSchema, accept: (answer) => completionOf(answer, check) });
      },
    };
  }

  async #find(queue: Queue, runId: string): Promise<Run | undefined> {
    const run = z.guid().safeParse(runId).success ? await readRun(queue.db, runId.toLowerCase()) : undefined;
    return run?.agentId === this.id ? run : undefined;
  }

  /** What is stored is JSON. The schema's own parsing, which may give a Date or a class, is for the caller alone. */
  async #present(queue: Queue, run: Run, check?: OutputCheck): Promise<Run> {
    const { storeEvents, eventsToSkip } = this.#options;
    if (check && run.status === "COMPLETED") run.output = await check.parse(run.output);
    if (storeEvents) run.events = await readAllEvents(queue.db, run, ({ type }) => !eventsToSkip.includes(type));
    return run;
  }
}

async function completionOf(answer: TurnAnswer, check: OutputCheck | undefined): Promise<Completion> {
  const { content, model, nativeId, harnessVersion } = answer;
  const output = check && structuredAnswer(answer);
  await check?.parse(output);
  return { content, output, model, metadata: nativeId ? { conversation: { nativeId, harnessVersion } } : {} };
}
