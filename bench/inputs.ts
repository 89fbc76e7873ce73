// What the benchmark needs and the product does not. Each is installed at first use, into the tests' cache folder.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { thisMachine } from "../src/cli/setup/machine.js";

export const run = promisify(execFile);

/** About 50,000 files and 140 MB. The last three are all that the others depend on, so the whole tree is pinned. */
const LARGE_WORKSPACE = [
  ...["@mui/icons-material@9.5.0", "date-fns@4.4.0", "echarts@6.1.0", "three@0.187.0", "typescript@6.0.3"],
  ...["@babel/runtime@8.1.8", "tslib@2.3.0", "zrender@6.1.0"],
];

const PEER = [
  "sandbox-agent@0.4.2",
  `@sandbox-agent/cli-linux-${process.arch}@0.4.2`,
  "@agentclientprotocol/claude-agent-acp@0.101.0",
  "@agentclientprotocol/codex-acp@2.13.0",
];

/** Gives the folder that `install` has filled with these packages, now or in an earlier run. */
async function cached(name: string, packages: string[], install: (dir: string) => Promise<unknown>): Promise<string> {
  const digest = createHash("sha256").update(packages.join()).digest("hex").slice(0, 8);
  const dir = join(process.env.TURNHOLD_TEST_CACHE_DIR ?? "", "bench", `${name}-${digest}`);
  if (existsSync(`${dir}.done`)) return dir;
  console.log(`Installing ${packages.join(", ")}`);
  rmSync(dir, { recursive: true, force: true });
  await install(dir);
  writeFileSync(`${dir}.done`, "");
  return dir;
}

function fromNpm(name: string, packages: string[]): Promise<string> {
  return cached(name, packages, (dir) => {
    mkdirSync(dir, { recursive: true });
    const registry = process.env.TURNHOLD_TEST_NPM_REGISTRY;
    // Without optional packages, the peer's adapters bring no harness binaries of their own.
    const flags = ["--ignore-scripts", "--omit=optional", "--legacy-peer-deps", "--no-audit", "--no-fund"];
    return run("npm", ["install", "--prefix", dir, ...flags, ...packages], {
      env: { ...process.env, npm_config_registry: registry },
    });
  });
}

async function fromConda(program: string, spec: string): Promise<string> {
  const prefix = await cached(program, [spec], (dir) => {
    const { conda } = thisMachine();
    if (!conda) throw new Error(`${spec} comes from conda-forge. Install micromamba, and run this again.`);
    return run(conda, ["create", "-y", "-q", "-p", dir, "--override-channels", "-c", "conda-forge", spec]);
  });
  return join(prefix, "bin", program);
}

/** Each resolves with a path. */
export const INPUTS = {
  largeWorkspace: () => fromNpm("workspace", LARGE_WORKSPACE),
  peer: () => fromNpm("peer", PEER),
  /** The peer's adapters need it. */
  node24: () => fromConda("node", "nodejs=24"),
  restic: () => fromConda("restic", "restic=0.18.1"),
};
