import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { FileCheckpointStore } from "../../src/index.js";

/** Files by which the campaign arms a fault in whichever replica writes next. */
export const switchesIn = (dir: string): Record<"failing" | "SIGKILL" | "SIGSTOP", string> => ({
  failing: join(dir, "store-fails"),
  SIGKILL: join(dir, "trap-kill"),
  SIGSTOP: join(dir, "trap-freeze"),
});

export const packsIn = (dir: string): string => join(dir, "packs");

/** A turn writes its pack just before it commits, so this is also where a replica can be stopped at that very point. */
export class FaultyStore extends FileCheckpointStore {
  readonly #switches: ReturnType<typeof switchesIn>;
  #failures = 0;

  constructor(dir: string) {
    super({ dir: packsIn(dir), shared: true });
    this.#switches = switchesIn(dir);
  }

  override async put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    if (existsSync(this.#switches.failing)) {
      // In turn: half of it lands, all of it does, and none.
      const landed = [bytes.length >> 1, bytes.length][this.#failures++ % 3];
      if (landed) await super.put(key, bytes.subarray(0, landed), signal);
      throw new Error("no space left on device");
    }
    await super.put(key, bytes, signal);
    for (const name of ["SIGKILL", "SIGSTOP"] as const) {
      const trap = this.#switches[name];
      try {
        // Only one replica's rename succeeds, and it tells the campaign which.
        renameSync(trap, `${trap}.${process.pid}`);
      } catch {
        continue;
      }
      process.kill(process.pid, name);
    }
  }
}
