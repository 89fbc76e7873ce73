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

const sourcesIn = (folder) => filesIn(join(root, folder), `${folder}/`).filter((file) => !file.endsWith(".test.ts"));
const SETTINGS = ["package.json", "package-lock.json", "tsconfig.json"];
const BUNDLES = ["guest.mjs", "agentcore-root.mjs"];
/** The reference's own package has no such file, and this one is from the same repository. */
const SCALAR_LICENSE = "node_modules/@scalar/types/LICENSE";

/** Each part is built again only when its own inputs have changed, or someone else has touched its output. */
const PARTS = {
  code: {
    inputs: () => [...sourcesIn("src"), ...SETTINGS, "scripts/bundle-guest.mjs"],
    owns: (file) => !/^(console|docs)\//.test(file),
    async make(staging) {
      // Checking types is `npm run typecheck`'s job, and would slow every start that follows an edit.
      await mustRun("tsc", process.execPath, ["node_modules/typescript/bin/tsc", "--noCheck", "--outDir", staging]);
      await mustRun("Bundling the guest", process.execPath, ["scripts/bundle-guest.mjs"]);
      chmodSync(join(staging, "cli", "main.js"), 0o755);
    },
  },
  console: {
    inputs: () => [...["console", "src/client", "src/core", "src/wire"].flatMap(sourcesIn), ...SETTINGS],
    owns: (file) => file.startsWith("console/"),
    async make(staging) {
      const config = "console/vite.config.ts";
      if (!existsSync(join(root, config))) return;
      const args = ["build", "--config", config, "--logLevel", "warn", "--outDir", join(staging, "console")];
      await mustRun("Vite", process.execPath, ["node_modules/vite/bin/vite.js", ...args]);
    },
  },
  // Only Scalar's bundle goes into the package: as a dependency, it would bring hundreds of others.
  docs: {
    inputs: () => ["package-lock.json", SCALAR_LICENSE],
    owns: (file) => file.startsWith("docs/"),
    make(staging) {
      const bundle = readFileSync(join(root, "node_modules/@scalar/api-reference/dist/browser/standalone.js"), "utf8");
      const notice = `/*!\n${readFileSync(join(root, SCALAR_LICENSE), "utf8")}*/\n`;
      mkdirSync(join(staging, "docs"));
      writeFileSync(join(staging, "docs", "scalar.js"), notice + bundle.replace(/\/\/# sourceMappingURL=\S+\s*$/, ""));
    },
  },
};

const stampOf = (name) => join(root, ".turnhold", `built-${name}`);
const outputsOf = (part) => filesIn(dist).filter(part.owns);
const outputPrint = (part) => fingerprint(outputsOf(part).map((file) => `dist/${file}`));

function isCurrent(name) {
  const part = PARTS[name];
  if (!existsSync(stampOf(name))) return false;
  return readFileSync(stampOf(name), "utf8") === fingerprint(part.inputs()) + outputPrint(part);
}

export const buildIsCurrent = () => Object.keys(PARTS).every(isCurrent);

/** Moves files in one at a time: a turnhold that is running from dist/ must never find it missing or half written. */
function publish(part, staging) {
  const fresh = new Set(filesIn(staging));
  for (const file of fresh) {
    mkdirSync(dirname(join(dist, file)), { recursive: true });
    renameSync(join(staging, file), join(dist, file));
  }
  for (const file of outputsOf(part)) if (!fresh.has(file) && !BUNDLES.includes(file)) rmSync(join(dist, file));
}

export async function buildPart(name) {
  if (isCurrent(name)) return;
  const part = PARTS[name];
  const staging = join(root, ".turnhold", `dist-${name}`);
  // Taken first, so that an edit made during the build is built next time.
  const builtFrom = fingerprint(part.inputs());
  rmSync(staging, { recursive: true, force: true });
  mkdirSync(staging, { recursive: true });
  await part.make(staging);
  publish(part, staging);
  rmSync(staging, { recursive: true });
  writeFileSync(stampOf(name), builtFrom + outputPrint(part));
}

export function build() {
  return step("Building", async () => {
    for (const name of Object.keys(PARTS)) await buildPart(name);
  });
}
