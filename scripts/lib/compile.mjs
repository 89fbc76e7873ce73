import { createHash } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { mustRun, root, step } from "./run.mjs";

const dist = join(root, "dist");
const staging = join(root, ".turnhold", "dist");
const stamp = join(root, ".turnhold", "built");

/** The files below a folder, as relative paths. */
function filesIn(folder, prefix = "") {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesIn(join(folder, entry.name), `${prefix}${entry.name}/`) : [prefix + entry.name],
  );
}

function fingerprint(files) {
  const hash = createHash("sha256");
  for (const file of files.sort()) {
    const stats = statSync(join(root, file), { throwIfNoEntry: false });
    hash.update(`${file} ${stats?.size} ${stats?.mtimeMs} ${stats?.ctimeMs}\n`);
  }
  return hash.digest("hex");
}

function inputs() {
  const sources = filesIn(join(root, "src"), "src/").filter((file) => !file.endsWith(".test.ts"));
  return fingerprint([...sources, "package.json", "package-lock.json", "tsconfig.json", "scripts/bundle-guest.mjs"]);
}

const outputs = () => fingerprint(filesIn(dist, "dist/"));

export const buildIsCurrent = () => existsSync(stamp) && readFileSync(stamp, "utf8") === inputs() + outputs();

/** Moves files in one at a time: a turnhold that is running from dist/ must never find it missing or half written. */
function publish() {
  const fresh = new Set(filesIn(staging));
  for (const file of filesIn(dist))
    if (!fresh.has(file) && !["guest.mjs", "agentcore-root.mjs"].includes(file)) rmSync(join(dist, file));
  for (const file of fresh) {
    mkdirSync(dirname(join(dist, file)), { recursive: true });
    renameSync(join(staging, file), join(dist, file));
  }
}

export function build() {
  return step("Building", async () => {
    // Taken first, so that an edit made during the build is built next time.
    const builtFrom = inputs();
    rmSync(staging, { recursive: true, force: true });
    // Checking types is `npm run typecheck`'s job, and would slow every start that follows an edit.
    await mustRun("tsc", process.execPath, ["node_modules/typescript/bin/tsc", "--noCheck", "--outDir", staging]);
    await mustRun("Bundling the guest", process.execPath, ["scripts/bundle-guest.mjs"]);
    chmodSync(join(staging, "cli", "main.js"), 0o755);
    publish();
    rmSync(staging, { recursive: true });
    writeFileSync(stamp, builtFrom + outputs());
  });
}
