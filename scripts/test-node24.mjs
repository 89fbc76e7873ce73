import { main, SetupError } from "./lib/main.mjs";

// What depends most on Node itself: streams, sockets, zlib, signals and child processes, on the host and in the guest.
const CORE = [
  ...["core", "db", "checkpoint", "workspace", "gateway", "guest", "client"].map((folder) => `src/${folder}/`),
  ...["http", "socket", "routes/files", "routes/runs"].map((folder) => `src/server/${folder}/`),
  "src/server/agent-server.test.ts",
  ...["turn", "recovery", "workspace-in", "replicas"].map((name) => `test/${name}.test.ts`),
];

main(async () => {
  const { chmodSync, existsSync, mkdtempSync, rmSync } = await import("node:fs");
  const { tmpdir } = await import("node:os");
  const { join } = await import("node:path");
  const { prepareCheckout } = await import("./lib/checkout.mjs");
  const { mustRun, root, run, step } = await import("./lib/run.mjs");
  // vitest passes over a name that matches no file.
  const gone = CORE.find((path) => !existsSync(join(root, path)));
  if (gone) throw new SetupError(`${gone} does not exist. Mend the list in scripts/test-node24.mjs.`);
  await prepareCheckout();
  const { conda } = (await import("../dist/cli/setup/machine.js")).thisMachine();
  if (!conda)
    throw new SetupError("Node 24 comes from conda-forge. Install micromamba, or run npm test under Node 24.");

  // Not in the cache: some tests run Node as another user, who cannot enter root's home.
  const dir = mkdtempSync(join(tmpdir(), "turnhold-node24-"));
  try {
    chmodSync(dir, 0o755);
    const prefix = join(dir, "node");
    const create = ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", "nodejs=24"];
    await step("Installing Node 24", () => mustRun("Installing Node 24", conda, create));
    const chosen = process.argv.length > 2 ? process.argv.slice(2) : CORE;
    process.exitCode = await run(join(prefix, "bin", "node"), ["scripts/test.mjs", ...chosen], { stdio: "inherit" });
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
});
