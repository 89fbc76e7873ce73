import { TurnholdError } from "../../core/errors.js";
import { collectBeforeCopying } from "../../core/garbage.js";
import { bytesIn, readAttachment } from "../../queue/attachments.js";
import type { Attempt } from "../../queue/attempt.js";
import { isMedia } from "../inputs/attachments.js";
import { type Exchange, filesByMessage, filesIn } from "./exchange.js";
import type { RunExchange } from "./history.js";
import { isText, type ShownExchange } from "./messages.js";

/** An attachment's bytes, and as base64: alone, twice in a text of two bytes a character, and twice in fetch's body. */
const COPIES = 10;

/**
 * The history and the current run, with the files that fit in `maxBytes`, the newest first. The history's text files
 * have a limit of their own, and the latest message that has files is always shown them.
 */
export function withinLimit(
  history: RunExchange[],
  exchange: Exchange,
  runId: string,
  maxBytes: number,
): RunExchange[] {
  let left = Math.max(maxBytes, bytesIn(filesByMessage(exchange).find((files) => files.length > 0)));
  const fits = ({ sizeBytes }: { sizeBytes: number }): boolean => {
    if (sizeBytes > left) return false;
    left -= sizeBytes;
    return true;
  };
  const current = { exchange, runId, shown: filesIn(exchange).filter(fits) };
  const earlier = history
    .toReversed()
    .map((run) => ({ ...run, shown: run.shown.filter((file) => !isMedia(file) || fits(file)) }));
  return [...earlier.reverse(), current];
}

/** Attachments are in memory only while the model is asked, and not while a tool or a member works. */
export async function withContents<Result>(
  { db, memory }: Attempt,
  conversation: RunExchange[],
  use: (conversation: ShownExchange[]) => Promise<Result>,
): Promise<Result> {
  const bytes = bytesIn(conversation.flatMap(({ shown }) => shown));
  const release = await memory.hold(COPIES * bytes);
  try {
    const all: ShownExchange[] = [];
    for (const { exchange, runId, shown } of conversation) {
      const contents = new Map<number, Uint8Array>();
      for (const { position, sizeBytes } of shown)
        contents.set(position, await readAttachment(db, { runId, position }, sizeBytes));
      all.push({ ...exchange, contents });
    }
    await collectBeforeCopying(bytes);
    return await use(all);
  } finally {
    // The room is free only once the copies are gone, and whoever comes next may copy too little to see to that.
    void collectBeforeCopying(bytes).finally(release);
  }
}

/** Refuses a run's own attachment that no model could read. A steer's gets a warning, since work would be lost with it. */
export function checkReadable({ report }: Attempt, current: ShownExchange): void {
  for (const file of filesIn(current)) {
    const content = current.contents.get(file.position);
    if (!content || isMedia(file) || isText(content)) continue;
    const message = `A model cannot read the attachment "${file.name}". Send a PNG, JPEG, GIF, WEBP, PDF or UTF-8 text, or give it to an agent with a sandbox.`;
    if (file.position < current.attachments.length) throw new TurnholdError("invalid_request", message);
    report.warn(message);
  }
}
