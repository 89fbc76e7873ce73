import { z } from "zod";
import { Reader } from "../../../compose/stored/reader.js";
import { versionReader } from "../../../compose/stored/records.js";
import { readInBatches } from "../../../db/batches.js";
import {
  componentConfigSchema,
  componentSchema,
  configChangesSchema,
  configQuerySchema,
  guardedSchema,
  newConfigSchema,
  wireComponent,
  wireComponentConfig,
} from "../../../wire/components.js";
import { rangeOf } from "../../../wire/fields.js";
import { json, noContent } from "../../http/responses.js";
import { type AdmittedCall, jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { elementText, jsonFrom, listText, reserveFor } from "../json-text.js";
import {
  COMPONENT_PATH,
  componentAccess,
  editorFor,
  GUARDED,
  GUARDED_AND_COUNTED,
  versionFieldsIn,
  versionIn,
} from "./access.js";

/** The versions of a stored component. */
export function configRoutes(context: RouteContext): Route[] {
  async function show(call: AdmittedCall, version?: number): Promise<Response> {
    const reader = new Reader(call.sql, call.caller);
    return json(wireComponentConfig(await reader.version(await reader.component(call.param("component_id")), version)));
  }

  const path = `${COMPONENT_PATH}/configs`;
  const answers = { 200: jsonAnswer("The version", componentConfigSchema) };
  const reading = { method: "get", tag: "Components", access: componentAccess("read"), answers } as const;
  const writing = { tag: "Components", access: componentAccess("write"), errors: GUARDED };
  return [
    route(
      {
        ...reading,
        path,
        operationId: "list_configs",
        summary: "List a component's versions",
        query: configQuerySchema,
        answers: { 200: jsonAnswer("A page of them, the newest first", z.array(componentConfigSchema)) },
      },
      async (call) => {
        const id = call.param("component_id");
        const found = await new Reader(call.sql, call.caller).findVersions(id, rangeOf(call.query));
        const reader = versionReader(call.sql, id);
        const versions = readInBatches(found, reader, reserveFor(call), (it) => elementText(wireComponentConfig(it)));
        return jsonFrom(call, listText(versions));
      },
    ),
    route(
      {
        ...writing,
        method: "post",
        path,
        operationId: "create_config",
        summary: "Add a version",
        body: newConfigSchema,
        answers: { 201: jsonAnswer("The new version", componentConfigSchema) },
        errors: {
          409: "The guard no longer holds, the version's number has been used, or the owner's quota is used up",
        },
      },
      async (call) => {
        const { body, param } = call;
        const editor = await editorFor(context, call);
        const added = await editor.addVersion(param("component_id"), body.version, versionFieldsIn(body), body.guard);
        return json(wireComponentConfig(added), 201);
      },
    ),
    route(
      { ...reading, path: `${path}/current`, operationId: "get_current_config", summary: "Get the current version" },
      (call) => show(call),
    ),
    route(
      { ...reading, path: `${path}/{version}`, operationId: "get_config_version", summary: "Get a version" },
      (call) => show(call, versionIn(call)),
    ),
    route(
      {
        ...writing,
        method: "patch",
        path: `${path}/{version}`,
        operationId: "update_config",
        summary: "Change or publish a draft",
        description: "Replaces each field that is given. A published version cannot be changed.",
        body: configChangesSchema,
        errors: GUARDED_AND_COUNTED,
        answers,
      },
      async (call) => {
        const { body, param } = call;
        const editor = await editorFor(context, call);
        const changed = await editor.changeDraft(
          param("component_id"),
          versionIn(call),
          versionFieldsIn(body),
          body.guard,
        );
        return json(wireComponentConfig(changed));
      },
    ),
    route(
      {
        ...writing,
        method: "delete",
        path: `${path}/{version}`,
        operationId: "delete_config",
        summary: "Delete a draft",
        access: componentAccess("delete"),
        body: guardedSchema,
        answers: { 204: { description: "Deleted" } },
      },
      async (call) => {
        const editor = await editorFor(context, call);
        await editor.deleteDraft(call.param("component_id"), versionIn(call), call.body.guard);
        return noContent();
      },
    ),
    route(
      {
        ...writing,
        method: "post",
        path: `${path}/{version}/set-current`,
        operationId: "set_current_config",
        summary: "Make a published version the current one",
        body: guardedSchema,
        answers: { 200: jsonAnswer("The component", componentSchema) },
      },
      async (call) => {
        const editor = await editorFor(context, call);
        const changes = { currentVersion: versionIn(call) };
        return json(wireComponent(await editor.change(call.param("component_id"), changes, call.body.guard)));
      },
    ),
  ];
}
