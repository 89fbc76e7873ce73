import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { z } from "zod";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { guestBundlePath } from "../../core/folders.js";
import { GUEST_PROGRAM } from "../../core/layout.js";
import { parse } from "../../core/parse.js";
import { GUEST_PROTOCOL_VERSION } from "../../guest/protocol/mux/frames.js";
import { HARNESS_KINDS, HARNESSES } from "../../harness/definitions.js";
import { PACKAGES_DIR } from "../programs.js";
import { BASE_SETUP } from "./base-setup.js";
import { type BuildProgress, pullImage, runBuild } from "./builder.js";
import { DockerClient, read } from "./client.js";
import { describeEngine } from "./engine-info.js";
import { type Cpu, stageHarnesses } from "./harness-staging.js";
import { IMAGE_LABELS, imageMissing, imageReference, inspectImage, notOurs, tagImage } from "./image-labels.js";
import { tryBase, tryImage } from "./image-trial.js";

const DEFAULT_BASE = "node:22-bookworm-slim";
/** The same image under a name for each CPU. To pull another CPU's under the usual name would replace the engine's own. */
const FOREIGN_BASES = { x64: `amd64/${DEFAULT_BASE}`, arm64: `arm64v8/${DEFAULT_BASE}` };
const DEFAULT_APT = [
  ...["build-essential", "ca-certificates", "curl", "git", "procps"],
  // Claude Code reads the pages of a PDF with pdftoppm.
  "poppler-utils",
  // With the headers, for a package that has no wheel.
  ...["python3", "python3-dev", "python3-pip", "python3-venv", "python-is-python3"],
];
const CPUS: Record<string, Cpu> = { x86_64: "x64", amd64: "x64", aarch64: "arm64", arm64: "arm64" };
const PACKAGES = HARNESS_KINDS.map((kind) => HARNESSES[kind].package)
  .map(({ name, version }) => `${name}@${version}`)
  .join(" ");

// These names go into a shell command inside single quotes: no quote, no space, and no leading dash.
const aptPackage = z.string().regex(/^[a-z0-9][a-z0-9+.-]+(:[a-z0-9]+)?(=[\w.+:~*-]+)?$/, {
  error: ({ input }) => `${JSON.stringify(input)} is not a Debian package, such as jq or jq=1.6-2.1`,
});
const pipPackage = z.string().regex(/^[A-Za-z0-9][\w.-]*(\[[\w.,-]+\])?(([=!~]=|[<>]=?)[\w.*+!-]+,?)*$/, {
  error: ({ input }) => `${JSON.stringify(input)} is not a Python requirement, such as pandas or pandas>=2,<3`,
});
const recipeSchema = z.object({
  /** Default: the engine's own. Another needs emulation on the engine. */
  cpu: z.enum(["x64", "arm64"]).optional(),
  base: imageReference.optional(),
  apt: z.array(aptPackage).default([]),
  pip: z.array(pipPackage).default([]),
});
const tagSchema = z.object({
  tag: imageReference.regex(/^[^A-Z@]+(:[\w.-]+)?$/, "expected a lower-case name with no digest"),
});

type Recipe = z.output<typeof recipeSchema>;

interface ImageTarget extends BuildProgress {
  tag: string;
  host?: string;
}

export type BuildImageOptions = ImageTarget & z.input<typeof recipeSchema>;

export const cpuOf = (architecture: string): Cpu | undefined => CPUS[architecture];
export const platformOf = (cpu: Cpu): string => `linux/${cpu === "x64" ? "amd64" : cpu}`;

/** Throws what {@link buildImage} would for these options, without asking an engine. */
export function parseRecipe(options: z.input<typeof recipeSchema>): Recipe {
  return parse(recipeSchema, options, "invalid_settings", "Invalid image settings");
}

/** Builds a sandbox image on the engine, and proves that it is there and that Node starts. */
export async function buildImage(options: BuildImageOptions): Promise<void> {
  const recipe = parseRecipe(options);
  await withEngine(options, (client) => build(client, recipe, options));
}

/** Builds an image again for this version of turnhold, with the base and packages that it was built with. */
export async function rebuildImage(target: ImageTarget): Promise<void> {
  await withEngine(target, async (client) => {
    const image = await inspectImage(client, target.tag, target.signal);
    if (!image) throw imageMissing(target.tag);
    const recorded = image.labels[IMAGE_LABELS.recipe];
    if (!recorded) throw notOurs(target.tag);
    const subject = `The labels of the image "${target.tag}" are damaged`;
    await build(client, parse(recipeSchema, JSON.parse(recorded), "image_build_failed", subject), target);
  });
}

/** An image is outdated when its guest or its harnesses are not this installation's. */
export function imageState(target: ImageTarget): Promise<"missing" | "outdated" | "current"> {
  return withEngine(target, async (client) => {
    const image = await inspectImage(client, target.tag, target.signal);
    if (!image) return "missing";
    const wanted = Object.entries(versionLabels(await readBundle("guest", guestBundlePath())));
    return wanted.every(([name, value]) => image.labels[name] === value) ? "current" : "outdated";
  });
}

async function withEngine<Result>(
  target: ImageTarget,
  use: (client: DockerClient) => Promise<Result>,
): Promise<Result> {
  parse(tagSchema, target, "invalid_settings", "Invalid image settings");
  const client = await DockerClient.open(target.host, target.signal);
  return use(client).finally(() => client.close());
}

