import { mkdtempSync, rmSync } from "node:fs";

/** A computer keeps its files on tmpfs, so all that it is compared with does too. The folder goes with the process. */
export function memoryFolder(): string {
  const dir = mkdtempSync("/dev/shm/turnhold-bench-");
  process.once("exit", () => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}
