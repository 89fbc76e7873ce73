import { z } from "zod";
import type { OfferedChoices } from "../core/choices.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { ComponentType } from "../core/run.js";
import { offeredChoicesSchema, wireOfferedChoices } from "./choices.js";
import { isoSchema, objectSchema } from "./fields.js";
import { type RunLimits, runLimitsSchema } from "./run-limits.js";
import { snakeKeys } from "./run-parts.js";

/** AgentOS can have several databases, and names them. Here there is one. */
export const DATABASE_ID = "postgres";
/** The AgentOS release whose API this is. */
export const AGNO_VERSION = "3.1.4";
const SESSION_TABLE = "sessions";

export const healthSchema = z.object({ status: z.literal("ok"), instantiated_at: isoSchema });

export const infoSchema = z
  .object({
    os_id: z.string(),
    name: z.string().optional(),
    os_version: z.string().describe("turnhold's version"),
    agno_version: z.string().describe("The AgentOS release whose API this is"),
    agent_count: z.int(),
    team_count: z.int(),
    workflow_count: z.int(),
    mcp: z.object({ enabled: z.boolean() }),
    auth_mode: z.enum(["none", "security_key", "jwt", "custom"]),
  })
  .meta({ id: "Info" });

/** Every scope but the admin's. */
export const SCOPES = [
  ...["agents:read", "agents:run", "teams:read", "teams:run", "workflows:read", "workflows:run"],
  ...["sessions:read", "sessions:write", "sessions:delete", "sessions:exec"],
  ...["components:read", "components:write", "components:delete", "config:read"],
] as const;

export const callerSchema = z
  .object({
    user_id: z.string().nullable().describe("The user that the credentials name, or null if they name none."),
    session_id: z
      .string()
      .nullable()
      .describe("The session that the credentials send every new run to, or null if the request chooses."),
    admin: z.boolean().describe("Whether the caller may use every route, on every user's data."),
    grants: z
      .record(z.enum(SCOPES), z.union([z.literal("all"), z.array(z.string())]))
      .describe('For each scope, "all" or the ids that the caller has it for, which may be none.'),
    max_body_bytes: z.int().describe("The largest request body that the server takes, apart from an upload."),
  })
  .meta({ id: "Caller" });

/**
 * @example
 * const me: CallerInfo = await client.me();
 */
export type CallerInfo = z.output<typeof callerSchema>;

const agentEntrySchema = z.object({
  id: z.string(),
  name: z.string(),
  description: z.string().optional(),
  db_id: z.string(),
  metadata: z.object({ framework: z.string(), sandboxed: z.boolean() }),
});

const described = {
  ...agentEntrySchema.shape,
  is_factory: z.boolean().describe("It is built for each run, from factory_input"),
  is_component: z.boolean().describe("It is stored in the database"),
  factory_input_schema: objectSchema.optional(),
  limits: runLimitsSchema.optional().describe("What it can be sent. Absent if that is known only once it is built."),
  choices: offeredChoicesSchema.optional(),
  steerable: z
    .boolean()
    .optional()
    .describe("Whether its runs read a message while they work. Absent if that is known only once it is built"),
  current_version: z.int().optional(),
  stage: z.string().optional(),
  sessions: z.object({ session_table: z.string() }),
};

const labelSchema = z.object({ name: z.string(), model: z.string(), provider: z.string() });

export const agentSchema = z.object({ ...described, model: labelSchema }).meta({ id: "Agent" });

export const teamSchema = z
  .object({
    ...described,
    model: labelSchema,
    mode: z.string(),
    members: z.array(objectSchema).describe("Each an Agent, a Team or a Workflow"),
  })
  .meta({ id: "Team" });

export const workflowSchema = z
  .object({
    ...described,
    steps: z.array(objectSchema).describe("Each with name and type, and its agent_id or its own steps"),
  })
  .meta({ id: "Workflow" });

export const COMPONENT_SCHEMAS = { agent: agentSchema, team: teamSchema, workflow: workflowSchema };

const modelSchema = z.object({ id: z.string(), provider: z.string() });

