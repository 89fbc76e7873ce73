import { randomUUID } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { packageDir } from "../../src/core/folders.js";
import { GUEST_PROGRAM } from "../../src/core/layout.js";
import { runBuild } from "../../src/sandbox/docker/builder.js";
import type { DockerClient } from "../../src/sandbox/docker/client.js";
import type { Patch } from "../plan.js";

const root = packageDir();
const FOR_NODE: BuildOptions = { absWorkingDir: root, bundle: true, platform: "node", format: "esm", target: "node20" };

/** The real image with the real guest, but for the one adapter. Resolves with its tag. */
export async function buildLightImage(docker: DockerClient, realImage: string): Promise<string> {
  const swap: Plugin = {
    name: "light-harness",
    setup: (on) => on.onResolve({ filter: /\/claude-harness\.js$/ }, () => ({ path: `${root}chaos/light-harness.ts` })),
  };
  const { outputFiles } = await build({
    ...FOR_NODE,
    entryPoints: ["src/guest/main.ts"],
    plugins: [swap],
    write: false,
  });
  const id = randomUUID();
  const tag = `turnhold-chaos:${id}`;
  await runBuild(docker, {
    tag,
    // The id keeps two campaigns from sharing a layer, which the first to end would remove.
    dockerfile: [`FROM ${realImage}`, `COPY guest.mjs ${GUEST_PROGRAM}`],
    files: { "guest.mjs": Buffer.from(`${outputFiles[0]?.text}// ${id}\n`) },
  });
  return tag;
}

/** The replica's program, with the product's source as it is but for the patches. Resolves with its path. */
export async function buildReplica(patches: readonly Patch[]): Promise<string> {
  const unused = new Set(patches);
  const patch: Plugin = {
    name: "patches",
    setup: (on) =>
      on.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        const own = patches.filter(({ file }) => file === relative(root, path));
        if (own.length === 0) return undefined;
        let contents = readFileSync(path, "utf8");
        for (const one of own) {
          if (contents.includes(one.from)) unused.delete(one);
          contents = contents.replaceAll(one.from, () => one.to);
        }
        return { contents, loader: "ts" };
      }),
  };
  // Two folders below the root, which packageDir() counts on.
  const outfile = join(root, ".turnhold", "chaos", `replica-${randomUUID()}.mjs`);
  const { peerDependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  await build({
    ...FOR_NODE,
    entryPoints: ["chaos/replica/main.ts"],
    outfile,
    plugins: [patch],
    // The other packages are bundled, which shortens each of a campaign's many starts. Some of them call require.
    external: Object.keys(peerDependencies),
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  });
  for (const { file, from } of unused) {
    rmSync(outfile);
    throw new Error(`${file} no longer has the text "${from}". Bring chaos/sabotage.ts up to date.`);
  }
  return outfile;
}
