import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import type { FaultKind, Habit, Plan } from "./plan.js";
import type { Census } from "./replica/census.js";

/** An event as a client got it. The digest is of the whole frame. */
export interface Seen {
  index: number;
  name: string;
  digest: string;
  text?: string | undefined;
}

export interface StoredRun {
  runId: string;
  sessionId: string;
  seq: number;
  turn: string;
  status: string;
  code: string | null;
  content: string;
  attempts: number;
  resumed: boolean | null;
  /** A fork's copy of its parent's run. */
  copied: boolean;
  eventCount: number;
  events: Omit<Seen, "digest">[];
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

/** A turn is named by its id, such as `t12`, which is also its idempotency key. */
interface Entries {
  plan: Plan;
  // What the clients did and saw.
  submitted: { turn: string; sessionId: string; habits: Habit[] };
  accepted: { turn: string; runId: string };
  cancelled: { turn: string };
  answered: { turn: string; approved: boolean };
  followed: { turn: string; runId: string; events: Seen[]; connections: number };
  forked: { sessionId: string; parentId: string; turn: string };
  /** The turns in a request that reached the model. The last is the one that asked. */
  prompted: { turns: string[] };
  // What was done to the replicas, and what they held.
  fault: { kind: FaultKind; target: string; ms: number };
  container: { id: string; sessionId: string; lastSeenAt: number };
  census: { replica: string; turns: number; before: Census; after: Census };
  /** A crash, or an answer or a log line that no fault explains. */
  surprise: { what: string };
  // The audit, once all is over.
  run: StoredRun;
  change: Change;
  replayed: { runId: string; afterIndex: number; events: Seen[] };
  /** The log file in a run's checkpoint, or why it could not be read. */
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
