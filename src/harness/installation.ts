import { existsSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { TurnholdError } from "../core/errors.js";
import { cacheDir } from "../core/folders.js";

export interface HarnessPackage {
  /** Names its folders in the cache. */
  label: string;
  /** On npm, where its binaries are in `<name>-<platform>-<cpu>`. */
  name: string;
  /** Exact, since transcript flushing and the control protocols differ between versions. */
  version: string;
}

/** Where `turnhold setup` installs a harness that the application does not depend on itself. */
export function harnessCacheDir({ label, version }: HarnessPackage): string {
  return join(cacheDir(), "harnesses", `${label}-${version}`);
}

/** The folders where Node would look for a package from `from`. Not `resolve`: an exports map can hide package.json. */
function candidates(name: string, from: string): string[] {
  return (createRequire(from).resolve.paths(name) ?? []).map((modules) => join(modules, name));
}

function versionIn(dir: string): string | undefined {
  const manifest = join(dir, "package.json");
  return existsSync(manifest) ? (JSON.parse(readFileSync(manifest, "utf8")) as { version: string }).version : undefined;
}

export interface InstalledHarness {
  /** The JavaScript package. */
  dir: string;
  /** The package with this machine's binaries, and its name under node_modules. */
  binaryDir: string;
  binaryName: string;
}

/** Finds the pinned version beside turnhold, or else in the cache. */
export function findHarness(pinned: HarnessPackage): InstalledHarness | undefined {
  const { name, version } = pinned;
  const found = [...candidates(name, import.meta.url), join(harnessCacheDir(pinned), "node_modules", name)].find(
    (candidate) => versionIn(candidate) === version,
  );
  if (!found) return undefined;
  const dir = realpathSync(found);
  const platformName = `${name}-${process.platform}-${process.arch}`;
  for (const binaryName of [platformName, `${platformName}-musl`]) {
    const binaryDir = candidates(binaryName, join(dir, "package.json")).find(versionIn);
    if (binaryDir) return { dir, binaryDir: realpathSync(binaryDir), binaryName };
  }
  return undefined;
}

export function requireHarness(pinned: HarnessPackage): InstalledHarness {
  const installed = findHarness(pinned);
  if (installed) return installed;
  const { name, version } = pinned;
  throw new TurnholdError(
    "dependency_missing",
    `${name} ${version} is not installed. Run: turnhold setup (or: npm install --save-exact ${name}@${version})`,
  );
}
