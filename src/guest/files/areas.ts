import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  rmdirSync,
  type Stats,
  unlinkSync,
} from "node:fs";
import { areaOf, HOME_AREA, SCRATCH_AREA } from "../../checkpoint/format/areas.js";
import { WORKSPACE_AREA } from "../../checkpoint/format/object.js";
import { HOME_DIR, RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../../core/layout.js";
import { KEPT_PATHS } from "../../harness/definitions.js";
import { listNames, native, type Paths } from "./paths.js";

/** A folder that checkpoints hold. */
export interface Area {
  name: string;
  path: string;
  /** The folders above it that the agent can change, outermost first. */
  parents: string[];
  /** Its path as users know it. */
  shownAs: string;
  /** What the sandbox itself has put below it, which is neither captured nor removed. */
  fixed: string[];
}

export interface Folders {
  workspaceDir: string;
  runtimeDir: string;
  homeDir: string;
  scratchDir: string;
}

/** Mounts, such as the local sandbox's `readOnlyPaths`, and what an image has left there under another owner. */
function fixedIn(folder: string): string[] {
  const mounts = readFileSync("/proc/self/mountinfo", "latin1")
    .split("\n")
    .map((line) => line.split(" ")[4] ?? "")
    .map((path) => path.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))));
  const children = listNames(folder).map((name) => `${folder}/${name}`);
  return [
    ...mounts.filter((path) => path.startsWith(`${folder}/`)),
    ...children.filter((path) => statOf(path)?.uid !== process.getuid?.()),
  ];
}

/** In the order of their names. */
export function locateAreas({ workspaceDir, runtimeDir, homeDir, scratchDir }: Folders): Area[] {
  const runtime = realpathSync(runtimeDir, "latin1");
  const whole = (name: string, dir: string, shownAs: string): Area => {
    const path = realpathSync(dir, "latin1");
    return { name, path, parents: [], shownAs, fixed: name === WORKSPACE_AREA ? [] : fixedIn(path) };
  };
  return [
    whole(WORKSPACE_AREA, workspaceDir, WORKSPACE_DIR),
    whole(HOME_AREA, homeDir, HOME_DIR),
    whole(SCRATCH_AREA, scratchDir, SCRATCH_DIR),
    ...KEPT_PATHS.map((path) => ({
      name: areaOf(path),
      path: `${runtime}/${path}`,
      parents: path.split("/").map((_, depth, names) => [runtime, ...names.slice(0, depth)].join("/")),
      shownAs: `${RUNTIME_DIR}/${path}`,
      fixed: [],
    })),
  ].sort((a, b) => (a.name < b.name ? -1 : 1));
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
  // HOME and /tmp cannot be absent, so a checkpoint that lacks one says nothing about it.
  if (!wanted && area.parents.length === 0) return;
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
  paths.empty(area.path, area.fixed);
  if (!wanted) rmdirSync(native(area.path));
}
