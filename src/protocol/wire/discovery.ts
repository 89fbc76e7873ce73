import { z } from "zod";
import type { QueueSettings } from "../queue-settings.js";
import { isoSchema, objectSchema } from "./fields.js";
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

const agentEntrySchema = z.object({
  id: z.string(),
  name: z.string(),
  description: z.string().optional(),
  db_id: z.string(),
  metadata: z.object({ framework: z.string(), sandboxed: z.boolean() }),
});

export const agentSchema = agentEntrySchema
  .extend({
    is_factory: z.boolean(),
    is_component: z.boolean(),
    model: z.object({ name: z.string(), model: z.string(), provider: z.string() }),
    sessions: z.object({ session_table: z.string() }),
  })
  .meta({ id: "Agent" });

const modelSchema = z.object({ id: z.string(), provider: z.string() });

export const configSchema = z
  .object({
    os_id: z.string(),
    name: z.string().optional(),
    description: z.string().optional(),
    os_database: z.string(),
    databases: z.array(z.string()),
    agents: z.array(agentEntrySchema.extend({ model: modelSchema })),
    teams: z.array(objectSchema),
    workflows: z.array(objectSchema),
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

interface AgentFacts {
  id: string;
  name: string;
  description?: string;
  framework: string;
  model?: string;
  modelProvider?: string;
  sandboxed: boolean;
}

function agentEntry({ id, name, description, framework, sandboxed }: AgentFacts): z.infer<typeof agentEntrySchema> {
  return { id, name, description, db_id: DATABASE_ID, metadata: { framework, sandboxed } };
}

/** An agent that leaves the choice to its harness goes by the harness's name, since clients show this as a label. */
function modelOf({ model, modelProvider, framework }: AgentFacts): z.infer<typeof modelSchema> {
  return { id: model ?? framework, provider: modelProvider ?? framework };
}

export function wireAgent(agent: AgentFacts): z.infer<typeof agentSchema> {
  const { id, provider } = modelOf(agent);
  return {
    ...agentEntry(agent),
    is_factory: false,
    is_component: false,
    model: { name: id, model: id, provider },
    sessions: { session_table: SESSION_TABLE },
  };
}

export function wireConfig(
  { id, name, description }: { id: string; name?: string; description?: string },
  agents: AgentFacts[],
  queue: QueueSettings,
): z.infer<typeof configSchema> {
  return {
    os_id: id,
    name,
    description,
    os_database: DATABASE_ID,
    databases: [DATABASE_ID],
    agents: agents.map((agent) => ({ ...agentEntry(agent), model: modelOf(agent) })),
    teams: [],
    workflows: [],
    interfaces: [],
    session: { dbs: [{ db_id: DATABASE_ID, domain_config: { display_name: "Sessions" }, tables: [SESSION_TABLE] }] },
    queue: { durable: true, ...snakeKeys(queue), queue_per_session: queue.queuePerSession },
  };
}
