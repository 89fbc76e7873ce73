import { main } from "./lib/main.mjs";

main(async () => {
  const { runInTestEnvironment } = await import("./lib/test-environment.mjs");
  const vitest = ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)];
  process.exitCode = await runInTestEnvironment(() => vitest, { services: process.env.TURNHOLD_TEST_TIER !== "unit" });
});
