import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { GUEST_PROTOCOL_VERSION } from "../../guest/protocol/mux/frames.js";
import { type DockerClient, read } from "./client.js";

export const DEFAULT_IMAGE = "turnhold-sandbox:local";

export const IMAGE_LABELS = {
  guest: "turnhold.guest",
  protocol: "turnhold.protocol",
  harnesses: "turnhold.harnesses",
  /** The user's base, apt and pip, as JSON. */
  recipe: "turnhold.recipe",
  /** Marks the large lower part of an image, which outlasts a change of guest. */
  foundation: "turnhold.foundation",
} as const;

/** Narrow enough to be safe in a URL's path and in a Dockerfile. */
export const imageReference = z
  .string()
  .max(512)
  .regex(/^(?!.*\.\.)[a-zA-Z0-9][\w.:/@-]*$/, "expected an image name such as turnhold-sandbox:local");

const imageReply = z
  .object({
    Id: z.string(),
    Architecture: z.string(),
    Size: z.number().default(0),
    Config: z
      .object({
        Env: z.array(z.string()).nullish(),
        Labels: z.record(z.string(), z.string()).nullish(),
        Volumes: z.record(z.string(), z.unknown()).nullish(),
      })
      .nullish(),
  })
  .transform(({ Id, Architecture, Size, Config }) => ({
    id: Id,
    architecture: Architecture,
    bytes: Size,
    env: Config?.Env ?? [],
    labels: Config?.Labels ?? {},
    volumes: Object.keys(Config?.Volumes ?? {}),
  }));

export type Image = z.output<typeof imageReply>;

export async function inspectImage(
  client: DockerClient,
  name: string,
  signal?: AbortSignal,
): Promise<Image | undefined> {
  const reply = await client.call("GET", `/images/${name}/json`, { signal });
  return reply.status === 404 ? undefined : read(reply, imageReply, `inspect the image "${name}"`);
}

export function imageMissing(name: string): TurnholdError {
  return new TurnholdError(
    "image_missing",
    `Image "${name}" not found. Build it with: turnhold image build --tag ${name}`,
  );
}

/** The image for a new computer. A guest of another build is accepted as long as it speaks this protocol. */
export async function usableImage(client: DockerClient, name: string, signal?: AbortSignal): Promise<Image> {
  const image = await inspectImage(client, name, signal);
  if (!image) throw imageMissing(name);
  const protocol = image.labels[IMAGE_LABELS.protocol];
  if (!protocol) throw notOurs(name);
  if (protocol === GUEST_PROTOCOL_VERSION) return image;
  throw new TurnholdError(
    "guest_incompatible",
    `Image "${name}" was built by another version of turnhold. Build it again with: turnhold image build --tag ${name}`,
  );
}

export function notOurs(name: string): TurnholdError {
  return new TurnholdError(
    "image_missing",
    `Image "${name}" was not built by turnhold. Build one on top of it with: turnhold image build --base ${name}`,
  );
}

export async function tagImage(client: DockerClient, id: string, name: string, signal?: AbortSignal): Promise<void> {
  const [, repo = name, tag = "latest"] = /^(.*):([^/:]+)$/.exec(name) ?? [];
  const reply = await client.call("POST", `/images/${id}/tag`, { query: { repo, tag }, signal });
  read(reply, z.unknown(), `tag the image as "${name}"`);
}
