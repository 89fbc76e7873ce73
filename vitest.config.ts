import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { tier } from "./test/support/tiers.js";

const pathOf = (file: string): string => join(import.meta.dirname, file);
const textOf = (file: string): string => readFileSync(pathOf(file), "utf8");
const testFiles = ["src", "test", "console", "scripts"].flatMap((folder) =>
  readdirSync(pathOf(folder), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".test.ts"))
    .map((name) => join(folder, name)),
);

/** Signs that a file uses Postgres, a sandbox, a harness or any other program. */
const NEEDS_SERVICE =
  /node:child_process|(support|")\.?\/(database|sandboxes|programs|harness-rig)\.js|\b(newDb|sandboxed|harnessAgent)\(/;

function needsService(file: string): boolean {
  const text = textOf(file);
  const support = [...text.matchAll(/from "(\.[^"]+)\.js"/g)]
    .map(([, path]) => join(dirname(file), `${path}.ts`))
    // That one also holds what needs nothing, so its functions are among the signs.
    .filter((path) => path.startsWith("test/") && path !== "test/support/agents.ts");
  return NEEDS_SERVICE.test(text) || support.some(needsService);
}

/** These run a second time, on the next major of the AI SDK and its packages. `npm test` repeats only the first. */
const onAi7 = [
  ...["agents/model/agent", "agents/model/providers", "compose/team/team"].map((name) => `src/${name}.test.ts`),
  "src/server/routes/ui/chat.test.ts",
];

const isUnit = tier() === "unit";

/** Loading a file costs time even if all its tests are then left out. */
function hasTestsOfTier(file: string): boolean {
  if (isUnit) return !needsService(file);
  return tier() !== "rest" || textOf(file).includes("/tiers.js") || onAi7.includes(file);
}
const files = testFiles.filter(hasTestsOfTier);

/** Signs that a file changes or measures its whole process. */
const NEEDS_OWN_PROCESS = [
  /\bvi\.(mock|stub|useFakeTimers)|\bprocess\.(on|chdir|memoryUsage)|@opentelemetry|\/minio\.js/,
  // A spy on a global or on a class. One on the test's own object touches nothing else.
  /\bvi\s*\.spyOn\(\s*(process|performance|globalThis|console|[A-Z]|[\w.]+\.prototype)/,
  // Anything but reading one variable.
  /\bprocess\.env(?!\.)|\bprocess\.env\.\w+ \S*(?<![=!])= |delete process\.env/,
];
const alone = files.filter((file) => NEEDS_OWN_PROCESS.some((sign) => sign.test(textOf(file))));

const ai7Files = (tier() === "once" ? onAi7.slice(0, 1) : onAi7).filter((file) => files.includes(file));
const ai7 = [
  { find: /^ai$/, replacement: "ai-7" },
  { find: /^@ai-sdk\/(anthropic|google|openai|react)$/, replacement: "ai-7-$1" },
];

const common = {
  runner: "test/support/tier-runner.ts",
  setupFiles: ["test/support/seed.ts", ...(isUnit ? ["test/support/no-services.ts"] : [])],
  testTimeout: 120_000,
  hookTimeout: 120_000,
};

/** Within a project, the long end-to-end files begin first, so that no worker is left with one at the end. */
class LongFirst extends BaseSequencer {
  override async sort(specifications: TestSpecification[]): Promise<TestSpecification[]> {
    const isShort = ({ moduleId }: TestSpecification): number => Number(!moduleId.startsWith(pathOf("test/")));
    const sorted = await super.sort(specifications);
    return sorted.sort((a, b) => a.project.name.localeCompare(b.project.name) || isShort(a) - isShort(b));
  }
}

export default defineConfig({
  test: {
    globalSetup: isUnit ? [] : "test/support/global-setup.ts",
    teardownTimeout: 60_000,
    // One more than the two cores that it is sized for: a test often only waits for Docker or for a lease to lapse.
    maxWorkers: 3,
    sequence: { sequencer: LongFirst },
    projects: [
      { test: { ...common, name: "alone", include: alone } },
      // These take turns in long-lived workers: loading the source costs each new process over a second.
      { test: { ...common, name: "shared", include: files.filter((file) => !alone.includes(file)), isolate: false } },
      { test: { ...common, name: "ai-7", include: ai7Files, alias: ai7, env: { TURNHOLD_TEST_TIER: "all" } } },
    ],
  },
});
