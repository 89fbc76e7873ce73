// A lifeline is a FIFO that a process keeps open for reading. The kernel closes it however the process ends, and
// anyone can ask whether it is still open. Unlike a pid, it is not fooled by reuse, a zombie or a reboot.
import { execFileSync } from "node:child_process";
import { closeSync, constants, fstatSync, openSync, renameSync, rmSync } from "node:fs";
import { systemCodeOf } from "../../core/errors.js";

export const UNFINISHED = ".new";

/** Makes a lifeline at `path` and returns the descriptor that holds it. */
export function holdLifeline(path: string): number {
  // It takes its name only once held, or another process could clear it away as dead.
  const unfinished = path + UNFINISHED;
  rmSync(unfinished, { force: true });
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}` };
  execFileSync("mkfifo", ["-m", "600", unfinished], { env, stdio: "pipe" });
  const fd = openSync(unfinished, constants.O_RDONLY | constants.O_NONBLOCK);
  renameSync(unfinished, path);
  return fd;
}

export function isHeld(path: string): boolean {
  try {
    const fd = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
    // A restored backup may have left a plain file in its place.
    const held = fstatSync(fd).isFIFO();
    closeSync(fd);
    return held;
  } catch (error) {
    if (systemCodeOf(error) === "ENXIO" || systemCodeOf(error) === "ENOENT") return false;
    throw error;
  }
}
