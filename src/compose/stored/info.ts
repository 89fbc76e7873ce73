import { HARNESSES } from "../../harness/definitions.js";
import type { StoredComponent, StoredVersion } from "../../wire/components.js";
import { type ChoicesConfig, referenceIn, type TeamConfig } from "../../wire/components-config.js";
import type { ComponentInfo } from "../../wire/discovery.js";
import { offeredBy } from "./choices.js";
import { isHarnessModel, type Registered } from "./registry.js";

const FRAMEWORKS = { agent: "ai-sdk", team: "ai-sdk", workflow: "workflow" };

/** The part of a config that discovery shows. */
export type Outline = Partial<Pick<TeamConfig, "model" | "members"> & { choices: ChoicesConfig }>;

export function outlineOf({ model, members, choices }: StoredVersion["config"]): Outline {
  return { model, members, choices } as Outline;
}

/** What discovery shows. Nothing is built, so that one config which no longer fits the registry cannot spoil a list. */
export function storedInfo(
  { type, id, details, currentVersion, deletedAt }: StoredComponent,
  current: Outline | undefined,
  { models }: Registered,
): ComponentInfo {
  const { model, members, choices } = current ?? {};
  const entry = model === undefined ? undefined : models[model];
  const { harness, choices: listed } = isHarnessModel(entry) ? entry : {};
  return {
    ...{ type, id, name: details.name, description: details.description, model },
    ...{ framework: harness ? HARNESSES[harness].framework : FRAMEWORKS[type], sandboxed: harness !== undefined },
    ...{ isComponent: true, currentVersion, stage: current ? "published" : "draft", deleted: deletedAt !== undefined },
    choices: choices ? offeredBy(choices) : listed,
    steerable: type !== "workflow",
    members: members
      ?.flatMap((member) => referenceIn(member) ?? [])
      .map(({ type, id }) => ({ type, id, name: id, framework: "unknown", sandboxed: false })),
  };
}
