import { messageOf, TurnholdError } from "../../../core/errors.js";
import { type BuildProgress, follow } from "../../docker/builder.js";
import type { DockerClient } from "../../docker/client.js";
import { tagImage } from "../../docker/image-labels.js";
import { type AwsAccount, asking } from "./account.js";

const PUSH_ACTIONS =
  "BatchCheckLayerAvailability, InitiateLayerUpload, UploadLayerPart, CompleteLayerUpload and PutImage";

/** The repository's address, if it exists. */
export async function findRepository({ ecr }: AwsAccount, name: string): Promise<string | undefined> {
  const found = await asking("ecr:DescribeRepositories", ecr.describeRepositories({ repositoryNames: [name] }), [
    "RepositoryNotFoundException",
  ]);
  return found?.repositories?.[0]?.repositoryUri;
}

export async function createRepository({ ecr }: AwsAccount, repositoryName: string): Promise<string> {
  const creating = ecr.createRepository({ repositoryName, imageTagMutability: "IMMUTABLE" });
  return String((await asking("ecr:CreateRepository", creating)).repository?.repositoryUri);
}

/** Pushes an image under a tag made of its id, unless that is there already. Resolves with its address. */
export async function pushImage(
  { ecr }: AwsAccount,
  docker: DockerClient,
  { imageId, name, uri }: { imageId: string; name: string; uri: string },
  progress: BuildProgress,
): Promise<string> {
  const { onProgress, signal } = progress;
  const tag = imageId.replace("sha256:", "").slice(0, 32);
  const address = `${uri}:${tag}`;
  const looking = ecr.describeImages({ repositoryName: name, imageIds: [{ imageTag: tag }] });
  if (await asking("ecr:DescribeImages", looking, ["ImageNotFoundException"])) {
    onProgress?.(`${address} is already pushed`);
    return address;
  }

  const { authorizationData } = await asking("ecr:GetAuthorizationToken", ecr.getAuthorizationToken({}));
  const token = Buffer.from(authorizationData?.[0]?.authorizationToken ?? "", "base64").toString();
  // For this one request, so that no login is left in Docker's files.
  const login = { username: "AWS", password: token.replace(/^AWS:/, ""), serveraddress: uri.split("/")[0] };
  const encoded = Buffer.from(JSON.stringify(login)).toString("base64").replaceAll("+", "-").replaceAll("/", "_");

  onProgress?.(`Pushing ${address}`);
  await tagImage(docker, imageId, address, signal);
  try {
    const options = { query: { tag }, headers: { "x-registry-auth": encoded }, signal };
    await follow(await docker.stream(`/images/${uri}/push`, options), progress);
    return address;
  } catch (error) {
    signal?.throwIfAborted();
    throw new TurnholdError(
      "sandbox_unavailable",
      `The image could not be pushed (${messageOf(error).split("\n")[0]}). ` +
        `Check that the Docker engine can reach ECR, and allow ecr:${PUSH_ACTIONS} on ${name}.`,
      { cause: error },
    );
  } finally {
    await docker.call("DELETE", `/images/${address}`).catch(() => {});
  }
}
