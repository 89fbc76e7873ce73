import { existsSync, lstatSync, mkdirSync, realpathSync, statfsSync, symlinkSync } from "node:fs";
import { HOME_AREA } from "../checkpoint/format/areas.js";
import type { Limits } from "../checkpoint/format/object.js";
import { HOME_DIR, OLD_HOME_DIR, OLD_HOME_MARK, PACKAGE_CACHES, RUNTIME_DIR } from "../core/layout.js";
import { listNames, native, Paths } from "./files/paths.js";
import type { KeptTrees } from "./kept-trees.js";
import type { Eviction } from "./protocol/home.js";
import { filled, freeShareOf } from "./resources.js";

/** Caches go once HOME has used this much of a limit, so that the next turn's install has room. */
const CROWDED = 0.8;

/** If emptying the caches frees no more than this share, something else filled HOME. */
const STILL_FULL = 0.01;

/** As a capture counts: each name of a hard link, and no holes. What cannot be read is left to the capture. */
function measureHome(): { bytes: number; entries: number } {
  const total = { bytes: 0, entries: 0 };
  const folders = [HOME_DIR];
  for (const folder of folders) {
    try {
      for (const name of listNames(folder)) {
        const stats = lstatSync(native(`${folder}/${name}`));
        if (stats.isDirectory()) folders.push(`${folder}/${name}`);
        else total.bytes += Math.min(stats.size, stats.blocks * 512);
        total.entries++;
      }
    } catch {
      // Its mode shuts its owner out, or its path is too long.
    }
  }
  return total;
}

function limitInReach({ maxBytes, maxEntries }: Limits): Eviction["limit"] | undefined {
  if (freeShareOf(HOME_DIR) < 1 - CROWDED) return "homeBytes";
  const limitNear = ({ bytes, entries }: { bytes: number; entries: number }): Eviction["limit"] | undefined => {
    if (bytes > maxBytes * CROWDED) return "maxHomeBytes";
    return entries > maxEntries * CROWDED ? "maxHomeEntries" : undefined;
  };
  // The file system's figures cost one call, but count whole pages, and perhaps other folders too.
  const { blocks, bfree, bsize, files, ffree } = statfsSync(HOME_DIR);
  return limitNear({ bytes: (blocks - bfree) * bsize, entries: files - ffree }) && limitNear(measureHome());
}

/** Not if a link leads there: it could lead into the workspace. */
function hasContent(cache: string): boolean {
  const path = `${HOME_DIR}/${cache}`;
  try {
    return realpathSync.native(path) === path && listNames(path).length > 0;
  } catch {
    return false;
  }
}

/**
 * Empties the package caches if HOME is near a limit, so that what can be fetched again never costs a turn. Throws if
 * HOME is full of other things. Nothing but the kept trees may be running.
 */
export async function trimHome(limits: Limits, kept: KeptTrees): Promise<Eviction | undefined> {
  const limit = limitInReach(limits);
  return limit && kept.whileStopped(() => emptyCaches(limit));
}

function emptyCaches(limit: Eviction["limit"]): Eviction {
  const wasFull = freeShareOf(HOME_DIR) === 0;
  const caches = PACKAGE_CACHES.filter(hasContent);
  for (const cache of caches) new Paths().empty(`${HOME_DIR}/${cache}`);
  if (wasFull && freeShareOf(HOME_DIR) < STILL_FULL) throw filled(HOME_DIR);
  return { caches, limit };
}

/**
 * A session that began in format 1 has the old path of HOME in its conversation and its files, so there the path
 * goes on working. The mark passes to each later checkpoint.
 */
export function linkOldHome(restoredAreas: string[]): void {
  const mark = `${RUNTIME_DIR}/${OLD_HOME_MARK}`;
  if (!restoredAreas.includes(HOME_AREA)) mkdirSync(mark, { recursive: true });
  if (existsSync(mark) && !lstatSync(OLD_HOME_DIR, { throwIfNoEntry: false })) symlinkSync(HOME_DIR, OLD_HOME_DIR);
}
