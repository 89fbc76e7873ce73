import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { HARNESSES, isHarnessVariable } from "../../harness/definitions.js";
import { findHarness, type HarnessPackage, harnessCacheDir } from "../../harness/installation.js";
import { type Command, type InstallStep, npmInstall } from "./plan.js";

/** On stderr, since stdout is kept for a command's result. */
export const say = (text: string): void => void process.stderr.write(`${text}\n`);

async function run([program, ...args]: Command): Promise<void> {
  // No installer needs a key. Nor may it read stdin, which may hold the user's prompt; sudo asks on the terminal itself.
  const isSecret = (name: string): boolean =>
    isHarnessVariable(name) || /^(OS_SECURITY_KEY|DATABASE_(DIRECT_)?URL)$/.test(name);
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !isSecret(name)));
  const [code, signal] = await once(spawn(program, args, { env, stdio: ["ignore", 2, 2] }), "exit");
  if (code !== 0) throw new Error(signal ? `ended by ${signal}` : `exit code ${code}`);
}

async function installHarness(pinned: HarnessPackage): Promise<void> {
  const target = harnessCacheDir(pinned);
  await mkdir(dirname(target), { recursive: true });
  // Renamed into place, so that an interrupted download is never taken for a whole one.
  const partial = await mkdtemp(`${target}.partial-`);
  try {
    await run([...npmInstall(pinned, partial), "--no-global", "--no-audit", "--no-fund"]);
    if (findHarness(pinned)) return;
    // Only what is there and is not whole is removed: another process may have put its own there since that look.
    await rename(partial, target).catch(async () => {
      if (findHarness(pinned)) return;
      await rm(target, { recursive: true, force: true });
      await rename(partial, target);
    });
  } catch (error) {
    // Another process may have installed it meanwhile.
    if (!findHarness(pinned)) throw error;
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}

export async function install(step: Exclude<InstallStep, { kind: "manual" }>): Promise<void> {
  const start = performance.now();
  const seconds = (): number => Math.round((performance.now() - start) / 1000);
  say(`Installing ${step.title}...`);
  // apt reports its own progress, and a line of ours would break into sudo's prompt.
  const ticker = step.kind === "apt" ? undefined : setInterval(() => say(`  still working (${seconds()} s)`), 10_000);
  try {
    await (step.kind === "harness" ? installHarness(HARNESSES[step.harness].package) : run(step.command));
  } catch (cause) {
    const message = `Installing ${step.title} failed (${messageOf(cause)}). Mend what it printed, or run:\n  ${step.byHand}`;
    throw new TurnholdError("dependency_missing", message, { cause });
  } finally {
    clearInterval(ticker);
  }
  say(`  done in ${seconds()} s`);
}
