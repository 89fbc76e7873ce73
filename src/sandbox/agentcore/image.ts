import { basename, join } from "node:path";
import { packageDir } from "../../core/folders.js";
import { PROGRAM_DIR } from "../../core/layout.js";
import { type BuildProgress, runBuild } from "../docker/builder.js";
import type { DockerClient } from "../docker/client.js";
import { cpuOf, labelStep, platformOf, readBundle } from "../docker/image.js";
import { usableImage } from "../docker/image-labels.js";
import { INTERPRETER } from "../programs.js";
import { IMAGE_ENV_FILE, ROOT_PROGRAM, WIRE_VERSION } from "./wire.js";

const WIRE_LABEL = "turnhold.agentcore";

/** Builds a runtime's image, which is a sandbox image with the root server on top. Resolves with its id. */
export async function addRootServer(
  client: DockerClient,
  { from, tag, ...progress }: { from: string; tag: string } & BuildProgress,
): Promise<string> {
  const sandbox = await usableImage(client, from, progress.signal);
  const cpu = cpuOf(sandbox.architecture);
  const bundle = join(packageDir(), "dist", "agentcore-root.mjs");
  // The shell stays as pid 1 and reaps orphans, which Node does not.
  const entryPoint = ["/bin/sh", "-c", `${INTERPRETER} ${ROOT_PROGRAM}; exit $?`];
  return runBuild(client, {
    dockerfile: [
      `FROM ${sandbox.id}`,
      labelStep({ [WIRE_LABEL]: WIRE_VERSION }),
      // By number: with a name, the service refuses an image of many layers.
      "USER 0:0",
      "EXPOSE 8080",
      "HEALTHCHECK NONE",
      `ENTRYPOINT ${JSON.stringify(entryPoint)}`,
      `COPY program ${PROGRAM_DIR}`,
    ],
    files: {
      [`program/${basename(IMAGE_ENV_FILE)}`]: Buffer.from(JSON.stringify(sandbox.env)),
      [`program/${basename(ROOT_PROGRAM)}`]: await readBundle("root server", bundle),
    },
    platform: cpu && platformOf(cpu),
    tag,
    ...progress,
  });
}
