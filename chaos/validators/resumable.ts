import type { History, Seen } from "../history.js";
import { NARRATION } from "../prompts.js";
import { readerOf } from "./reader.js";

const indexesOf = (events: readonly { index: number }[]): string => events.map(({ index }) => index).join();
const gist = (events: readonly Omit<Seen, "digest">[]): string =>
  JSON.stringify(events.map(({ index, name, text }) => [index, name, text]));

/** A run's events are stored, ordered, unique and gap-free, and any replica resumes them from any index. */
export function* resumable(history: History): Generator<string> {
  const followed = new Map(history.of("followed").map(({ runId, events }) => [runId, events]));
  const replayed = new Map(history.of("replayed").map((replay) => [replay.runId, replay]));

  for (const { runId, turn, copied, events, eventCount, status, stopReason, content } of history.of("run")) {
    if (copied) continue;
    if (events.length !== eventCount || events.some(({ index }, position) => index !== position)) {
      yield `${turn} counts ${eventCount} events, and stored those with the indexes ${indexesOf(events)}`;
    }
    // An interrupted turn has no answer, so its content is all that it said.
    const { text } = readerOf(events);
    const said = stopReason ? text : text.replace(NARRATION, "");
    if (status === "COMPLETED" && said.trim() !== content.trim())
      yield `The events of ${turn} do not add up to its answer`;

    const live = followed.get(runId);
    if (live && gist(live) !== gist(events)) {
      yield `The client of ${turn} got the events ${indexesOf(live)}, which are not the ${events.length} stored`;
    }
    const replay = replayed.get(runId);
    if (!replay) continue;
    const { afterIndex } = replay;
    if (gist(replay.events) !== gist(events.slice(afterIndex + 1))) {
      yield `Resumed after ${afterIndex}, ${turn} gave the events ${indexesOf(replay.events)} of ${events.length}`;
    }
    for (const { index, digest } of replay.events) {
      const first = live?.find((event) => event.index === index);
      if (first && first.digest !== digest) yield `Event ${index} of ${turn} was not the same the second time`;
    }
  }
}
