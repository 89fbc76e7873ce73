import { main } from "./lib/main.mjs";

// Two folders below the root, like dist/protocol/: packageDir() is bundled too, and counts on that.
const BUNDLE = ".turnhold/bench/main.mjs";

main(async () => {
  const { root } = await import("./lib/run.mjs");
  const { runInTestEnvironment } = await import("./lib/test-environment.mjs");
  process.exitCode = await runInTestEnvironment(async () => {
    const { build } = await import("esbuild");
    await build({
      absWorkingDir: root,
      entryPoints: ["bench/main.ts"],
      outfile: BUNDLE,
      bundle: true,
      platform: "node",
      format: "esm",
      target: "node20",
      // "turnhold" too, which Node then resolves to dist/: the benchmark measures what users run.
      packages: "external",
    });
    return [BUNDLE, ...process.argv.slice(2)];
  });
});
