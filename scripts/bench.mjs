import { main } from "./lib/main.mjs";

// Two folders below the root, like dist/protocol/: packageDir() is bundled too, and counts on that.
const BUNDLES = ".turnhold/bench";

main(async () => {
  const { execFileSync } = await import("node:child_process");
  const { root } = await import("./lib/run.mjs");
  const { runInTestEnvironment } = await import("./lib/test-environment.mjs");
  // The benchmark installs its peers under a scratch HOME, and so with none of npm's settings.
  process.env.TURNHOLD_TEST_NPM_REGISTRY ??= execFileSync("npm", ["config", "get", "registry"]).toString().trim();
  process.exitCode = await runInTestEnvironment(async () => {
    const { build } = await import("esbuild");
    await build({
      absWorkingDir: root,
      entryPoints: ["bench/main.ts", "bench/part.ts"],
      outdir: BUNDLES,
      outExtension: { ".js": ".mjs" },
      bundle: true,
      platform: "node",
      format: "esm",
      target: "node20",
      // "turnhold" too, which Node then resolves to dist/: the benchmark measures what users run.
      packages: "external",
    });
    return [`${BUNDLES}/main.mjs`, ...process.argv.slice(2)];
  });
});
