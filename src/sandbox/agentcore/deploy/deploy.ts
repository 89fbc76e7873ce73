import { TurnholdError } from "../../../core/errors.js";
import { parse } from "../../../core/parse.js";
import type { BuildProgress } from "../../docker/builder.js";
import { DockerClient } from "../../docker/client.js";
import type { Cpu } from "../../docker/harness-staging.js";
import { buildImage, cpuOf, parseRecipe } from "../../docker/image.js";
import { usableImage } from "../../docker/image-labels.js";
import { addRootServer } from "../image.js";
import { type AwsAccount, openAccount } from "./account.js";
import { describePlan, describePolicies, makePlan, type Plan } from "./plan.js";
import { repositoryName } from "./policies.js";
import { createRepository, pushImage } from "./repository.js";
import { writeRole } from "./role.js";
import { writeRuntime } from "./runtime.js";
import { type DeploySettings, deploySchema } from "./settings.js";

const MAX_IMAGE_BYTES = 2 * 2 ** 30;

async function build(
  docker: DockerClient,
  settings: DeploySettings,
  cpu: Cpu,
  progress: BuildProgress,
): Promise<string> {
  const { name, image, base, apt, pip } = settings;
  const from = image ?? `turnhold-agentcore:${name}-sandbox`;
  if (!image) await buildImage({ tag: from, cpu, base, apt, pip, ...progress });
  const { architecture, bytes } = await usableImage(docker, from, progress.signal);
  if (cpuOf(architecture) !== cpu) {
    const message = `The image "${from}" is ${architecture} and the runtime is ${cpu}. Leave out --image, or set --arch.`;
    throw new TurnholdError("invalid_settings", message);
  }
  if (bytes > MAX_IMAGE_BYTES) {
    const size = `${(bytes / 2 ** 30).toFixed(2)} GiB`;
    progress.onProgress?.(`The image is ${size} unpacked. AgentCore may refuse it: its limit is 2 GB.`);
  }
  return addRootServer(docker, { from, tag: `turnhold-agentcore:${name}`, ...progress });
}

async function apply(
  account: AwsAccount,
  settings: DeploySettings,
  plan: Plan,
  progress: BuildProgress,
): Promise<string> {
  const { name } = settings;
  const { cpu, role, spec, existing } = plan;
  const docker = await DockerClient.open(undefined, progress.signal);
  try {
    // First, so that a build that fails leaves nothing in the account.
    const imageId = await build(docker, settings, cpu, progress);
    const repository = repositoryName(name);
    const uri = plan.repositoryUri ?? (await createRepository(account, repository));
    // Before the push, which gives the role time to become known.
    if (role) await writeRole(account, name, role);
    const containerUri = await pushImage(account, docker, { imageId, name: repository, uri }, progress);
    const roleIsFresh = role === "create" || role === "update";
    return await writeRuntime(account, { name, cpu, spec, containerUri, existing, roleIsFresh }, progress);
  } finally {
    docker.close();
  }
}

/** Resolves with the runtime's ARN, or for a dry run with the plan and the policies. Safe to repeat, and to interrupt. */
export async function deploy(options: object, progress: BuildProgress): Promise<string> {
  const settings = parse(deploySchema, options, "invalid_settings", "Cannot deploy");
  parseRecipe(settings);
  const opened = await openAccount(settings.region, settings.dryRun ?? false);
  const account = "accountId" in opened ? opened : undefined;
  if (!account) progress.onProgress?.("No AWS credentials were found, so this is the plan for an empty account.");
  const plan = await makePlan(settings, { partition: "aws", accountId: "ACCOUNT", ...opened }, account);
  if (!account || settings.dryRun) return `${describePlan(settings, plan)}\n\n${describePolicies(settings, plan)}`;
  progress.onProgress?.(describePlan(settings, plan));
  return apply(account, settings, plan, progress);
}
