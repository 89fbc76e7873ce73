import type { z } from "zod";
import { noSuchVersion } from "../../../compose/stored/author.js";
import type { Editor, VersionChanges } from "../../../compose/stored/editor.js";
import { StoredSource } from "../../../compose/stored/source.js";
import { TurnholdError } from "../../../core/errors.js";
import { type configChangesSchema, MAX_VERSION } from "../../../wire/components.js";
import { integerField } from "../../../wire/fields.js";
import type { Action, ScopedAccess } from "../../access/caller.js";
import type { AdmittedCall } from "../../http/route.js";
import type { RouteContext } from "../context.js";

export const COMPONENT_PATH = "/components/{component_id}";

export const GUARDED = { 409: "The guard no longer holds" };
export const GUARDED_AND_COUNTED = { 409: "The guard no longer holds, or the owner's quota is used up" };

export function componentAccess(action: Action): ScopedAccess {
  return { resource: "components", actions: [action], id: "component_id" };
}

export function storedSource({ service }: RouteContext): StoredSource | undefined {
  return service.catalog.sources.find((source) => source instanceof StoredSource);
}

export async function editorFor(context: RouteContext, { caller }: AdmittedCall): Promise<Editor> {
  const source = storedSource(context);
  if (source) return source.editor(caller);
  const message = "This server stores no components. Its operator can allow them by giving AgentServer a registry.";
  throw new TurnholdError("invalid_request", message);
}

export function versionFieldsIn(body: z.output<typeof configChangesSchema>): VersionChanges {
  const { config, stage, label, notes, set_current: setCurrent } = body;
  return { config, stage, label, notes, setCurrent };
}

export function versionIn({ param }: AdmittedCall): number {
  const version = integerField(1, MAX_VERSION).safeParse(param("version"));
  if (!version.success) throw noSuchVersion(param("component_id"), param("version"));
  return version.data;
}
