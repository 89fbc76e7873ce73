import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeFrame, FRAME, FrameReader } from "./frames.js";
import { Mux } from "./mux.js";

function connected(accept) {
  const [down, up] = [new PassThrough(), new PassThrough()];
  new Mux({ input: down, output: up, side: "guest", maxAccepted: 9, accept });
  return new Mux({ input: up, output: down, side: "host", maxAccepted: 0, accept });
}

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

test("frames come out as they went in, however the bytes are cut", () => {
  const frames = fc.array(
    fc.record({
      type: fc.constantFrom(...Object.values(FRAME)),
      channel: fc.nat(),
      payload: fc.uint8Array().map(Buffer.from),
    }),
  );
  fc.assert(
    fc.property(frames, fc.integer({ min: 1, max: 40 }), (sent, step) => {
      const bytes = Buffer.concat(sent.map(encodeFrame));
      const reader = new FrameReader();
      const got = [];
      for (let at = 0; at < bytes.length; at += step) got.push(...reader.read(bytes.subarray(at, at + step)));
      expect(got).toEqual(sent);
    }),
  );
});

test("a channel that nobody reads holds a window's worth and holds up no other", async () => {
  const channels = {};
  const host = connected((route, channel) => {
    channels[route] = route === "echo" ? channel.pipe(channel) : channel;
  });
  const bytes = randomBytes(8 * 2 ** 20);
  const stalled = host.open("stalled").end(bytes);
  expect(sha256(await buffer(host.open("echo").end(bytes)))).toBe(sha256(bytes));
  expect(channels.stalled.readableLength).toBeLessThanOrEqual(2 ** 20);
  expect(stalled.writableFinished).toBe(false);
  expect(sha256(await buffer(channels.stalled))).toBe(sha256(bytes));
});

test("what was ended before a reset can still be read, and what was not cannot", async () => {
  const host = connected((route, channel) => channel[route]("words", () => channel.destroy()));
  const [whole, broken] = [host.open("end"), host.open("write")];
  await once(broken, "close");
  expect(await text(whole)).toBe("words");
  await expect(text(broken)).rejects.toThrow();
});
