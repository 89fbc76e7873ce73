import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { mustRun, root, step } from "./run.mjs";

const packagesIn = (file) => JSON.parse(readFileSync(join(root, file), "utf8")).packages;
const allows = (list, value) => !list || list.includes(value) || list.some((each) => each.startsWith("!"));

/** Compares the lock with npm's own record, which it writes last. So an install by hand counts, and half of one does not. */
export function packagesAreCurrent() {
  let installed;
  try {
    installed = packagesIn("node_modules/.package-lock.json");
  } catch {
    return false;
  }
  const wanted = packagesIn("package-lock.json");
  const isRight = ([path, { version, os, cpu }]) =>
    wanted[path]?.version === version && allows(os, process.platform) && allows(cpu, process.arch);
  const isThere = ([path, { optional }]) => path === "" || optional || path in installed;
  return Object.entries(installed).every(isRight) && Object.entries(wanted).every(isThere);
}

export function installPackages() {
  const cli = process.env.npm_execpath ?? "";
  const [npm, ...before] = basename(cli) === "npm-cli.js" ? [process.execPath, cli] : ["npm"];
  // No dependency needs its install script, and this package's own would wait for the lock that we hold.
  // The rest undoes settings that NODE_ENV or an outer npm command would pass down.
  const flags = ["--ignore-scripts", "--include=dev", "--include=optional", "--no-dry-run", "--no-global", "--no-json"];
  // npm would warn of each package that asks for a newer Node. Only browsers and tests load those.
  return step("Installing npm packages", () => mustRun("npm ci", npm, [...before, "ci", "--loglevel=error", ...flags]));
}
