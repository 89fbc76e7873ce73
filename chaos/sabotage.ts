import { type Patch, type Plan, planFor } from "./plan.js";
import type { Verdict } from "./validators/index.js";

/** A replica that is built with a safeguard taken out, and the least campaign that has to expose it. */
export interface Sabotage {
  validator: keyof Verdict;
  finding: RegExp;
  patches: Patch[];
  plan?: Partial<Plan>;
}

const PLAIN = { retry: 0, reconnect: 0, probe: 0, ask: 0, hang: 0, cancel: 0 };

export const SABOTAGES: Record<string, Sabotage> = {
  "idempotency-index": {
    validator: "once",
    finding: /^The key of t\d+ gave \d runs/,
    patches: [
      { file: "src/db/migrations/001-runs.ts", from: "UNIQUE INDEX runs_idempotency", to: "INDEX runs_idempotency" },
    ],
    plan: { oneIn: { ...PLAIN, retry: 1 } },
  },
  fence: {
    validator: "inOrder",
    finding: /without its lease$/,
    patches: [
      { file: "src/queue/settle.ts", from: "if (run?.fence !== claim.fence) throw leaseLost();", to: "" },
      // Or the replica would give up by its own clock, before it had come to the fence.
      {
        file: "src/queue/attempt.ts",
        from: "this.#stop.abort(reason);",
        to: 'if (reason.code !== "lease_lost") this.#stop.abort(reason);',
      },
    ],
    plan: { faults: 1, faultKinds: ["freeze-before-commit"] },
  },
  "queue-order": {
    validator: "inOrder",
    finding: /out of turn/,
    patches: [{ file: "src/queue/finish.ts", from: "ORDER BY seq LIMIT 1", to: "ORDER BY seq DESC LIMIT 1" }],
    plan: { turns: 60, clients: 4 },
  },
  restore: {
    validator: "whole",
    finding: /has files with \[t\d+\] in place of/,
    patches: [{ file: "src/computers/pool.ts", from: "if (!checkpointId) return undefined;", to: "return undefined;" }],
  },
  "one-transaction": {
    validator: "whole",
    finding: /were not one transaction$/,
    patches: [
      {
        file: "src/queue/settle.ts",
        from: "await conclude(tx, run);",
        to: 'await tx.query("COMMIT AND CHAIN"); await conclude(tx, run);',
      },
    ],
  },
  "pack-bytes": {
    validator: "whole",
    finding: /^Unreadable/,
    patches: [
      { file: "src/checkpoint/file-store.ts", from: "file.writeFile(bytes,", to: "file.writeFile(bytes.subarray(1)," },
    ],
  },
  "event-indexes": {
    validator: "resumable",
    finding: /stored those with the indexes/,
    patches: [
      {
        file: "src/queue/event-writer.ts",
        from: "this.#nextIndex = firstIndex;",
        to: "this.#nextIndex = firstIndex + 1;",
      },
    ],
  },
  "resume-index": {
    validator: "resumable",
    finding: /^Resumed after/,
    patches: [{ file: "src/queue/watch.ts", from: "let index = afterIndex;", to: "let index = afterIndex - 1;" }],
    plan: { turns: 10 },
  },
  sweep: {
    validator: "contained",
    finding: /^The container \S+ was left behind/,
    patches: [
      {
        file: "src/computers/sweep.ts",
        from: "const engine = await provider.engine();",
        to: "return 0; const engine = {};",
      },
    ],
    plan: { faults: 1, faultKinds: ["kill-before-commit"] },
  },
  relay: {
    validator: "contained",
    finding: /could read the key$/,
    patches: [
      { file: "src/gateway/relay.ts", from: "value: PLACEHOLDERS[turn.secret.type]", to: "value: turn.secret.value" },
    ],
  },
  unsubscribe: {
    validator: "contained",
    finding: /the listeners of \S+ piled up/,
    patches: [{ file: "src/queue/watch.ts", from: "      off();\n", to: "" }],
    plan: { turns: 1000, turnsPerSession: 100, clients: 4, census: true, warmSeconds: 5 },
  },
  "turn-result": {
    validator: "explained",
    finding: /failed with internal_error/,
    patches: [
      {
        file: "src/turn/harness.ts",
        from: "const { deferred } = end.result;",
        to: "const { deferred } = null;",
      },
    ],
  },
};

export function planToExpose({ patches, plan }: Sabotage, seed: number): Plan {
  return { ...planFor({ seed, turns: 3, faults: 0, harness: "light" }), clients: 1, oneIn: PLAIN, patches, ...plan };
}
