import type { StoredCall, StoredEvent } from "../history.js";

export interface Reading {
  text: string;
  calls: StoredCall[];
}

/** What a reader is left with who applies each event as the manual says. */
export function readerOf(events: readonly StoredEvent[]): Reading {
  let text = "";
  let calls = new Map<string, StoredCall>();
  let atPause = { text, calls: new Map(calls) };
  for (const { name, text: more, length = 0, call, voidToolCalls = [] } of events) {
    if (name === "RunContent") text += more;
    if (name === "RunContentRetracted") text = text.slice(0, text.length - length);
    if (call) calls.set(call.id, call);
    for (const id of voidToolCalls) calls.delete(id);
    if (name === "RunPaused") atPause = { text, calls: new Map(calls) };
    if (name === "RunRetried") [text, calls] = [atPause.text, new Map(atPause.calls)];
  }
  return { text, calls: [...calls.values()] };
}
