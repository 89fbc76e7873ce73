import type { SabotageName } from "./replica/sabotages.js";

export const FAULT_KINDS = [
  "deploy",
  "kill",
  "kill-before-commit",
  "freeze",
  "freeze-before-commit",
  "restart-postgres",
  "crash-postgres",
  "cut-connections",
  "stall-connections",
  "lose-commit-answer",
  "remove-container",
  "fail-store",
] as const;

export type FaultKind = (typeof FAULT_KINDS)[number];

/** What a client does with a turn besides waiting for it. Each is drawn by itself. */
export const HABITS = ["resubmit", "reconnect", "probe", "steps", "ask", "hang", "cancel", "interrupt"] as const;

export type Habit = (typeof HABITS)[number];

export interface Plan {
  seed: number;
  /** At least: the clients go on until the last fault is over. */
  turns: number;
  faults: number;
  /** After this long, no more turns or faults are begun, and what has happened is audited. */
  minutes?: number | undefined;
  harness: "light" | "real";
  faultKinds: readonly FaultKind[];
  /** Each works on one session at a time. */
  clients: number;
  turnsPerSession: number;
  /** One turn in so many has each habit; 0 for none. */
  oneIn: Record<Habit, number>;
  leaseSeconds: number;
  warmSeconds: number;
  savepointSeconds: number;
  /** Whether to let the replicas come to rest after the last turn, and count what they still hold. */
  census: boolean;
  sabotage?: SabotageName;
}

/** With fewer turns, a leak of one thing a turn would be lost among what a replica rightly keeps. */
const CENSUS_FROM_TURNS = 1000;

export function planFor(given: Pick<Plan, "seed" | "turns" | "faults" | "minutes" | "harness">): Plan {
  const { turns, harness } = given;
  // A cancel or an approval costs a new container, which takes as long as ten light turns.
  const rare = Math.min(Math.max(Math.round(turns / 25), 8), 100);
  return {
    ...given,
    faultKinds: FAULT_KINDS,
    clients: harness === "real" || turns < 200 ? 4 : 6,
    turnsPerSession: Math.min(Math.max(Math.round(turns / 20), 6), 100),
    oneIn: { resubmit: 5, reconnect: 5, probe: 8, steps: 4, ask: rare, hang: rare, cancel: rare, interrupt: rare },
    leaseSeconds: harness === "real" ? 4 : 2,
    warmSeconds: 20,
    // About every other step has one.
    savepointSeconds: harness === "real" ? 0.5 : 0.25,
    census: turns >= CENSUS_FROM_TURNS,
  };
}

/** For each harness, one agent that keeps its checkpoints in Postgres and one that keeps them in a folder. */
export function agentsOf({ harness }: Pick<Plan, "harness">): string[] {
  return (harness === "real" ? ["claude", "codex"] : ["claude"]).flatMap((kind) => [`${kind}-files`, kind]);
}
