import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "vitest/config";

const pathOf = (file: string): string => join(import.meta.dirname, file);
const files = ["src", "test", "console", "scripts"].flatMap((folder) =>
  readdirSync(pathOf(folder), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".test.ts"))
    .map((name) => join(folder, name)),
);

/** Signs that a file changes or measures its whole process. */
const NEEDS_OWN_PROCESS =
  /\bvi\.(spyOn|mock|stub|useFakeTimers)|\bprocess\.(env|on|chdir|memoryUsage)|@opentelemetry|\/minio\.js/;
const alone = files.filter((file) => NEEDS_OWN_PROCESS.test(readFileSync(pathOf(file), "utf8")));

/** These run a second time, with the next major of the AI SDK and its packages in place of the first. */
const onAi7 = [
  ...["agents/model/agent", "agents/model/providers", "compose/team/team"].map((name) => `src/${name}.test.ts`),
  "src/server/routes/ui/chat.test.ts",
];
const ai7 = [
  { find: /^ai$/, replacement: "ai-7" },
  { find: /^@ai-sdk\/(anthropic|google|openai|react)$/, replacement: "ai-7-$1" },
];

const common = { setupFiles: "test/support/seed.ts", testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    teardownTimeout: 60_000,
    // One more than the two cores that it is sized for: a test often only waits for Docker or for a lease to lapse.
    maxWorkers: 3,
    projects: [
      { test: { ...common, name: "alone", include: alone } },
      // These take turns in long-lived workers: loading the source costs each new process over a second.
      { test: { ...common, name: "shared", include: files.filter((file) => !alone.includes(file)), isolate: false } },
      { test: { ...common, name: "ai-7", include: onAi7, alias: ai7 } },
    ],
  },
});
