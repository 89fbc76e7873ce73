import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { say } from "./main.mjs";

const STALE_MS = 60_000;

const remove = (path) => rmSync(path, { recursive: true, force: true });

/** Its process is gone, or has stopped touching it: the pid may since have gone to another. */
function isStale(lock, owner) {
  try {
    process.kill(Number.parseInt(owner, 10), 0);
    return Date.now() - statSync(join(lock, owner)).mtimeMs > STALE_MS;
  } catch (error) {
    return error.code !== "EPERM";
  }
}

/** The lock is a folder with one entry, named after its owner. A rename over it succeeds only while it is empty. */
function tryLock(lock, id) {
  mkdirSync(lock, { recursive: true });
  for (const owner of readdirSync(lock)) if (isStale(lock, owner)) remove(join(lock, owner));
  const claim = `${lock}.${id}`;
  mkdirSync(join(claim, id), { recursive: true });
  try {
    renameSync(claim, lock);
    return true;
  } catch (error) {
    remove(claim);
    if (error.code === "ENOTEMPTY" || error.code === "EEXIST") return false;
    throw error;
  }
}

export async function withLock(lock, work) {
  const id = `${process.pid}-${randomUUID()}`;
  if (!tryLock(lock, id)) {
    say("Waiting for another process to finish setting up this checkout...");
    while (!tryLock(lock, id)) await sleep(100);
  }
  const entry = join(lock, id);
  const heartbeat = setInterval(() => {
    if (statSync(entry, { throwIfNoEntry: false })) utimesSync(entry, new Date(), new Date());
  }, 1000);
  try {
    return await work();
  } finally {
    clearInterval(heartbeat);
    remove(entry);
  }
}
