import { z } from "zod";

export interface S3Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  /** When a function that gave these is to be asked again. */
  expiration?: Date;
}

/**
 * @example
 * const options: S3CheckpointStoreOptions = { bucket: "checkpoints", endpoint: "http://minio:9000" };
 */
export interface S3CheckpointStoreOptions {
  /** It must exist. Packs are recorded by bucket and prefix, so keep both the same. */
  bucket: string;
  /** A folder in the bucket, such as `"turnhold/production"`. Default: none. */
  prefix?: string;
  /** Default: as the AWS SDK finds it. With an endpoint, AWS_REGION or else `"us-east-1"`. */
  region?: string;
  /** For another service than AWS. Default: AWS_ENDPOINT_URL_S3, then AWS_ENDPOINT_URL. */
  endpoint?: string;
  /** Puts the bucket in the URL's path and not in its host name. Default: true with an endpoint. */
  forcePathStyle?: boolean;
  /** Default: as the AWS SDK finds them, in the environment, a profile or the machine's role. */
  credentials?: S3Credentials | (() => Promise<S3Credentials>);
  /** How long a request may be silent before it is made again. Default 30. */
  idleTimeoutSeconds?: number;
}

const keys = z.looseObject({ accessKeyId: z.string().min(1), secretAccessKey: z.string().min(1) });

/** @internal */
export const s3OptionsSchema = z.strictObject({
  bucket: z
    .string()
    .regex(/^[a-z\d][\w.-]{1,253}[a-z\d]$/i, "must be a bucket's name alone, with no s3:// and no path"),
  prefix: z
    .string()
    .max(512)
    .transform((prefix) => prefix.split("/").filter(Boolean))
    .refine(
      (folders) => folders.every((folder) => /^(?!\.\.?$)[\w.=-]+$/.test(folder)),
      "must be names of letters, digits and _ . = - with slashes between them",
    )
    .default([]),
  region: z.string().min(1).optional(),
  endpoint: z.url({ protocol: /^https?$/, error: "must be an http:// or https:// URL" }).optional(),
  forcePathStyle: z.boolean().optional(),
  credentials: z
    .custom<NonNullable<S3CheckpointStoreOptions["credentials"]>>(
      (value) => typeof value === "function" || keys.safeParse(value).success,
      "must be { accessKeyId, secretAccessKey }, or an async function that gives them",
    )
    .optional(),
  idleTimeoutSeconds: z.number().positive().max(3600).default(30),
});

/** @internal */
export type S3Settings = z.output<typeof s3OptionsSchema>;
