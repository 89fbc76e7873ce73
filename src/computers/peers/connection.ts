import type { Socket } from "node:net";
import { z } from "zod";
import { ERROR_CODES, hasCode, TurnholdError, toFailure } from "../../core/errors.js";
import type { Channel, ChannelErrors } from "../../guest/protocol/mux/channel.js";
import { Mux } from "../../guest/protocol/mux/mux.js";

const BEAT_MS = 1_000;
const MAX_SILENT_BEATS = 8;
const MAX_MESSAGE_LENGTH = 8192;

// A later release may have codes that this one has not.
const failureSchema = z.object({ code: z.enum(ERROR_CODES).catch("internal_error"), message: z.string() });

const ERRORS: ChannelErrors = {
  encode(error) {
    const { code, message } = toFailure(error);
    return Buffer.from(JSON.stringify({ code, message: message.slice(0, MAX_MESSAGE_LENGTH) }));
  },
  decode(bytes) {
    const { code, message } = failureSchema.parse(JSON.parse(bytes.toString()));
    return new TurnholdError(code, message);
  },
  lost(reason) {
    const message = hasCode(reason, "guest_incompatible")
      ? "The replica that has this computer runs another release of turnhold. Try again when the upgrade is over."
      : "The replica that had this computer has stopped, or cannot be reached. All that was committed is safe.";
    return new TurnholdError("computer_lost", message);
  },
};

/**
 * Shares a connection between two replicas, and closes it when the other end falls silent. It does not keep the
 * process alive. The owner's end gives `accept`.
 */
export function peerMux(socket: Socket, accept?: (channel: Channel) => void): Mux {
  socket.setNoDelay().unref();
  const mux = new Mux({
    input: socket,
    output: socket,
    side: accept ? "guest" : "host",
    // The other end is trusted, and these limits would end all users' streams for being many.
    maxAccepted: Number.POSITIVE_INFINITY,
    maxUnsentBytes: Number.POSITIVE_INFINITY,
    errors: ERRORS,
    accept(route, channel) {
      if (route === "heartbeat") channel.resume();
      else if (route === "attach" && accept) accept(channel);
      else channel.destroy();
    },
  });
  // Beats are counted, not time: a process that was itself held up must not blame the other.
  let silentBeats = 0;
  socket.on("data", () => (silentBeats = 0));
  const heartbeat = mux.open("heartbeat");
  const beating = setInterval(() => (++silentBeats > MAX_SILENT_BEATS ? mux.close() : heartbeat.write(".")), BEAT_MS);
  beating.unref();
  void mux.closed.then(() => clearInterval(beating));
  return mux;
}
