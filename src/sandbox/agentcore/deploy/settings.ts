import { z } from "zod";
import { imageReference } from "../../docker/image-labels.js";

const seconds = z
  .int("must be a whole number of seconds")
  .min(60, "must be at least 60")
  .max(28_800, "must be at most 28800, which is 8 hours");
const idsOf = (prefix: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z
    .array(z.string().regex(new RegExp(`^${prefix}-[0-9a-zA-Z]{8,17}$`), `must be ids such as ${prefix}-0a1b2c3d`))
    .min(1)
    .max(16)
    .optional();

/** What is left out stays as the runtime has it, or for a new one takes its default. */
export const deploySchema = z
  .object({
    // It goes into the names of a runtime, a role and a repository, and has to suit all three.
    name: z
      .string()
      .max(32)
      .regex(
        /^[a-z][a-z0-9]*(_[a-z0-9]+)*$/,
        "must be lower-case letters, digits and single underscores, with no hyphen",
      ),
    region: z
      .string()
      .regex(/^[a-z]+(-[a-z]+)+-\d+$/, "must be a region such as us-east-1")
      .optional(),
    arch: z.enum(["arm64", "x64"]).optional(),
    platformVersion: z.enum(["V1", "V2"]).optional(),
    image: imageReference.optional(),
    base: z.string().optional(),
    apt: z.array(z.string()).optional(),
    pip: z.array(z.string()).optional(),
    roleArn: z
      .string()
      .regex(/^arn:aws[a-z-]*:iam::\d{12}:role\/.+$/, "must be the ARN of a role")
      .optional(),
    idleTimeout: seconds.optional(),
    maxLifetime: seconds.optional(),
    subnets: idsOf("subnet"),
    securityGroups: idsOf("sg"),
    public: z.boolean().optional(),
    dryRun: z.boolean().optional(),
  })
  .refine(({ subnets, securityGroups }) => !subnets === !securityGroups, "give both --subnets and --security-groups")
  .refine((flags) => !(flags.public && flags.subnets), "give --public or --subnets, not both")
  .refine(
    ({ image, base, apt, pip }) => !image || !(base || apt || pip),
    "--image is already built, so it takes no --base, --apt or --pip",
  );

export type DeploySettings = z.output<typeof deploySchema>;
