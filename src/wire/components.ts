import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { fitsInJson } from "../core/json-size.js";
import type { ComponentType } from "../core/run.js";
import {
  componentTypeSchema,
  epochSchema,
  epochSeconds,
  flagField,
  objectSchema,
  pagingFields,
  storedObjectSchema,
} from "./fields.js";

export const MAX_VERSION = 1_000_000;

export const versionSchema = z.int().min(1).max(MAX_VERSION);
export const stageSchema = z.enum(["draft", "published"]);
export type VersionStage = z.infer<typeof stageSchema>;

export function objectOfAtMost(bytes: number): typeof storedObjectSchema {
  return storedObjectSchema.refine((value) => fitsInJson(value, bytes), `must be at most ${bytes} bytes`);
}

const nameField = z.string().max(256).regex(/\S/, "must not be blank");
const textField = z.string().max(10_000);
const configField = storedObjectSchema.describe(
  "Names what the operator registered. docs/components.md lists its fields",
);

const guardSchema = z
  .strictObject({ latest_version: z.int().min(0).nullish(), current_version: z.int().min(0).nullish() })
  .describe("The change is refused with 409 unless these still hold. 0 stands for none")
  .meta({ id: "Guard" });

export type Guard = z.infer<typeof guardSchema>;

export const guardedSchema = z.strictObject({ guard: guardSchema.optional() });

const versionFields = {
  label: z.string().max(256).optional(),
  notes: textField.optional(),
  set_current: z.boolean().default(true).describe("Whether a version becomes the current one as it is published"),
};

const linksField = z.array(z.unknown()).max(0, "must be empty: members are named in the config").optional();

export const newComponentSchema = z
  .strictObject({
    component_id: idSchema.optional().describe("Default: made from the name"),
    component_type: componentTypeSchema,
    name: nameField,
    description: textField.optional(),
    metadata: storedObjectSchema.optional(),
    user_id: idSchema.optional().describe("Its owner. Default: none. Under user isolation, the caller replaces it"),
    config: configField.optional(),
    stage: stageSchema.default("draft"),
    ...versionFields,
  })
  .meta({ id: "NewComponent" });

export const componentChangesSchema = guardedSchema
  .extend({
    name: nameField.optional(),
    description: textField.optional(),
    metadata: storedObjectSchema.optional(),
    current_version: versionSchema.optional(),
  })
  .meta({ id: "ComponentChanges" });

export const newConfigSchema = guardedSchema
  .extend({
    config: configField,
    version: versionSchema.optional().describe("Default: the next. It must be above all that there have been"),
    stage: stageSchema.default("draft"),
    links: linksField,
    ...versionFields,
  })
  .meta({ id: "NewComponentConfig" });

export const configChangesSchema = guardedSchema
  .extend({ config: configField.optional(), stage: stageSchema.optional(), links: linksField, ...versionFields })
  .meta({ id: "ComponentConfigChanges" });

export const deletedQuerySchema = z.object({ include_deleted: flagField.default(false) });

export const componentQuerySchema = deletedQuerySchema.extend({
  component_type: componentTypeSchema.optional(),
  ...pagingFields({ maxLimit: 100, defaultLimit: 20 }),
});

export const configQuerySchema = z.object(pagingFields({ maxLimit: 100, defaultLimit: 100 }));

export const componentSchema = z
  .object({
    component_id: z.string(),
    component_type: componentTypeSchema,
    name: z.string(),
    user_id: z.string().optional(),
    description: z.string().optional(),
    current_version: z.int().optional(),
    metadata: objectSchema.optional(),
    created_at: epochSchema,
    updated_at: epochSchema,
    deleted_at: epochSchema.optional(),
  })
  .meta({ id: "Component" });

export const componentConfigSchema = z
  .object({
    component_id: z.string(),
    version: z.int(),
    label: z.string().optional(),
    stage: stageSchema,
    config: objectSchema,
    notes: z.string().optional(),
    created_at: epochSchema,
    updated_at: epochSchema,
  })
  .meta({ id: "ComponentConfig" });

export interface StoredComponent {
  id: string;
  type: ComponentType;
  /** Absent for one that all users share. */
  userId?: string;
  details: { name: string; description?: string; metadata?: Record<string, unknown> };
  currentVersion?: number;
  lastVersion: number;
  createdAt: Date;
  updatedAt: Date;
  deletedAt?: Date;
}

export interface StoredVersion {
  componentId: string;
  version: number;
  stage: VersionStage;
  config: Record<string, unknown>;
  details: { label?: string; notes?: string };
  createdAt: Date;
  updatedAt: Date;
}

export function wireComponent(component: StoredComponent): z.infer<typeof componentSchema> {
  return {
    component_id: component.id,
    component_type: component.type,
    ...component.details,
    user_id: component.userId,
    current_version: component.currentVersion,
    created_at: epochSeconds(component.createdAt),
    updated_at: epochSeconds(component.updatedAt),
    deleted_at: component.deletedAt && epochSeconds(component.deletedAt),
  };
}

export function wireComponentConfig(stored: StoredVersion): z.infer<typeof componentConfigSchema> {
  const { componentId, version, stage, config, details, createdAt, updatedAt } = stored;
  const times = { created_at: epochSeconds(createdAt), updated_at: epochSeconds(updatedAt) };
  return { component_id: componentId, version, stage, config, ...details, ...times };
}

export const registryNamesSchema = z
  .record(z.string(), z.array(z.string()))
  .describe("Empty if the server has no registry")
  .meta({ id: "RegistryNames" });
