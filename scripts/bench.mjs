import { main } from "./lib/main.mjs";

main(async () => {
  const { execFileSync } = await import("node:child_process");
  const { runBundled } = await import("./lib/bundled-program.mjs");
  // The benchmark installs its peers under a scratch HOME, and so with none of npm's settings.
  process.env.TURNHOLD_TEST_NPM_REGISTRY ??= execFileSync("npm", ["config", "get", "registry"]).toString().trim();
  process.exitCode = await runBundled("bench", ["main.ts", "part.ts"]);
});
