import type { HarnessAgent } from "../agents/harness/harness-agent.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import { TurnholdError } from "../core/errors.js";
import type { Run } from "../core/run.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { duration, print } from "./terminal.js";

/** What the scripted and the live demo share. */

export interface DemoContext {
  db: PostgresDb;
  sandbox: Sandbox;
  signal: AbortSignal;
}

export class DemoCheckFailed extends Error {}

export function check(holds: boolean, claim: string): void {
  print(`       ${holds ? "ok    " : "FAILED"} ${claim}`);
  if (!holds) throw new DemoCheckFailed(claim);
}

function heading(step: string, title: string, path: string, ms: number): void {
  print(`  ${step.padEnd(4)} ${title.padEnd(44)} ${path.padEnd(9)} ${duration(ms).padStart(7)}`);
}

export function report(step: string, title: string, run: Run): Run {
  const path = run.metadata.sandbox ? (run.metadata.sandbox.resumed ? "warm" : "cold") : run.status.toLowerCase();
  heading(step, title, path, Number(run.finishedAt) - Number(run.createdAt));
  if (run.error) throw new TurnholdError(run.error.code, run.error.message);
  return run;
}

export async function hasComputer({ db, sandbox }: DemoContext, sessionId: string): Promise<boolean> {
  const { namespace } = await db.open();
  return (await sandbox.list(namespace)).some((computer) => computer.sessionId === sessionId);
}

export async function destroyComputer(demo: DemoContext, agent: HarnessAgent, sessionId: string): Promise<void> {
  const started = performance.now();
  const retired = await agent.coordinator.retireComputer(sessionId);
  heading("", "Destroy the computer", "", performance.now() - started);
  check(retired && !(await hasComputer(demo, sessionId)), "the session has no computer left");
}
