import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { demultiplex } from "./attachment.js";

function frame(channel, payload) {
  const header = Buffer.from([channel, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(payload.length, 4);
  return Buffer.concat([header, payload]);
}

test("frames are taken apart wherever the connection splits them", async () => {
  const frames = fc.array(fc.tuple(fc.constantFrom(1, 2), fc.uint8Array({ maxLength: 40 })));
  await fc.assert(
    fc.asyncProperty(frames, fc.integer({ min: 1, max: 30 }), async (sent, step) => {
      const socket = new PassThrough();
      const stderr = [];
      const stdout = buffer(demultiplex(socket, (bytes) => stderr.push(bytes)));
      const wire = Buffer.concat(sent.map(([channel, payload]) => frame(channel, payload)));
      for (let at = 0; at < wire.length; at += step) socket.write(wire.subarray(at, at + step));
      socket.end();
      const sentOn = (wanted) =>
        Buffer.concat(sent.filter(([channel]) => channel === wanted).map(([, bytes]) => bytes));
      expect(await stdout).toEqual(sentOn(1));
      expect(Buffer.concat(stderr)).toEqual(sentOn(2));
    }),
  );
});

test("a slow reader holds the connection back", async () => {
  const socket = new PassThrough();
  const stream = demultiplex(socket, () => {});
  for (let count = 0; count < 100; count++) socket.write(frame(1, Buffer.alloc(65536)));
  socket.end();
  await setImmediate();
  expect(stream.readableLength).toBeLessThanOrEqual(2 * 65536);
  expect(await buffer(stream)).toHaveLength(100 * 65536);
});

test("a connection that ends inside a frame is an error", async () => {
  const socket = new PassThrough().end(frame(1, Buffer.from("whole")).subarray(0, -1));
  await expect(buffer(demultiplex(socket, () => {}))).rejects.toThrow("inside a frame");
});
