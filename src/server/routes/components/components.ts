import { randomUUID } from "node:crypto";
import { Reader } from "../../../compose/stored/reader.js";
import { componentReader, findComponents } from "../../../compose/stored/records.js";
import { readInBatches } from "../../../db/batches.js";
import {
  componentChangesSchema,
  componentQuerySchema,
  componentSchema,
  deletedQuerySchema,
  guardedSchema,
  newComponentSchema,
  registryNamesSchema,
  wireComponent,
} from "../../../wire/components.js";
import { pageSchema, rangeOf, wirePageMeta } from "../../../wire/fields.js";
import { grantedIds, requireScope } from "../../access/caller.js";
import { json, noContent } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { elementText, jsonFrom, pageText, reserveFor } from "../json-text.js";
import {
  COMPONENT_PATH,
  componentAccess,
  editorFor,
  GUARDED,
  GUARDED_AND_COUNTED,
  storedSource,
  versionFieldsIn,
} from "./access.js";
import { configRoutes } from "./configs.js";

function idFrom(name: string): string {
  const words = name.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu);
  return words ? [...words.join("-")].slice(0, 100).join("") : randomUUID();
}

/** The Components API: agents, teams and workflows that are kept in the database. */
export function componentRoutes(context: RouteContext): Route[] {
  const tag = "Components";
  const one = { tag, path: COMPONENT_PATH, answers: { 200: jsonAnswer("The component", componentSchema) } };
  return [
    route(
      {
        method: "get",
        path: "/components",
        operationId: "list_components",
        tag,
        summary: "List stored components",
        access: { resource: "components", actions: ["read"], each: true },
        query: componentQuerySchema,
        answers: { 200: jsonAnswer("A page of them, the newest first", pageSchema(componentSchema)) },
      },
      async (call) => {
        const { caller, query } = call;
        const started = performance.now();
        const { component_type: type, include_deleted: includeDeleted } = query;
        const { found, total } = await findComponents(
          call.sql,
          { type, includeDeleted, confinedTo: caller.confinedTo, ids: grantedIds(caller, "components", "read") },
          rangeOf(query),
        );
        const rows = readInBatches(found, componentReader(call.sql), reserveFor(call), (it) =>
          elementText(wireComponent(it)),
        );
        return jsonFrom(call, pageText(rows, wirePageMeta(total, query, started)));
      },
    ),
    route(
      {
        method: "post",
        path: "/components",
        operationId: "create_component",
        tag,
        summary: "Store a component",
        description: "A config, if there is one, becomes version 1. An id that is taken is a 400.",
        access: { resource: "components", actions: ["write"], each: true },
        body: newComponentSchema,
        answers: { 201: jsonAnswer("The new component", componentSchema) },
        errors: { 409: "The owner's quota is used up" },
      },
      async (call) => {
        const { component_type: type, name, description, metadata, user_id: userId } = call.body;
        const id = call.body.component_id ?? idFrom(name);
        requireScope(call.caller, "components", "write", id);
        const editor = await editorFor(context, call);
        const details = { name, description, metadata };
        const component = await editor.create({ id, type, userId, details }, versionFieldsIn(call.body));
        return json(wireComponent(component), 201);
      },
    ),
    route(
      {
        ...one,
        method: "get",
        operationId: "get_component",
        summary: "Get a stored component",
        access: componentAccess("read"),
        query: deletedQuerySchema,
      },
      async (call) => {
        const reader = new Reader(call.sql, call.caller);
        return json(wireComponent(await reader.component(call.param("component_id"), call.query.include_deleted)));
      },
    ),
    route(
      {
        ...one,
        method: "patch",
        operationId: "update_component",
        summary: "Change a stored component",
        description: "Replaces each field that is given.",
        access: componentAccess("write"),
        body: componentChangesSchema,
        errors: GUARDED_AND_COUNTED,
      },
      async (call) => {
        const { guard, current_version: currentVersion, ...details } = call.body;
        const editor = await editorFor(context, call);
        return json(
          wireComponent(await editor.change(call.param("component_id"), { ...details, currentVersion }, guard)),
        );
      },
    ),
    route(
      {
        ...one,
        method: "delete",
        operationId: "delete_component",
        summary: "Delete a stored component",
        description:
          "It takes no new runs and none of the quota, and can be restored. Its sessions and the runs that it has accepted stay.",
        access: componentAccess("delete"),
        body: guardedSchema,
        answers: { 204: { description: "Deleted" } },
        errors: GUARDED,
      },
      async (call) => {
        await (await editorFor(context, call)).delete(call.param("component_id"), call.body.guard);
        return noContent();
      },
    ),
    route(
      {
        ...one,
        method: "post",
        path: `${COMPONENT_PATH}/restore`,
        operationId: "restore_component",
        summary: "Restore a deleted component",
        access: componentAccess("write"),
        body: guardedSchema,
        errors: GUARDED_AND_COUNTED,
      },
      async (call) => {
        const editor = await editorFor(context, call);
        return json(wireComponent(await editor.restore(call.param("component_id"), call.body.guard)));
      },
    ),
    ...configRoutes(context),
    route(
      {
        method: "get",
        path: "/components-registry",
        operationId: "get_registry",
        tag,
        summary: "List the names that a config may use",
        access: { resource: "components", actions: ["read"], each: true },
        answers: { 200: jsonAnswer("The names, by kind", registryNamesSchema) },
      },
      () => json(storedSource(context)?.names() ?? {}),
    ),
  ];
}
