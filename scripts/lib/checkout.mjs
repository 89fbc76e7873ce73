import { join } from "node:path";
import { build, buildIsCurrent } from "./compile.mjs";
import { withLock } from "./lock.mjs";
import { installPackages, packagesAreCurrent } from "./packages.mjs";
import { root } from "./run.mjs";

export const cliPath = join(root, "dist", "cli", "main.js");

/** Brings node_modules/ and dist/ up to date, doing only what is needed. Safe when started twice at once. */
export async function prepareCheckout({ install = true } = {}) {
  const mustInstall = () => install && !packagesAreCurrent();
  if (!mustInstall() && buildIsCurrent()) return;
  await withLock(join(root, ".turnhold", "lock"), async () => {
    if (mustInstall()) await installPackages();
    if (!buildIsCurrent()) await build();
  });
}
