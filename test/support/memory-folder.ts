import { existsSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";

const SHARED_MEMORY = "/dev/shm";

/**
 * Where to make a folder for a Postgres that holds nothing of value. turnhold's own never gives up fsync, which on a
 * disk is most of the time that a new schema or cluster takes. So: memory, if it has this much room.
 */
export function folderForPostgres(bytes: number) {
  if (!existsSync(SHARED_MEMORY)) return tmpdir();
  const { bavail, bsize } = statfsSync(SHARED_MEMORY);
  return bavail * bsize >= bytes ? SHARED_MEMORY : tmpdir();
}
