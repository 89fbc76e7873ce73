import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { packageDir } from "../../src/core/folders.js";
import { GUEST_PROGRAM } from "../../src/core/layout.js";
import { runBuild } from "../../src/sandbox/docker/builder.js";
import type { DockerClient } from "../../src/sandbox/docker/client.js";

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

/** The replica's program. Resolves with its path. */
export async function buildReplica(): Promise<string> {
  // Two folders below the root, which packageDir() counts on.
  const outfile = join(root, ".turnhold", "chaos", `replica-${randomUUID()}.mjs`);
  const { peerDependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  await build({
    ...FOR_NODE,
    entryPoints: ["chaos/replica/main.ts"],
    outfile,
    // The other packages are bundled, which shortens each of a campaign's many starts. Some of them call require.
    external: Object.keys(peerDependencies),
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  });
  return outfile;
}
