import { beforeEach } from "vitest";
import { findProgram, findSystemProgram, inCi } from "../../src/cli/setup/machine.js";

/** Skips the suite's tests, by name, on a machine that lacks one of these. In CI they fail instead. */
export function needsPrograms(...programs: string[]) {
  skipWithout(programs.filter((program) => !findProgram(program)).join(", "));
}

/** The same, for programs that a local sandbox or a test engine runs. */
export function needsSystemPrograms(...programs: string[]) {
  skipWithout(programs.filter((program) => !findSystemProgram(program)).join(", "));
}

function skipWithout(missing: string) {
  beforeEach(({ skip }) => {
    if (!missing) return;
    const reason = `${missing} is not installed. Run: turnhold setup --tests`;
    if (inCi()) throw new Error(`In CI nothing may be skipped: ${reason}`);
    skip(reason);
  });
}
