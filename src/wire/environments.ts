import { z } from "zod";
import type { PreparedEnvironment } from "../core/environment.js";
import { idSchema } from "../core/ids.js";
import { frameSchema } from "./event-schemas.js";
import { errorCodeSchema, flagField, isoSchema, pagingFields, storedObjectSchema } from "./fields.js";
import { workspaceWithoutArchiveSchema } from "./media.js";
import { runFormSchema } from "./run-requests.js";

export const environmentSchema = z
  .object({
    environment_id: z.string(),
    agent_id: z.string(),
    user_id: z
      .string()
      .optional()
      .describe("Whose sessions start from it. Absent with scope, and for runs with no user"),
    scope: z.string().optional().describe("Who shares it, as the operator's workspaces.cacheScope named them"),
    repository: z.string().describe("The repository's URL"),
    ref: z.string().optional().describe("What the operator had it built from. Absent for the default branch"),
    setup: z.string().optional().describe("The set-up command"),
    status: z
      .enum(["building", "ready", "failed"])
      .describe("One that is being rebuilt is listed twice: as ready and as building"),
    run_id: z.string().describe("The run that builds it"),
    commit: z.string().optional().describe("The commit that it has, once it is ready"),
    size_bytes: z.int().optional(),
    error: z.string().optional().describe("Why its build failed"),
    error_type: errorCodeSchema.optional(),
    created_at: isoSchema,
    built_at: isoSchema.optional().describe("When it became ready"),
    used_at: isoSchema.optional().describe("When a session last started from it"),
  })
  .meta({ id: "Environment" });

/**
 * @example
 * const ready = (await client.environments.list()).data.filter(({ status }) => status === "ready");
 */
export type WireEnvironment = z.infer<typeof environmentSchema>;

export const environmentQuerySchema = z.object({
  agent_id: idSchema.optional().describe("Only this agent's"),
  user_id: idSchema.optional().describe("Only this user's own. A caller who is no operator replaces it"),
  ...pagingFields({ maxLimit: 100, defaultLimit: 20 }),
});

const { user_id, version, factory_input } = runFormSchema.shape;

export const prepareRequestSchema = z.strictObject({
  workspace: workspaceWithoutArchiveSchema
    .required({ repository: true })
    .describe("As the sessions will give it. Only an operator may give a ref"),
  user_id,
  metadata: storedObjectSchema.optional().describe("Shown to the operator's rules, as a run's is"),
  version,
  factory_input: factory_input.describe("What a factory builds the agent from"),
  stream: flagField
    .default(false)
    .describe("Answer with the build's calls and progress, and then the frame environment"),
  background: flagField.default(false).describe("Answer at once, without waiting for the build"),
});

const lastFrameSchema = z
  .object({ event: z.literal("environment"), environment: environmentSchema.describe("As its build left it") })
  .meta({ id: "environment_frame" });

export const prepareFrameSchema = z.union([frameSchema, lastFrameSchema]);

export type EnvironmentFrame = z.infer<typeof lastFrameSchema>;

export function wireEnvironment(environment: PreparedEnvironment): WireEnvironment {
  const { scope, repository, ref, setup, status, commit, error } = environment;
  return {
    environment_id: environment.environmentId,
    agent_id: environment.agentId,
    user_id: environment.userId,
    ...{ scope, repository, ref, setup, status },
    run_id: environment.runId,
    commit,
    size_bytes: environment.sizeBytes,
    error: error?.message,
    error_type: error?.code,
    created_at: environment.createdAt.toISOString(),
    built_at: environment.builtAt?.toISOString(),
    used_at: environment.usedAt?.toISOString(),
  };
}
