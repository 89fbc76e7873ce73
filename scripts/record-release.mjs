// Writes test/fixtures/<version> and test/compatibility/shown/<version>.txt for the version in package.json, and tests
// them. See docs/compatibility.md.
import { main, SetupError } from "./lib/main.mjs";

main(async () => {
  const { spawnSync } = await import("node:child_process");
  const { existsSync, readFileSync } = await import("node:fs");
  const { root } = await import("./lib/run.mjs");
  const { runInTestEnvironment } = await import("./lib/test-environment.mjs");

  const { version } = JSON.parse(readFileSync(`${root}/package.json`, "utf8"));
  if (existsSync(`${root}/test/fixtures/${version}`)) {
    const raise = "Raise the version in package.json";
    const tag = spawnSync("git", ["rev-parse", "--quiet", "--verify", `refs/tags/v${version}`], { cwd: root });
    if (tag.status === 0) throw new SetupError(`${version} has been released, so its fixture stays. ${raise}.`);
    if (!process.argv.includes("--replace"))
      throw new SetupError(`${version} has a fixture. ${raise} or, if it was never released, add --replace.`);
  }
  if (!readFileSync(`${root}/CHANGELOG.md`, "utf8").split("\n").includes(`## ${version}`))
    throw new SetupError(`CHANGELOG.md has no part for ${version}. Change its heading "## Next" to "## ${version}".`);

  const vitest = (...args) => runInTestEnvironment(() => ["node_modules/vitest/vitest.mjs", "run", ...args]);
  process.exitCode =
    (await vitest("--config", "test/compatibility/vitest.config.ts")) || (await vitest("test/compatibility"));
});
