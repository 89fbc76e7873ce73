import { z } from "zod";
import { type SandboxOptions, sandboxOptionsShape } from "../limits.js";

/** As the AWS SDK has them. */
export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

/**
 * @example
 * const options: AgentCoreSandboxOptions = { runtimeArn: process.env.RUNTIME_ARN, maxCallsPerSecond: 25 };
 */
export interface AgentCoreSandboxOptions extends SandboxOptions {
  /** What `turnhold agentcore deploy` printed. It also gives the region. */
  runtimeArn: string;
  /** The name of the runtime's endpoint. Default `"DEFAULT"`, which follows each deployment. */
  qualifier?: string;
  /** Default: the AWS SDK's own search, through the environment, profiles and the machine's role. */
  credentials?: AwsCredentials | (() => Promise<AwsCredentials>);
  /** The service's URL, such as that of a VPC endpoint. Default: the region's. */
  endpoint?: string;
  /** For all of this sandbox's computers together. Default 200. It slows down by itself when AWS throttles it. */
  maxCallsPerSecond?: number;
}

const RUNTIME_ARN = /^arn:aws[a-z-]*:bedrock-agentcore:[a-z0-9-]+:\d{12}:runtime\/[\w-]+$/;
const ARN_EXAMPLE = "arn:aws:bedrock-agentcore:REGION:ACCOUNT:runtime/ID";
const notAnArn = `must be what \`turnhold agentcore deploy\` printed: ${ARN_EXAMPLE}`;

function isCredentials(value: unknown): boolean {
  const { accessKeyId, secretAccessKey } = (value ?? {}) as Partial<AwsCredentials>;
  return typeof value === "function" || [accessKeyId, secretAccessKey].every((key) => key && typeof key === "string");
}

/** @internal */
export const agentCoreOptionsSchema = z.strictObject({
  ...sandboxOptionsShape,
  runtimeArn: z.string(notAnArn).trim().regex(RUNTIME_ARN, notAnArn),
  qualifier: z
    .string()
    .regex(/^[A-Za-z]\w{0,47}$/, "must be the name of an endpoint of the runtime")
    .default("DEFAULT"),
  credentials: z
    .custom<AgentCoreSandboxOptions["credentials"]>(
      isCredentials,
      "needs accessKeyId and secretAccessKey, or a function",
    )
    .optional(),
  endpoint: z.url({ protocol: /^https?$/, error: "must be a URL that begins with https:// or http://" }).optional(),
  maxCallsPerSecond: z.number().min(5, "must be at least 5, or a turn could not keep its computer").default(200),
});

/** @internal How a runtime is reached. */
export type RuntimeAccess = Omit<z.output<typeof agentCoreOptionsSchema>, keyof SandboxOptions>;
