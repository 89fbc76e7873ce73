import type { Duplex } from "node:stream";
import { firstLine } from "../core/first-line.js";
import { closingOf, failedOutcome } from "./call.js";
import type { AttachCall } from "./protocol/services.js";

const MAX_CALL_BYTES = 2 ** 20;

/** Is given the stream once the host has been told that its call was accepted. The stream may be destroyed by then. */
export type StreamHandler = (stream: Duplex) => void;

/** Each throws to refuse the call. The signal aborts when the stream closes. */
export type AttachRoutes = {
  [Type in AttachCall["type"]]: (
    call: Extract<AttachCall, { type: Type }>,
    signal: AbortSignal,
  ) => StreamHandler | Promise<StreamHandler>;
};

/** Answers a channel of the route `attach`. */
export async function answerAttach(channel: Duplex, routes: AttachRoutes): Promise<void> {
  const signal = closingOf(channel);
  const line = await firstLine(channel, MAX_CALL_BYTES);
  if (line === undefined) return void channel.destroy();
  let handler: StreamHandler;
  try {
    const call: AttachCall = JSON.parse(line);
    handler = await routes[call.type](call as never, signal);
  } catch (error) {
    return void channel.end(`${JSON.stringify(failedOutcome(error))}\n`).resume();
  }
  channel.write("{}\n");
  try {
    handler(channel);
  } catch {
    channel.destroy();
  }
}
