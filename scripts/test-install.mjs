import { main } from "./lib/main.mjs";

main(async () => {
  const { execFileSync } = await import("node:child_process");
  const { runInTestEnvironment } = await import("./lib/test-environment.mjs");
  // The tests have a scratch HOME, and so none of npm's settings.
  process.env.TURNHOLD_TEST_NPM_REGISTRY ??= execFileSync("npm", ["config", "get", "registry"]).toString().trim();
  const vitest = ["node_modules/vitest/vitest.mjs", "run", "--config", "test/install/vitest.config.ts"];
  process.exitCode = await runInTestEnvironment(() => [...vitest, ...process.argv.slice(2)]);
});
