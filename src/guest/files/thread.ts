import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";

/** Runs a program's text, since the guest is one file. Undefined if there is no second core, or no room for a thread. */
export function startThread(program: string, workerData?: unknown): Worker | undefined {
  if (availableParallelism() < 2) return undefined;
  // It must have nothing to do with the guest's stdout, which is the stream to the host.
  const apart = { env: {}, execArgv: [], stdout: true, stderr: true };
  try {
    return new Worker(program, { eval: true, workerData, ...apart }).on("error", () => {});
  } catch {
    return undefined;
  }
}