export const configSchema = z
  .object({
    os_id: z.string(),
    name: z.string().optional(),
    description: z.string().optional(),
    os_database: z.string(),
    databases: z.array(z.string()),
    agents: z.array(agentEntrySchema.extend({ model: modelSchema })),
    teams: z.array(agentEntrySchema.extend({ model: modelSchema })),
    workflows: z.array(agentEntrySchema),
    interfaces: z.array(objectSchema),
    session: z.object({
      dbs: z.array(
        z.object({
          db_id: z.string(),
          domain_config: z.object({ display_name: z.string() }),
          tables: z.array(z.string()),
        }),
      ),
    }),
    queue: z
      .looseObject({ durable: z.boolean(), queue_per_session: z.boolean() })
      .describe("Every queue setting as it is in effect, in snake_case"),
  })
  .meta({ id: "Config" });

/** What discovery shows of an agent, a team or a workflow. */
export interface ComponentInfo {
  type: ComponentType;
  id: string;
  name: string;
  description?: string;
  framework: string;
  model?: string;
  modelProvider?: string;
  sandboxed: boolean;
  /** What a caller over HTTP may choose for a run. */
  choices?: OfferedChoices;
  /** Its runs read a message that is sent to them while they work. */
  steerable?: boolean;
  members?: ComponentInfo[];
  /** Fields of its own kind, as the wire has them. */
  details?: Record<string, unknown>;
  /** Present if its runs are shown with their events. */
  eventsToSkip?: string[];
  limits?: RunLimits;
  isFactory?: boolean;
  factoryInputSchema?: Record<string, unknown>;
  /** It is stored in the database. */
  isComponent?: boolean;
  /** It takes no new runs, but those that it had can still be read. */
  deleted?: boolean;
  currentVersion?: number;
  stage?: string;
}

function agentEntry({ id, name, description, framework, sandboxed }: ComponentInfo): z.infer<typeof agentEntrySchema> {
  return { id, name, description, db_id: DATABASE_ID, metadata: { framework, sandboxed } };
}

/** An agent that leaves the choice to its harness goes by the harness's name, since clients show this as a label. */
function modelOf({ model, modelProvider, framework }: ComponentInfo): z.infer<typeof modelSchema> {
  return { id: model ?? framework, provider: modelProvider ?? framework };
}

export function wireComponent(info: ComponentInfo): z.infer<(typeof COMPONENT_SCHEMAS)[ComponentType]> {
  const shared = {
    ...agentEntry(info),
    is_factory: info.isFactory ?? false,
    is_component: info.isComponent ?? false,
    factory_input_schema: info.factoryInputSchema,
    limits: info.limits,
    choices: info.choices && wireOfferedChoices(info.choices),
    steerable: info.steerable ?? (info.limits && false),
    current_version: info.currentVersion,
    stage: info.stage,
    sessions: { session_table: SESSION_TABLE },
  };
  if (info.type === "workflow") return { ...shared, steps: [], ...info.details };
  const { id, provider } = modelOf(info);
  const team = info.type === "team" && { mode: "coordinate", members: info.members?.map(wireComponent) ?? [] };
  return { ...shared, model: { name: id, model: id, provider }, ...team, ...info.details };
}

export function wireConfig(
  { id, name, description }: { id: string; name?: string; description?: string },
  components: ComponentInfo[],
  queue: QueueSettings,
): z.infer<typeof configSchema> {
  const of = (type: ComponentType): ComponentInfo[] => components.filter((info) => info.type === type);
  return {
    os_id: id,
    name,
    description,
    os_database: DATABASE_ID,
    databases: [DATABASE_ID],
    agents: of("agent").map((agent) => ({ ...agentEntry(agent), model: modelOf(agent) })),
    teams: of("team").map((team) => ({ ...agentEntry(team), model: modelOf(team) })),
    workflows: of("workflow").map(agentEntry),
    interfaces: [],
    session: { dbs: [{ db_id: DATABASE_ID, domain_config: { display_name: "Sessions" }, tables: [SESSION_TABLE] }] },
    queue: { durable: true, ...snakeKeys(queue), queue_per_session: queue.queuePerSession },
  };
}
