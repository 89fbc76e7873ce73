import { TurnholdError } from "../../core/errors.js";
import { CONVERSATION_PATHS, KEPT_PATHS } from "../../harness/definitions.js";
import type { ObjectGraph } from "./graph.js";
import { type Limits, must, WORKSPACE_AREA } from "./object.js";
import type { FolderEntry, Tree } from "./tree.js";

/** The root tree has one folder for each area: a part of the computer that the checkpoint holds. */

export const HOME_AREA = "home";
export const SCRATCH_AREA = "tmp";
export const areaOf = (runtimePath: string): string => runtimePath.replaceAll("/", ":");

/** Every capture has all their trees, since the transcript is looked for among those that it has. */
export const CONVERSATION_AREAS: readonly string[] = CONVERSATION_PATHS.map(areaOf);

/** What this version captures and restores. The format allows any name, and only a restore must know them all. */
export const KNOWN_AREAS: readonly string[] = [WORKSPACE_AREA, HOME_AREA, SCRATCH_AREA, ...KEPT_PATHS.map(areaOf)];

/** HOME and /tmp are each counted by themselves. The harness's areas count with the workspace. */
export type Quota = typeof WORKSPACE_AREA | typeof HOME_AREA | typeof SCRATCH_AREA;

const quotaOf = (area: string): Quota => (area === HOME_AREA || area === SCRATCH_AREA ? area : WORKSPACE_AREA);

/** A capture holds /tmp only if it is given a limit for it. */
export interface CaptureLimits {
  workspace: Limits;
  home: Limits;
  tmp?: Limits | undefined;
}

export function sumOf({ workspace, home, tmp }: CaptureLimits): Limits {
  return {
    maxBytes: workspace.maxBytes + home.maxBytes + (tmp?.maxBytes ?? 0),
    maxEntries: workspace.maxEntries + home.maxEntries + (tmp?.maxEntries ?? 0),
  };
}

const ADVICE: Record<Quota, { subject: string; remedy(unit: "Bytes" | "Entries"): string }> = {
  workspace: {
    subject: "The workspace",
    remedy: (unit) => `Have the agent keep bulky files in /tmp, or raise checkpoints.max${unit}`,
  },
  home: { subject: "HOME", remedy: (unit) => `Have the agent keep less there, or raise checkpoints.maxHome${unit}` },
  tmp: { subject: "/tmp", remedy: () => "Have the agent leave less there before a call that needs an approval" },
};

/** Counts the areas of one quota, and throws once they pass it. */
export class QuotaCount {
  readonly #quota: Quota;
  readonly #limits: Limits;
  #bytes = 0;
  #entries = 0;

  constructor(quota: Quota, limits: Limits) {
    this.#quota = quota;
    this.#limits = limits;
  }

  add(bytes: number, entries: number): void {
    const { maxBytes, maxEntries } = this.#limits;
    this.#bytes += bytes;
    this.#entries += entries;
    if (this.#entries > maxEntries) throw this.#excess(`${maxEntries} files, folders and links`, "Entries");
    if (this.#bytes > maxBytes) throw this.#excess(`${maxBytes} bytes`, "Bytes");
  }

  #excess(most: string, unit: "Bytes" | "Entries"): TurnholdError {
    const { subject, remedy } = ADVICE[this.#quota];
    const message = `${subject} cannot be checkpointed: it holds more than ${most}. ${remedy(unit)}.`;
    return new TurnholdError("checkpoint_too_large", message);
  }
}

/** Gives each area its quota's tally, or none if the capture is not to hold it. */
export function talliesOf(limits: CaptureLimits): (area: string) => QuotaCount | undefined {
  const tallies = {
    workspace: new QuotaCount(WORKSPACE_AREA, limits.workspace),
    home: new QuotaCount(HOME_AREA, limits.home),
    tmp: limits.tmp && new QuotaCount(SCRATCH_AREA, limits.tmp),
  };
  return (area) => (KNOWN_AREAS.includes(area) ? tallies[quotaOf(area)] : undefined);
}

/** Refuses a new capture that holds an area which was not asked for, or that passes a limit. */
export function checkAreas(areas: Iterable<FolderEntry>, graph: ObjectGraph, limits: CaptureLimits): void {
  const tallyOf = talliesOf(limits);
  for (const { name, trees } of areas) {
    const tally = tallyOf(name);
    must(tally, "the root holds something that is not checkpointed");
    tally.add(0, 1);
    for (const id of trees) tally.add(...graph.totalsOf(id));
  }
}

/** The folders of a root tree, by area. */
export type RootFolders = ReadonlyMap<string, FolderEntry>;

export function areasOf({ partial, entries }: Tree): RootFolders {
  const areas = new Map<string, FolderEntry>();
  for (const entry of entries) {
    must(entry.type === "folder" && /^[\w:.-]+$/.test(entry.name), "the root holds something that is not an area");
    areas.set(entry.name, entry);
  }
  must(!partial && areas.has(WORKSPACE_AREA), "the root holds no workspace");
  return areas;
}

/** The areas that are the agent's files, and not the harness's state or /tmp. */
export const FILE_AREAS: readonly string[] = [HOME_AREA, WORKSPACE_AREA];

/** A root's workspace and HOME. Without a root both are empty, since a checkpoint that lacks HOME is of format 1. */
export function filesOf(root: RootFolders | undefined): FolderEntry[] {
  const empty = { type: "folder", mode: 0o755, mtime: { seconds: 0n, nanoseconds: 0 } } as const;
  return FILE_AREAS.flatMap((name) => (root ? (root.get(name) ?? []) : { ...empty, name, trees: [] }));
}
