import { json } from "node:stream/consumers";
import type { Ask } from "../protocol/guest-messages.js";
import type { Mux } from "../protocol/mux/mux.js";
import type { TurnHost } from "../protocol/turn.js";

/** Carries a harness's questions to the host, each on a channel of its own. */
export function turnHostOver(mux: Mux): TurnHost {
  const ask = <Answer>(question: Ask): Promise<Answer> =>
    json(mux.open("ask").end(`${JSON.stringify(question)}\n`)) as Promise<Answer>;
  return { decide: (call) => ask({ type: "decide", call }), callTool: (call) => ask({ type: "callTool", call }) };
}
