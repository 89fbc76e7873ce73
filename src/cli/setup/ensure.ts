import { createInterface } from "node:readline";
import { hasCode, TurnholdError } from "../../core/errors.js";
import { defaultDataDir } from "../../core/folders.js";
import { findPostgres } from "../../db/embedded/binaries.js";
import { clusterVersion } from "../../db/embedded/cluster.js";
import { HARNESS_KINDS } from "../../harness/definitions.js";
import { install, say } from "./install.js";
import { thisMachine } from "./machine.js";
import { findMissing, type Need } from "./needs.js";
import { consentFor, type InstallStep, instructions, planInstall, titlesOf } from "./plan.js";

export interface EnsureOptions {
  /** Install without asking. */
  yes?: boolean;
  /** If a cluster exists here, "postgres" means the version that wrote it. */
  dataDir?: string;
}

async function confirmed(steps: readonly InstallStep[]): Promise<boolean> {
  const commands = steps.map((step) => `  ${step.byHand}`).join("\n");
  process.stderr.write(`turnhold needs ${titlesOf(steps)}:\n${commands}\nInstall now? [Y/n] `);
  // Not in raw mode, so that Ctrl-C ends the process as usual.
  const lines = createInterface({ input: process.stdin, terminal: false });
  try {
    for await (const line of lines) return /^(y|yes|)$/i.test(line.trim());
    return false;
  } finally {
    lines.close();
  }
}

/** Installs what is missing, with the user's consent, or throws `dependency_missing` with the command that would. */
export async function ensure(needs: readonly Need[], { yes, dataDir }: EnsureOptions = {}): Promise<void> {
  const missing = findMissing(needs, dataDir);
  if (missing.packages.length + missing.harnesses.length === 0) return;

  const machine = thisMachine();
  const steps = planInstall(missing, machine);
  const consent = consentFor(steps, machine, yes);
  if (consent === "print" || (consent === "ask" && !(await confirmed(steps)))) {
    throw new TurnholdError("dependency_missing", `turnhold needs ${titlesOf(steps)}. Run:\n${instructions(steps)}`);
  }
  for (const step of steps) if (step.kind !== "manual") await install(step);

  // An old distribution's Postgres may be too old. This says which versions it found.
  if (needs.includes("postgres")) findPostgres(dataDir === undefined ? undefined : clusterVersion(dataDir));
  const left = planInstall(findMissing(needs, dataDir), machine);
  if (left.length === 0) return;
  const message = `The installer succeeded, but turnhold still cannot find ${titlesOf(left)}. Try:\n${instructions(left)}`;
  throw new TurnholdError("dependency_missing", message);
}

/** `turnhold setup`. The tests never use DATABASE_URL or the data folder, so with `tests` any Postgres is needed. */
export async function setupCommand({ tests, yes, dataDir }: EnsureOptions & { tests?: boolean } = {}): Promise<void> {
  const needs: Need[] = ["bubblewrap", ...HARNESS_KINDS];
  if (tests || !process.env.DATABASE_URL) needs.push("postgres");
  if (tests) needs.push("test-engine");
  // Apart, because no one installer has them all, and one that is out of reach must not hold up the others.
  const rounds: Need[][] = tests ? [needs, ["test-programs"], ["minio"]] : [needs];
  const failures: string[] = [];
  for (const round of rounds) {
    await ensure(round, { yes, dataDir: tests ? undefined : (dataDir ?? defaultDataDir()) }).catch((error: unknown) => {
      if (!hasCode(error, "dependency_missing")) throw error;
      failures.push(error.message);
    });
  }
  if (failures.length > 0) throw new TurnholdError("dependency_missing", failures.join("\n"));
  say(tests ? "Set-up is complete." : "Set-up is complete. To check this machine, run: turnhold doctor");
}
