import { type Plan, planFor } from "./plan.js";
import type { SabotageName } from "./replica/sabotages.js";
import type { Verdict } from "./validators/index.js";

/** What has to be found once a replica has a safeguard taken out, and the least campaign that exposes it. */
interface Sabotage {
  validator: keyof Verdict;
  finding: RegExp;
  plan?: Partial<Plan>;
}

const PLAIN = { resubmit: 0, reconnect: 0, probe: 0, steps: 0, ask: 0, hang: 0, cancel: 0, interrupt: 0 };
const DEPLOY: Partial<Plan> = {
  turns: 1,
  faults: 1,
  faultKinds: ["deploy"],
  oneIn: { ...PLAIN, steps: 1 },
  savepointSeconds: 0,
};

export const SABOTAGES: Record<SabotageName, Sabotage> = {
  "idempotency-index": {
    validator: "once",
    finding: /^The key of t\d+ gave \d runs/,
    plan: { oneIn: { ...PLAIN, resubmit: 1 } },
  },
  fence: {
    validator: "inOrder",
    finding: /without its lease$/,
    plan: { faults: 1, faultKinds: ["freeze-before-commit"] },
  },
  "queue-order": {
    validator: "inOrder",
    finding: /out of turn/,
    plan: { turns: 60, clients: 4 },
  },
  restore: {
    validator: "whole",
    finding: /has files with \[t\d+\.1\] in place of/,
  },
  "one-transaction": {
    validator: "whole",
    finding: /were not one transaction$/,
  },
  "pack-bytes": {
    validator: "whole",
    finding: /^Unreadable/,
  },
  "event-indexes": {
    validator: "resumable",
    finding: /stored those with the indexes/,
  },
  "resume-index": {
    validator: "resumable",
    finding: /^Resumed after/,
    plan: { turns: 10 },
  },
  sweep: {
    validator: "contained",
    finding: /^The container \S+ was left behind/,
    plan: { faults: 1, faultKinds: ["kill-before-commit"] },
  },
  relay: {
    validator: "contained",
    finding: /could read the key$/,
  },
  savepoint: {
    validator: "kept",
    finding: /asked for step 1 again, though a savepoint held/,
    plan: DEPLOY,
  },
  handover: {
    validator: "kept",
    finding: /^A deploy cost t\d+ an attempt$/,
    plan: DEPLOY,
  },
  drafts: {
    validator: "kept",
    finding: /had a savepoint, and left no draft$/,
    plan: { turns: 8, oneIn: { ...PLAIN, steps: 1, hang: 1 }, savepointSeconds: 0 },
  },
  "turn-result": {
    validator: "explained",
    finding: /failed with internal_error/,
  },
  // Last, since it takes longer than all the others together.
  unsubscribe: {
    validator: "contained",
    finding: /the listeners of \S+ piled up/,
    plan: { turns: 1000, turnsPerSession: 100, clients: 4, census: true, warmSeconds: 5 },
  },
};

export function planToExpose(sabotage: SabotageName, seed: number): Plan {
  const { plan } = SABOTAGES[sabotage];
  // With no savepoints, a trap springs at the commit.
  const least = { clients: 1, oneIn: PLAIN, savepointSeconds: 600 };
  return { ...planFor({ seed, turns: 3, faults: 0, harness: "light" }), ...least, sabotage, ...plan };
}
