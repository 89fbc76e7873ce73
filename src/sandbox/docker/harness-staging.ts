import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { cacheDir } from "../../core/folders.js";
import { HARNESS_KINDS, HARNESSES } from "../../harness/definitions.js";
import { findHarness } from "../../harness/installation.js";
import type { BuildProgress } from "./builder.js";

export type Cpu = "x64" | "arm64";

/** The harness packages for Linux with glibc on `cpu`: each one's name under node_modules, and its folder here. */
export async function stageHarnesses(cpu: Cpu, progress: BuildProgress): Promise<Record<string, string>> {
  const packages: Record<string, string> = {};
  for (const kind of HARNESS_KINDS) {
    const { name, version } = HARNESSES[kind].package;
    const binaryName = `${name}-linux-${cpu}`;
    const installed = findHarness(HARNESSES[kind].package);
    if (installed?.binaryName === binaryName) {
      Object.assign(packages, { [name]: installed.dir, [binaryName]: installed.binaryDir });
      continue;
    }
    const prefix = join(cacheDir(), "image-harnesses", `${kind}-${version}-${cpu}`);
    if (!existsSync(prefix)) await download(`${name}@${version}`, binaryName, cpu, prefix, progress);
    for (const each of [name, binaryName]) packages[each] = join(prefix, "node_modules", each);
  }
  return packages;
}

async function download(
  spec: string,
  binaryName: string,
  cpu: Cpu,
  prefix: string,
  progress: BuildProgress,
): Promise<void> {
  progress.onProgress?.(`Downloading ${spec} for linux-${cpu}`);
  await mkdir(dirname(prefix), { recursive: true });
  // Renamed into place, so that an interrupted download is never taken for a whole one.
  const partial = await mkdtemp(`${prefix}.partial-`);
  try {
    const target = ["--os=linux", `--cpu=${cpu}`, "--libc=glibc", "--include=optional"];
    const plain = ["--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"];
    await promisify(execFile)("npm", ["install", "--prefix", partial, ...target, ...plain, spec], {
      cwd: partial,
      signal: progress.signal,
    });
    // npm passes over an optional package that it fails to fetch.
    if (!existsSync(join(partial, "node_modules", binaryName))) throw new Error(`npm did not install ${binaryName}`);
    await rename(partial, prefix);
  } catch (error) {
    progress.signal?.throwIfAborted();
    if (existsSync(prefix)) return;
    throw new TurnholdError(
      "image_build_failed",
      `${spec} could not be downloaded for linux-${cpu}. Check that npm 10.2 or later reaches its registry. ${messageOf(error)}`,
      { cause: error },
    );
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}
