import { z } from "zod";
import { noSuchComponent } from "../../compose/catalog.js";
import { previewDomainOf } from "../../core/preview-domain.js";
import { COMPONENT_TYPES, type ComponentType } from "../../core/run.js";
import {
  AGNO_VERSION,
  type CallerInfo,
  COMPONENT_SCHEMAS,
  type ComponentInfo,
  callerSchema,
  configSchema,
  infoSchema,
  SCOPES,
  wireComponent,
  wireConfig,
} from "../../wire/discovery.js";
import { type Action, type Caller, grantedIds, type Resource } from "../access/caller.js";
import { json } from "../http/responses.js";
import { type AdmittedCall, jsonAnswer, type Route, route } from "../http/route.js";
import { authModeOf } from "../options.js";
import { consolePage } from "./console.js";
import type { RouteContext } from "./context.js";
import { RunTarget } from "./runs/target.js";
import { askerOf } from "./runs/view.js";

const rootSchema = z.object({ id: z.string(), name: z.string(), version: z.string(), docs: z.string() });

function grantsOf(caller: Caller): CallerInfo["grants"] {
  const grants = SCOPES.map((scope) => [
    scope,
    grantedIds(caller, ...(scope.split(":") as [Resource, Action])) ?? "all",
  ]);
  return Object.fromEntries(grants);
}

export function discoveryRoutes(context: RouteContext): Route[] {
  const { service, settings, version } = context;
  const { id, name } = settings;
  const count = (type: ComponentType): number => service.catalog.defined.filter((it) => it.type === type).length;
  const visible = async (type: ComponentType, call: AdmittedCall): Promise<ComponentInfo[]> => {
    const ids = grantedIds(call.caller, `${type}s`, "read");
    return (await service.catalog.list(type, askerOf(call), ids)).filter((info) => ids?.includes(info.id) ?? true);
  };
  const shared = { method: "get", tag: "Discovery" } as const;
  return [
    route(
      {
        ...shared,
        path: "/",
        operationId: "get_root",
        summary: "Name the server",
        description: "A browser, which asks for text/html, gets the console.",
        access: "open",
        answers: { 200: jsonAnswer("Its name, and where its documentation is", rootSchema) },
      },
      async ({ request }) =>
        (await consolePage(request, previewDomainOf(settings.previewDomain))) ??
        json({ id, name: name ?? id, version, docs: `${settings.basePath}/docs` }),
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
          agent_count: count("agent"),
          team_count: count("team"),
          workflow_count: count("workflow"),
          mcp: { enabled: false },
          auth_mode: authModeOf(settings),
        } satisfies z.infer<typeof infoSchema>),
    ),
    route(
      {
        ...shared,
        path: "/me",
        operationId: "get_me",
        summary: "Describe the caller",
        description: "Needs credentials, but no scope. An interface can use it to offer only what will be allowed.",
        access: "signed-in",
        answers: { 200: jsonAnswer("Who the caller is, and what it may do", callerSchema) },
      },
      ({ caller }) => {
        const ids = { user_id: caller.userId ?? null, session_id: caller.sessionId ?? null };
        const me = { ...ids, admin: caller.admin, grants: grantsOf(caller) };
        return json({ ...me, max_body_bytes: settings.maxBodyBytes } satisfies CallerInfo);
      },
    ),
    route(
      {
        ...shared,
        path: "/config",
        operationId: "get_config",
        summary: "Get the configuration",
        access: { resource: "config", actions: ["read"] },
        answers: { 200: jsonAnswer("The queue's settings, and the components that the caller may read", configSchema) },
      },
      async (call) => {
        const components = await Promise.all(COMPONENT_TYPES.map((type) => visible(type, call)));
        return json(wireConfig(settings, components.flat(), service.settings));
      },
    ),
    ...COMPONENT_TYPES.flatMap((type) => {
      const target = new RunTarget(type, context);
      const schema = COMPONENT_SCHEMAS[type];
      return [
        route(
          {
            ...shared,
            path: `/${type}s`,
            operationId: `get_${type}s`,
            summary: `List ${type}s`,
            access: { resource: `${type}s`, actions: ["read"], each: true },
            answers: { 200: jsonAnswer("Those that the caller may read", z.array(schema)) },
          },
          async (call) => json((await visible(type, call)).map(wireComponent)),
        ),
        route(
          {
            ...shared,
            path: `/${type}s/{${type}_id}`,
            operationId: `get_${type}`,
            summary: `Get one ${type}`,
            access: target.access("read"),
            answers: { 200: jsonAnswer(`The ${type}`, schema) },
          },
          async (call) => {
            const info = await target.describe(call);
            if (info.deleted) throw noSuchComponent(type, info.id);
            return json(wireComponent(info));
          },
        ),
      ];
    }),
  ];
}
