import { lstatSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { fileSystemClock, matchesStamp, newStamps, setStamp } from "./stat-cache.js";

test("a stamp from the clock's last tick is not believed, and every later write is seen", () => {
  const folder = mkdtempSync("/dev/shm/turnhold-test-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [file, stamps] = [`${folder}/f`, newStamps(1)];
  for (let round = 0; round < 2000; round++) {
    writeFileSync(file, "before");
    const stats = lstatSync(file);
    setStamp(stamps, 0, stats, true);
    const clock = fileSystemClock(folder);
    writeFileSync(file, "after!");
    expect(matchesStamp(stamps, 0, lstatSync(file), clock)).toBe(false);
    // Recent kernels give every write after a stat a new time, so the same tick is also tried directly.
    expect(matchesStamp(stamps, 0, stats, stats.ctimeMs)).toBe(false);
    expect(matchesStamp(stamps, 0, stats, stats.ctimeMs + 1)).toBe(true);
  }
});
