import { json } from "node:stream/consumers";
import type { TurnHost } from "../harness/turn.js";
import type { GuestQuestion } from "./protocol/messages.js";
import type { Mux } from "./protocol/mux/mux.js";

/** Carries a harness's questions to the host, each on a channel of its own. */
export function turnHostOver(mux: Mux): Required<TurnHost> {
  const ask = <Answer>(question: GuestQuestion): Promise<Answer> =>
    json(mux.open("ask").end(`${JSON.stringify(question)}\n`)) as Promise<Answer>;
  return {
    decide: (call) => ask({ type: "decide", call }),
    callTool: (call) => ask({ type: "callTool", call }),
    steers: (asked) => ask({ type: "steers", ...asked }),
  };
}
