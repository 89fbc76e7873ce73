import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { encodeFrame, FRAME, GUEST_PROTOCOL_VERSION, NO_PAYLOAD } from "./frames.js";
import { Mux } from "./mux.js";

test.for([
  ["reset", [FRAME.open, FRAME.reset], 0],
  ["ended and reset, unread", [FRAME.open, FRAME.data, FRAME.end, FRAME.reset], 4],
])("channels that the guest has %s do not count against it, and are not all kept", async ([, types, kept]) => {
  const [input, output, accepted] = [new PassThrough(), new PassThrough(), []];
  const mux = new Mux({ input, output, side: "host", maxAccepted: 4, accept: (_, channel) => accepted.push(channel) });
  const framesOf = (channel) =>
    types.map((type) => ({ type, channel, payload: type === FRAME.data ? Buffer.from("x") : NO_PAYLOAD }));
  const hello = { type: FRAME.hello, channel: 0, payload: Buffer.from(GUEST_PROTOCOL_VERSION) };
  const frames = [hello, ...Array.from({ length: 20 }, (_, at) => framesOf(2 * at + 2)).flat()];
  input.write(Buffer.concat(frames.map((frame) => encodeFrame(frame))));
  await setImmediate();
  expect([mux.isOpen, accepted.length, accepted.filter(({ destroyed }) => !destroyed).length]).toEqual([
    true,
    20,
    kept,
  ]);
});
