import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchDir } from "../../../test/support/agents.js";
import { findMissing } from "./needs.js";

test("a pip or Maven that only the host's PATH leads to does not count, since no local sandbox would see it", () => {
  const shims = scratchDir();
  vi.stubEnv("PATH", shims);
  onTestFinished(() => void vi.unstubAllEnvs());
  const before = findMissing(["test-programs"]);
  for (const program of ["pip3", "mvn"]) writeFileSync(join(shims, program), "", { mode: 0o755 });
  expect(findMissing(["test-programs"])).toEqual(before);
});
