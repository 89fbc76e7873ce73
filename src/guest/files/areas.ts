import { chmodSync, lstatSync, mkdirSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { resolve } from "node:path";
import { areaOf, WORKSPACE_AREA } from "../../protocol/checkpoint/object.js";
import { CONVERSATION_PATHS, RUNTIME_DIR, WORKSPACE_DIR } from "../../protocol/layout.js";
import { bytesOf, native, type Paths } from "./paths.js";

/** A folder that checkpoints hold. */
export interface Area {
  name: string;
  path: string;
  /** The folders above it that the agent can change, outermost first. */
  parents: string[];
  /** Its path as users know it. */
  shownAs: string;
}

export function locateAreas(workspaceDir: string, runtimeDir: string): [workspace: Area, ...conversations: Area[]] {
  const runtime = bytesOf(resolve(runtimeDir));
  return [
    { name: WORKSPACE_AREA, path: bytesOf(resolve(workspaceDir)), parents: [], shownAs: WORKSPACE_DIR },
    ...CONVERSATION_PATHS.map((path) => ({
      name: areaOf(path),
      path: `${runtime}/${path}`,
      parents: path.split("/").map((_, depth, names) => [runtime, ...names.slice(0, depth)].join("/")),
      shownAs: `${RUNTIME_DIR}/${path}`,
    })),
  ];
}

const statOf = (path: string): Stats | undefined => lstatSync(native(path), { throwIfNoEntry: false });

/** Runs `work` with the owner's permissions widened by `needed`, for that long only. */
export async function withAccess<Result>(
  path: string,
  { mode }: Stats,
  needed: number,
  work: () => Promise<Result>,
): Promise<Result> {
  if ((mode & needed) === needed) return work();
  chmodSync(native(path), (mode & 0o7777) | needed);
  try {
    return await work();
  } finally {
    chmodSync(native(path), mode & 0o7777);
  }
}

/** Runs `work` if the area is a folder that is reached through no link: one could lead to a login. */
export async function inArea<Result>(area: Area, work: (stats: Stats) => Promise<Result>): Promise<Result | undefined> {
  const [parent, ...parents] = area.parents;
  const stats = statOf(parent ?? area.path);
  if (!stats?.isDirectory()) return undefined;
  return parent ? withAccess(parent, stats, 0o100, () => inArea({ ...area, parents }, work)) : work(stats);
}

/** Leaves the area as an empty folder, or absent, whatever was in the way. */
export function resetArea(area: Area, wanted: boolean, paths: Paths): void {
  for (const path of [...area.parents, area.path]) {
    const stats = statOf(path);
    if (stats?.isDirectory()) {
      if ((stats.mode & 0o700) !== 0o700) chmodSync(native(path), (stats.mode & 0o7777) | 0o700);
      continue;
    }
    if (stats) unlinkSync(native(path));
    if (!wanted) return;
    mkdirSync(native(path), 0o700);
  }
  paths.empty(area.path);
  if (!wanted) rmdirSync(native(area.path));
}
