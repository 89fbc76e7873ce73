import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import type { ThreadJob } from "./thread-main.js";

/** Runs the guest's bundle again, as a thread. Undefined if there is no second core, or no room for a thread. */
export function startThread(job: ThreadJob): Worker | undefined {
  if (availableParallelism() < 2) return undefined;
  // It must have nothing to do with the guest's stdout, which is the stream to the host.
  const apart = { env: {}, execArgv: [], stdout: true, stderr: true };
  try {
    return new Worker(new URL(import.meta.url), { workerData: job, ...apart }).on("error", () => {});
  } catch {
    return undefined;
  }
}
