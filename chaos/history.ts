import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import type { FaultKind, Plan } from "./plan.js";
import type { Task } from "./prompts.js";
import type { Census } from "./replica/census.js";

/** An event as a client got it. The digest is of the whole frame. */
export interface Seen {
  index: number;
  name: string;
  digest: string;
  text?: string | undefined;
}

/** An event as it is stored, with what a reader needs to follow the run's text and calls. */
export interface StoredEvent extends Omit<Seen, "digest"> {
  length?: number;
  call?: StoredCall;
  voidToolCalls?: string[];
  /** Of the loss that a turn is resumed after. */
  code?: string;
}

export interface StoredCall {
  id: string;
  result?: string;
}

export interface StoredRun {
  runId: string;
  sessionId: string;
  seq: number;
  turn: string;
  /** For a retry or a keep, that of the turn which it goes on from. */
  task: Task;
  /** The run whose draft it keeps or retries. */
  draftOf: string | null;
  status: string;
  stopReason: string | null;
  code: string | null;
  content: string;
  calls: StoredCall[];
  attempts: number;
  resumed: boolean | null;
  /** A fork's copy of its parent's run. */
  copied: boolean;
  eventCount: number;
  events: StoredEvent[];
  finishedAt: number | null;
}

/** A change that a trigger saw, with who made it and in which transaction. */
export interface Change {
  sessionId: string;
  runId: string;
  /** `claim`, `checkpoint`, or the status that was set. */
  what: string;
  replica: string;
  transaction: string;
}

/** A savepoint that was committed, or an attempt that ended with another to follow. */
export interface Milestone {
  runId: string;
  what: "savepoint" | "handover" | "setback";
  /** The last step whose result the savepoint has. */
  step: number;
  /** It was counted against the run's attempts. */
  counted: boolean;
  replica: string;
  /** The replica that had begun the attempt. */
  holder: string;
  madeAt: number;
}

/** A turn is named by its task's id, such as `t12`, which is also its idempotency key; or `t12-retry`, or `t12-keep`. */
interface Entries {
  plan: Plan;
  // What the clients did and saw.
  submitted: { turn: string; sessionId: string };
  accepted: { turn: string; runId: string };
  cancelled: { turn: string };
  interrupted: { turn: string };
  answered: { taskId: string; approved: boolean };
  /** What a client found of a run that did not complete. */
  draft: { runId: string; exists: boolean; canContinue: boolean };
  discarded: { runId: string; remains: boolean };
  /** A keep or a retry of this run's draft, because the session had moved on. */
  refused: { runId: string };
  followed: { turn: string; runId: string; events: Seen[]; connections: number };
  forked: { sessionId: string; parentId: string; turn: string };
  /** A request that reached the model, from the attempt that began at that time. The last of its tasks is its own. */
  prompted: { runId: string; beganAt: number; taskIds: string[]; step: number; hangs: boolean };
  // What was done to the replicas, and what they held.
  fault: { kind: FaultKind; target: string; ms: number };
  container: { id: string; sessionId: string; lastSeenAt: number };
  census: { replica: string; turns: number; before: Census; after: Census };
  /** A crash, or an answer or a log line that no fault explains. */
  surprise: { what: string };
  // The audit, once all is over.
  run: StoredRun;
  change: Change;
  milestone: Milestone;
  replayed: { runId: string; afterIndex: number; events: Seen[] };
  /** The log file in a run's checkpoint or draft, or why it could not be read. */
  file: { runId: string; content: string };
  closed: { sessionId: string; turn: string };
  checked: { checkpoints: number; problems: string[] };
  left: { containers: string[]; computerRows: number; connections: number; files: string[] };
}

export type Entry<Type extends keyof Entries> = Entries[Type] & { type: Type; at: number };

/** All that happened in a campaign, one JSON line for each entry. The validators know nothing else. */
export class History {
  readonly #entries = new Map<string, unknown[]>();
  #file: number | undefined;

  static writingTo(path: string): History {
    const history = new History();
    history.#file = openSync(path, "w");
    return history;
  }

  static read(path: string): History {
    const history = new History();
    for (const line of readFileSync(path, "utf8").split("\n")) if (line) history.#keep(JSON.parse(line));
    return history;
  }

  get plan(): Plan {
    const [plan] = this.of("plan");
    if (!plan) throw new Error("This is not the history of a campaign: it has no plan.");
    return plan;
  }

  add<Type extends keyof Entries>(type: Type, fields: Entries[Type]): void {
    const entry = { type, at: Date.now(), ...fields };
    this.#keep(entry);
    if (this.#file !== undefined) writeSync(this.#file, `${JSON.stringify(entry)}\n`);
  }

  of<Type extends keyof Entries>(type: Type): readonly Entry<Type>[] {
    return (this.#entries.get(type) ?? []) as Entry<Type>[];
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  #keep(entry: { type: string }): void {
    if (!this.#entries.get(entry.type)?.push(entry)) this.#entries.set(entry.type, [entry]);
  }
}

export function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}

export const FINAL_EVENTS: Record<string, string> = {
  COMPLETED: "RunCompleted",
  CANCELLED: "RunCancelled",
  ERROR: "RunError",
};

export const isFinalEvent = (event: { name: string } | undefined): boolean =>
  Object.values(FINAL_EVENTS).includes(event?.name ?? "");
