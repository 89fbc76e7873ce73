import { groupBy, type History, type Milestone } from "./history.js";
import type { Verdict } from "./validators/index.js";

const SHOWN = 8;

function tally<Item>(items: readonly Item[], keyOf: (item: Item) => string): string {
  const groups = [...groupBy(items, keyOf)].sort(([a], [b]) => a.localeCompare(b));
  return groups.map(([key, group]) => `${group.length} ${key}`).join(", ") || "none";
}

/** What a campaign did, so that a clean verdict can be weighed. */
export function figuresOf(history: History): string[] {
  const { seed, harness } = history.plan;
  const runs = history.of("run").filter(({ copied }) => !copied);
  const completed = runs.filter(({ status }) => status === "COMPLETED");
  const followed = history.of("followed");
  const events = runs.flatMap((run) => run.events);
  const count = (kind: Milestone["what"]): number => history.of("milestone").filter(({ what }) => what === kind).length;
  const resumed = events.filter(({ name, code }) => name === "RunResumed" && code);
  const drafts = history.of("draft").filter(({ exists }) => exists);
  const followUps = (how: string): number => runs.filter(({ turn, draftOf }) => draftOf && turn.endsWith(how)).length;
  const seconds = Math.round(((history.of("left")[0]?.at ?? Date.now()) - (history.of("plan")[0]?.at ?? 0)) / 1000);
  return [
    `Seed ${seed}, ${harness} harness, ${seconds} s`,
    `Turns: ${runs.length} in ${history.of("closed").length} sessions: ${tally(runs, ({ status, code, stopReason }) => code ?? stopReason ?? status)}`,
    `Completed: ${tally(completed, ({ resumed }) => (resumed ? "warm" : "cold"))}`,
    `Savepoints: ${count("savepoint")}; handovers: ${count("handover")}`,
    `Lost attempts: ${count("setback")}, of which ${resumed.length} went on from a savepoint`,
    `Drafts: ${drafts.length} read, ${followUps("keep")} kept, ${followUps("retry")} retried, ` +
      `${history.of("discarded").length} discarded, ${history.of("refused").length} refused as outdated`,
    `Faults: ${history.of("fault").length}: ${tally(history.of("fault"), ({ kind }) => kind)}`,
    `Keyed retries answered: ${history.of("accepted").length - history.of("submitted").length}`,
    `Stream reconnects: ${followed.reduce((sum, { connections }) => sum + connections - 1, 0)}`,
    `Cancels: ${history.of("cancelled").length}; interrupts: ${history.of("interrupted").length}; forks: ${history.of("forked").length}`,
    `Approvals: ${tally(history.of("answered"), ({ approved }) => (approved ? "given" : "denied"))}`,
    `Audit: ${events.length} events, ${history.of("replayed").length} streams replayed, ` +
      `${history.of("checked")[0]?.checkpoints ?? 0} checkpoints read whole, ${history.of("file").length} logs read`,
    ...history.of("census").map(({ replica, turns, before, after }) => {
      const counts = Object.entries(before).map(
        ([name, was]) => `${name} ${was} to ${after[name as keyof typeof after]}`,
      );
      return `Held by ${replica}, before and after ${turns} turns: ${counts.join(", ")}`;
    }),
  ];
}

export function findingsOf(verdict: Verdict): string[] {
  return Object.entries(verdict).flatMap(([name, findings]) => [
    `${name}: ${findings.length === 0 ? "ok" : `FAILED (${findings.length})`}`,
    ...findings.slice(0, SHOWN).map((finding) => `  ${finding}`),
  ]);
}
