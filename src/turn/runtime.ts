import { Maintenance } from "../computers/maintenance.js";
import { Periodic } from "../core/periodic.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Database } from "../db/database.js";
import { Queue } from "../queue/queue.js";
import { mergeSessionCounts } from "../sessions/counts.js";
import { expireDrafts } from "../sessions/drafts.js";
import { expireEnvironments } from "../sessions/environments.js";
import { expirePreviews } from "../sessions/previews.js";

const MERGE_COUNTS_SECONDS = 30;
const EXPIRE_SECONDS = 60;

/** All that one process runs on one database. `PostgresDb` builds it on first use, and closes it before the pool. */
export class Runtime {
  readonly queue: Queue;
  readonly maintenance: Maintenance;
  readonly #closers: (() => Promise<void>)[] = [];

  constructor(db: Database, settings: QueueSettings) {
    this.queue = new Queue(db, settings);
    this.maintenance = new Maintenance(db.forTurns, this.queue.outages, this.queue.settings);
    const merging = new Periodic("merge the counts of sessions", MERGE_COUNTS_SECONDS, () => mergeSessionCounts(db));
    const expiry = new Periodic("delete old drafts", EXPIRE_SECONDS, () => expireDrafts(db));
    const pruning = new Periodic("delete old environments", EXPIRE_SECONDS, () => expireEnvironments(db));
    const previews = new Periodic("delete expired previews", EXPIRE_SECONDS, () => expirePreviews(db));
    for (const upkeep of [merging, expiry, pruning, previews]) this.onClose(() => upkeep.stop());
  }

  onClose(closer: () => Promise<void>): void {
    this.#closers.push(closer);
  }

  async close(): Promise<void> {
    // Their edits are runs, so these go while the queue is open.
    await this.maintenance.awake.close();
    // Then the queue: its last turns still add warm computers, and commits for a hook to hear of.
    await this.queue.close();
    for (const closer of this.#closers) await closer();
    await this.maintenance.close();
  }
}
