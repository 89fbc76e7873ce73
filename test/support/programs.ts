import { beforeEach } from "vitest";
import { findProgram, inCi } from "../../src/cli/setup/machine.js";

/** Skips the suite's tests, by name, on a machine that lacks one of these. In CI they fail instead. */
export function needsPrograms(...programs: string[]) {
  const missing = programs.filter((program) => !findProgram(program)).join(", ");
  beforeEach(({ skip }) => {
    if (!missing) return;
    const reason = `${missing} is not installed. Run: turnhold setup --tests`;
    if (inCi()) throw new Error(`In CI nothing may be skipped: ${reason}`);
    skip(reason);
  });
}
