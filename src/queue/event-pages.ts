import type { RunEvent } from "../core/run.js";
import { type Many, type Reserve, withRoom } from "../db/batches.js";
import type { Sql } from "../db/sql.js";
import { PAGE_BYTES, type RunIdentity, readEvents } from "./event-log.js";

/** Yields what `show` makes of each of a run's stored events, with one page of them in memory. */
export async function* eventsOf<Piece>(
  sql: Sql,
  run: RunIdentity,
  reserve: Reserve,
  show: (event: RunEvent) => Many<Piece>,
): AsyncGenerator<Piece> {
  let next: { afterIndex: number; largest: number } | undefined = { afterIndex: -1, largest: PAGE_BYTES };
  while (next) {
    const { afterIndex, largest }: { afterIndex: number; largest: number } = next;
    next = yield* withRoom(reserve, PAGE_BYTES + largest, async function* () {
      const { events, more, nextBytes } = await readEvents(sql, run, afterIndex, largest);
      for (const event of events) yield* show(event);
      return more ? { afterIndex: afterIndex + events.length, largest: nextBytes ?? PAGE_BYTES } : undefined;
    });
  }
}
