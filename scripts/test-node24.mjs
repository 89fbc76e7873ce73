import { main, SetupError } from "./lib/main.mjs";

// What depends most on Node itself: streams, sockets, zlib, signals and child processes, on the host and in the guest.
const CORE = [
  ...["protocol", "db", "runs", "checkpoint", "gateway", "guest", "server", "client"].map((folder) => `src/${folder}/`),
  ...["turn", "recovery", "workspace-in", "replicas", "compatibility"].map((name) => `test/${name}.test.ts`),
];

main(async () => {
  const { existsSync } = await import("node:fs");
  const { join } = await import("node:path");
  const { prepareCheckout } = await import("./lib/checkout.mjs");
  const { mustRun, run, step } = await import("./lib/run.mjs");
  await prepareCheckout();
  const { cacheDir } = await import("../dist/protocol/installation.js");
  const { conda } = (await import("../dist/cli/setup/machine.js")).thisMachine();

  const prefix = join(cacheDir(), "node24");
  const node = join(prefix, "bin", "node");
  if (!existsSync(node)) {
    if (!conda)
      throw new SetupError("Node 24 comes from conda-forge. Install micromamba, or run npm test under Node 24.");
    const create = ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", "nodejs=24"];
    await step("Installing Node 24", () => mustRun("Installing Node 24", conda, create));
  }
  const chosen = process.argv.length > 2 ? process.argv.slice(2) : CORE;
  process.exitCode = await run(node, ["scripts/test.mjs", ...chosen], { stdio: "inherit" });
});
