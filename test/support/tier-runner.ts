import { readFileSync } from "node:fs";
import { TestRunner } from "vitest";
import { tier } from "./tiers.js";

const wordsOf = (text: string) => text.match(/\w+/g) ?? [];
const isCase = (test, words: string) => wordsOf(words).every((word) => wordsOf(test.fullTestName).includes(word));
const runsOnce = (test) => test.meta.onceOn?.some((words) => isCase(test, words)) ?? true;
const hasRounds = (test) => /\brounds\(/.test(readFileSync(test.file.filepath, "utf8"));
const testsIn = (task) => task.tasks?.flatMap(testsIn) ?? [task];

function isInTier(test) {
  if (tier() === "once") return runsOnce(test);
  if (tier() === "rest") return !runsOnce(test) || hasRounds(test);
  return true;
}

/** Leaves out the tests of other tiers, by the marks of `tiers.ts`. */
export default class TierRunner extends TestRunner {
  // The one hook that sees each test before vitest decides which suites need their `beforeAll`.
  override extendTaskContext(context) {
    const { task } = context;
    if (task.mode === "run" && !isInTier(task)) {
      task.mode = "skip";
      task.meta.leftOut = true;
    }
    return super.extendTaskContext(context);
  }

  /** After a change of name, a mark could otherwise take a feature out of `npm test` unnoticed. */
  onCollected(files) {
    const tests = files.flatMap(testsIn);
    // On a machine that lacks a sandbox, its cases do not exist.
    if (tests.some(({ mode, meta }) => mode === "skip" && !meta.leftOut)) return;
    for (const { meta } of tests) {
      const marked = tests.filter((test) => test.meta.markedAt === meta.markedAt);
      const stale = meta.onceOn?.find((words) => !marked.some((test) => isCase(test, words)));
      if (stale) throw new Error(`onceOn("${stale}") names no case of its test, ${meta.markedAt}`);
    }
  }
}