async function build(client: DockerClient, recipe: Recipe, target: ImageTarget): Promise<void> {
  const { tag, onProgress, signal } = target;
  if (recipe.base === tag) {
    throw new TurnholdError("invalid_settings", `The image would replace its own base, "${tag}". Choose another tag.`);
  }
  const guest = await readBundle("guest", guestBundlePath());
  const labels = {
    ...versionLabels(guest),
    [IMAGE_LABELS.recipe]: JSON.stringify(recipe),
    [IMAGE_LABELS.foundation]: "",
  };
  // A build of its own, so that a new guest does not send the engine 700 MB of harnesses again.
  const foundation = await foundationFor(client, recipe, target);
  const id = await runBuild(client, {
    dockerfile: [`FROM ${foundation}`, labelStep(labels), `COPY guest.mjs ${GUEST_PROGRAM}`],
    files: { "guest.mjs": guest },
    platform: recipe.cpu && platformOf(recipe.cpu),
    onProgress,
    signal,
  });

  // Tagged last: a build that fails leaves the tag on the image that worked.
  onProgress?.("Checking the image");
  await tryImage(client, id, signal);
  await tagImage(client, id, tag, signal);
  const loaded = await inspectImage(client, tag, signal);
  if (loaded?.labels[IMAGE_LABELS.guest] !== hash("sha256", guest)) {
    throw new TurnholdError(
      "image_build_failed",
      `The engine does not have "${tag}" after building it. Build it again.`,
    );
  }
}

/** The base, the packages and the harnesses: found by label if they were built before. */
async function foundationFor(client: DockerClient, recipe: Recipe, progress: BuildProgress): Promise<string> {
  const { onProgress, signal } = progress;
  const { Architecture } = await describeEngine(client, signal);
  const cpu = recipe.cpu ?? CPUS[Architecture];
  const platform = recipe.cpu && platformOf(recipe.cpu);
  const baseName = recipe.base ?? (cpu && cpu !== CPUS[Architecture] ? FOREIGN_BASES[cpu] : DEFAULT_BASE);
  if (!(await inspectImage(client, baseName, signal))) await pullImage(client, baseName, progress, platform);
  const base = await inspectImage(client, baseName, signal);
  if (!base)
    throw new TurnholdError("image_build_failed", `The base is not on the engine. Run: docker pull ${baseName}`);

  if (!cpu || CPUS[base.architecture] !== cpu) {
    const problem = platform
      ? `The base "${baseName}" is ${base.architecture}. Give one for ${platform}.`
      : `The engine is ${Architecture} and the base "${baseName}" is ${base.architecture}. Both must be amd64, or both arm64.`;
    throw new TurnholdError("image_build_failed", problem);
  }

  const installs = installSteps(recipe);
  const key = hash("sha256", JSON.stringify([base.id, installs, BASE_SETUP, PACKAGES]));
  const filters = JSON.stringify({ label: [`${IMAGE_LABELS.foundation}=${key}`] });
  const listed = await client.call("GET", "/images/json", { query: { all: "1", filters }, signal });
  const [built] = read(listed, z.array(z.object({ Id: z.string() })), "list its images");
  if (built) return built.Id;

  await tryBase(client, baseName, signal);
  const packages = Object.entries(await stageHarnesses(cpu, progress));
  onProgress?.("Sending the harnesses to the engine");
  return runBuild(client, {
    dockerfile: [
      `FROM ${base.id}`,
      "USER 0:0",
      ...installs,
      "COPY setup.sh /",
      "RUN sh /setup.sh && rm /setup.sh",
      `COPY packages ${PACKAGES_DIR}`,
      labelStep({ [IMAGE_LABELS.foundation]: key }),
    ],
    files: {
      "setup.sh": Buffer.from(BASE_SETUP),
      ...Object.fromEntries(packages.map(([name, dir]) => [`packages/${name}`, dir])),
    },
    network: installs.length > 0,
    platform,
    onProgress,
    signal,
  });
}

function installSteps({ base, apt, pip }: Recipe): string[] {
  const quoted = (names: string[]): string => names.map((name) => `'${name}'`).join(" ");
  const debs = base ? apt : [...DEFAULT_APT, ...apt];
  const commands: string[] = [];
  if (debs.length > 0) {
    const install = `DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${quoted(debs)}`;
    commands.push("apt-get update", install, "rm -rf /var/lib/apt/lists/*");
  }
  if (pip.length > 0) commands.push(`PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir ${quoted(pip)}`);
  return commands.length > 0 ? [`RUN ${commands.join(" && ")}`] : [];
}

export function labelStep(labels: Record<string, string>): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `LABEL ${pairs.join(" ")}`;
}

export function versionLabels(guest: Buffer): Record<string, string> {
  return {
    [IMAGE_LABELS.guest]: hash("sha256", guest),
    [IMAGE_LABELS.protocol]: GUEST_PROTOCOL_VERSION,
    [IMAGE_LABELS.harnesses]: PACKAGES,
  };
}

export function readBundle(what: string, path: string): Promise<Buffer> {
  return readFile(path).catch((error: unknown) => {
    throw new TurnholdError("dependency_missing", `The ${what} is not built (${messageOf(error)}). Run: npm run build`);
  });
}
