import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { runnerOf } from "../../src/agents/component.js";
import { ClaudeAgent, CodexAgent, ExternalAgent, PostgresDb } from "../../src/index.js";
import { ScriptedModel } from "../../src/testing/index.js";
import { databaseUrl, newSchemaName } from "./database.js";

export const HARNESSES = ["claude", "codex"] as const;
export const KEY = "made-up-key-canary-7f3a91";

/** A replica on a schema of the test's own, or on the one named. */
export function newDb({ schema = newSchemaName(), ...options } = {}) {
  const db = new PostgresDb({ url: databaseUrl(), schema, poolSize: 4, ...options });
  onTestFinished(() => db.close());
  return Object.assign(db, { schema, sql: async (text, values?) => (await db.open()).query(text, values) });
}

export function scratchDir(parent = tmpdir()) {
  const dir = mkdtempSync(join(parent, "turnhold-test-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** For a harness on the host. Codex makes none of its sandbox's helpers in a HOME below its temporary folder. */
export const scratchHome = () => ({ HOME: scratchDir(), TMPDIR: scratchDir() });

export async function startModel(script?) {
  const model = await ScriptedModel.start({ script });
  onTestFinished(() => model.close());
  return model;
}

export const modelUrl = (kind, model) => (kind === "claude" ? model.anthropicUrl : model.openaiUrl);

export function harnessAgent(kind, { model, ...options }) {
  const Agent = kind === "claude" ? ClaudeAgent : CodexAgent;
  return new Agent({ id: "coder", apiKey: KEY, baseUrl: modelUrl(kind, model), ...options });
}

/** A sandboxed agent with all that it needs. The test fails if closing its database leaves a computer behind. */
export async function sandboxed(kind, sandbox, { script, queue, ...options } = {}) {
  const model = await startModel(script);
  const db = newDb({ queue });
  const { namespace } = await db.open();
  const computers = () => sandbox.list(namespace);
  onTestFinished(async () => {
    await db.close();
    expect(await computers()).toEqual([]);
  });
  const agent = harnessAgent(kind, { model, db, sandbox, ...options });
  const run = (message, more?) => agent.run(message, { sessionId: "s1", ...more });
  /** A turn that has to complete. */
  const turn = async (message, more?) => completed(await run(message, more));
  const recoveryPoint = async () =>
    (await db.sql("SELECT checkpoint_id FROM sessions WHERE id = 's1'"))[0].checkpoint_id;
  return { model, db, agent, run, turn, computers, recoveryPoint };
}

/** As if their time had passed. A lease that is short enough to wait for would also lapse on a busy machine. */
export const lapseLeases = (db) => db.sql("UPDATE lanes SET ready_at = now() WHERE owner IS NOT NULL");

export function completed(run) {
  expect({ status: run.status, error: run.error }).toEqual({ status: "COMPLETED", error: undefined });
  return run;
}

/** An agent on the host whose turn is the given function. The turn's `attempt` leads to the queue's side of it. */
export function functionAgent(options, work) {
  return new (class FunctionAgent extends ExternalAgent {
    runTurn = (turn) =>
      work(
        Object.defineProperty(turn, "attempt", { value: runnerOf(this).db.runningQueue.worker.attemptAt(turn.runId) }),
      );
  })({ id: "fn", ...options });
}

export function gate() {
  let open: (value?) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const untilAborted = (signal) =>
  new Promise((_, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener("abort", () => reject(signal.reason));
  });

export async function collect(events, onEvent?) {
  const all = [];
  for await (const event of events) {
    all.push(event);
    await onEvent?.(event);
  }
  return all;
}

/** For a state that announces itself in no other way. */
export const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });

/** The tokens that the model server itself reported for these requests. */
export function usageOf(requests) {
  const sum = (key) => requests.reduce((total, { usage }) => total + usage[key], 0);
  return Object.fromEntries(
    ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"].map((key) => [key, sum(key)]),
  );
}
