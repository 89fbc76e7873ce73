import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";
import { SetupError, say } from "./main.mjs";

export const root = fileURLToPath(new URL("../../", import.meta.url));

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** Runs a program in the checkout and resolves with its exit code. Its output goes to stderr unless told otherwise. */
export async function run(program, args, options = {}) {
  const child = spawn(program, args, { cwd: root, stdio: ["inherit", 2, 2], ...options });
  // This process outlives a signal, so that it can clean up once the child has ended.
  let interrupted;
  const forward = (signal) => {
    interrupted = signal;
    // A terminal sends Ctrl-C to the child as well, and a second one would cut its clean-up short.
    if (signal !== "SIGINT" || !process.stdin.isTTY) child.kill(signal);
  };
  for (const signal of SIGNALS) process.on(signal, forward);
  try {
    const [code, signal] = await once(child, "exit");
    const endedBy = interrupted ?? signal;
    return endedBy ? 128 + constants.signals[endedBy] : code;
  } finally {
    for (const signal of SIGNALS) process.off(signal, forward);
  }
}

export async function mustRun(what, program, args) {
  const code = await run(program, args);
  if (code !== 0) throw new SetupError(`${what} failed with exit code ${code}. Mend what it printed above, and retry.`);
}

/** Announces a step, and shows that it is still going. */
export async function step(title, work) {
  const start = performance.now();
  const seconds = () => Math.round((performance.now() - start) / 1000);
  say(`${title}...`);
  const ticker = setInterval(() => say(`  still working (${seconds()} s)`), 10_000);
  try {
    await work();
  } finally {
    clearInterval(ticker);
  }
  say(`  done in ${seconds()} s`);
}
