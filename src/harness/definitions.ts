import { OLD_HOME_MARK } from "../core/layout.js";
import type { HarnessDefinition } from "./definition.js";
import * as list from "./list.js";

export type HarnessKind = keyof typeof list;

type SettingsOf<Definition> = Definition extends HarnessDefinition<infer Settings> ? Settings : never;
export type HarnessSettings = { [Kind in HarnessKind]: { kind: Kind } & SettingsOf<(typeof list)[Kind]> }[HarnessKind];

export const HARNESSES: Record<HarnessKind, HarnessDefinition> = list;

export const HARNESS_KINDS = (Object.keys(list) as [HarnessKind, ...HarnessKind[]]).sort(
  (a, b) => HARNESSES[a].order - HARNESSES[b].order,
);

/** Relative to /runtime: where the transcripts are. */
export const CONVERSATION_PATHS = HARNESS_KINDS.map((kind) => `${kind}/${HARNESSES[kind].transcripts.folder}`);

/** All the parts of /runtime that a checkpoint holds. */
export const KEPT_PATHS = [
  ...CONVERSATION_PATHS,
  ...HARNESS_KINDS.flatMap((kind) => HARNESSES[kind].keptState.map((path) => `${kind}/${path}`)),
  OLD_HOME_MARK,
];

export function isHarnessVariable(name: string): boolean {
  return HARNESS_KINDS.some((kind) => HARNESSES[kind].secretPrefixes.some((prefix) => name.startsWith(prefix)));
}
