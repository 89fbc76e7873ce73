import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** The root of the turnhold package. Meaningless inside a guest, which is one bundled file. */
export function packageDir(): string {
  return fileURLToPath(new URL("../../", import.meta.url));
}

export function guestBundlePath(): string {
  return join(packageDir(), "dist", "guest.mjs");
}

/** For what can be fetched or built again. */
export function cacheDir(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "turnhold");
}

/** For what cannot: the embedded database. */
export function defaultDataDir(): string {
  return join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "turnhold");
}
