import { root } from "./run.mjs";
import { runInTestEnvironment } from "./test-environment.mjs";

/** Bundles a TypeScript program of the checkout, and runs its main.ts as the tests are run. Gives its exit code. */
export function runBundled(folder, entryPoints) {
  // Two folders below the root, like dist/core/: packageDir() is bundled too, and counts on that.
  const outdir = `.turnhold/${folder}`;
  return runInTestEnvironment(async () => {
    const { build } = await import("esbuild");
    await build({
      absWorkingDir: root,
      entryPoints: entryPoints.map((name) => `${folder}/${name}`),
      outdir,
      outExtension: { ".js": ".mjs" },
      bundle: true,
      platform: "node",
      format: "esm",
      target: "node20",
      // "turnhold" too, which Node then resolves to dist/: the benchmark measures what users run.
      packages: "external",
      tsconfig: "tsconfig.json",
    });
    return [`${outdir}/main.mjs`, ...process.argv.slice(2)];
  });
}
