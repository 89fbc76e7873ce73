import { z } from "zod";
import type { ServedAgent } from "../../components/service.js";
import {
  AGNO_VERSION,
  agentSchema,
  configSchema,
  infoSchema,
  wireAgent,
  wireConfig,
} from "../../protocol/wire/discovery.js";
import { objectSchema } from "../../protocol/wire/fields.js";
import { type Caller, may } from "../access/caller.js";
import { json } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import { authModeOf } from "../options.js";
import type { RouteContext } from "./context.js";
import { RunTarget } from "./run-target.js";

const rootSchema = z.object({ id: z.string(), name: z.string(), version: z.string(), docs: z.string() });

export function discoveryRoutes(context: RouteContext): Route[] {
  const { service, settings, version } = context;
  const { id, name } = settings;
  const agents = new RunTarget("agent", service.agents, context);
  const visibleAgents = (caller: Caller): ServedAgent[] =>
    [...service.agents.values()].filter((agent) => may(caller, "agents", "read", agent.id));
  const shared = { method: "get", tag: "Discovery" } as const;
  return [
    route(
      {
        ...shared,
        path: "/",
        operationId: "get_root",
        summary: "Name the server",
        access: "open",
        answers: { 200: jsonAnswer("Its name, and where its documentation is", rootSchema) },
      },
      () => json({ id, name: name ?? id, version, docs: `${settings.basePath}/docs` }),
    ),
    route(
      {
        ...shared,
        path: "/info",
        operationId: "get_info",
        summary: "Describe the server",
        access: "open",
        answers: { 200: jsonAnswer("What a client needs before it has credentials", infoSchema) },
      },
      () =>
        json({
          os_id: id,
          name,
          os_version: version,
          agno_version: AGNO_VERSION,
          agent_count: service.agents.size,
          team_count: 0,
          workflow_count: 0,
          mcp: { enabled: false },
          auth_mode: authModeOf(settings),
        } satisfies z.infer<typeof infoSchema>),
    ),
    route(
      {
        ...shared,
        path: "/config",
        operationId: "get_config",
        summary: "Get the configuration",
        access: { resource: "config", actions: ["read"] },
        answers: { 200: jsonAnswer("The queue's settings, and the agents that the caller may read", configSchema) },
      },
      ({ caller }) => json(wireConfig(settings, visibleAgents(caller), service.settings)),
    ),
    route(
      {
        ...shared,
        path: "/agents",
        operationId: "get_agents",
        summary: "List agents",
        access: { resource: "agents", actions: ["read"], each: true },
        answers: { 200: jsonAnswer("Those that the caller may read", z.array(agentSchema)) },
      },
      ({ caller }) => json(visibleAgents(caller).map(wireAgent)),
    ),
    route(
      {
        ...shared,
        path: "/agents/{agent_id}",
        operationId: "get_agent",
        summary: "Get an agent",
        access: agents.access("read"),
        answers: { 200: jsonAnswer("The agent", agentSchema) },
      },
      (call) => json(wireAgent(agents.component(call))),
    ),
    ...(["teams", "workflows"] as const).map((resource) =>
      route(
        {
          ...shared,
          path: `/${resource}`,
          operationId: `get_${resource}`,
          summary: `List ${resource}`,
          access: { resource, actions: ["read"], each: true },
          answers: { 200: jsonAnswer("Empty: this server has only agents", z.array(objectSchema)) },
        },
        () => json([]),
      ),
    ),
  ];
}
