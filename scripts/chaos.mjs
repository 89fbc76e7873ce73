import { main } from "./lib/main.mjs";

// Two folders below the root, like dist/protocol/: packageDir() is bundled too, and counts on that.
const BUNDLE = ".turnhold/chaos/main.mjs";

main(async () => {
  const { root } = await import("./lib/run.mjs");
  const { runInTestEnvironment } = await import("./lib/test-environment.mjs");
  process.exitCode = await runInTestEnvironment(async () => {
    const { build } = await import("esbuild");
    await build({
      absWorkingDir: root,
      entryPoints: ["chaos/main.ts"],
      outfile: BUNDLE,
      bundle: true,
      platform: "node",
      format: "esm",
      target: "node20",
      packages: "external",
    });
    return [BUNDLE, ...process.argv.slice(2)];
  });
});
