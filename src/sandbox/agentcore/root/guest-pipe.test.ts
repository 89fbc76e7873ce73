import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_CHUNK_BYTES } from "../wire.js";
import { GuestPipe } from "./guest-pipe.js";

test("calls that are repeated, late or unanswered neither repeat nor lose a byte", async () => {
  const step = fc.record({ bytes: fc.uint8Array({ minLength: 1 }), lost: fc.boolean(), repeat: fc.nat() });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 6 }), async (steps) => {
      const echo = new PassThrough();
      const pipe = new GuestPipe(echo, echo);
      const all = Buffer.concat(steps.map(({ bytes }) => bytes));
      const past = [];
      const call = (make) => past.push(make) && make();
      let [written, sent, polls, read] = [0, 0, 0, Buffer.alloc(0)];
      const exchange = async (lost) => {
        const [from, to, number, offset] = [sent, written, ++polls, read.length];
        const { received } = await call(() => pipe.send(from, all.subarray(from, to)));
        const { data } = await call(() => pipe.poll(number, offset));
        if (!lost) [sent, read] = [received, Buffer.concat([read, Buffer.from(data, "base64")])];
      };
      for (const { bytes, lost, repeat } of steps) {
        written += bytes.length;
        await exchange(lost);
        await past[repeat % past.length]();
      }
      while (read.length < all.length) await exchange(false);
      pipe.end({ outOfMemory: false, detail: "over" });
      expect([read, await pipe.poll(++polls, read.length)]).toEqual([all, { data: "", ending: expect.anything() }]);
    }),
    { numRuns: 25 },
  );
});

test("a side that does not read holds up the other, and the end comes only with the last byte", async () => {
  const [input, output] = [new PassThrough(), new PassThrough()];
  const pipe = new GuestPipe(input, output);
  const chunk = Buffer.alloc(MAX_CHUNK_BYTES);
  await pipe.send(0, chunk);
  const blocked = pipe.send(chunk.length, chunk);
  for (let n = 0; n < 3; n++) output.write(chunk);
  const first = await pipe.poll(1, 0);
  expect(await Promise.race([blocked, "waiting"])).toBe("waiting");
  expect([Buffer.byteLength(first.data, "base64"), output.isPaused()]).toEqual([chunk.length, true]);
  input.resume();
  expect(await blocked).toEqual({ received: 2 * chunk.length });

  await pipe.poll(2, chunk.length);
  await pipe.poll(3, 2 * chunk.length);
  pipe.end({ outOfMemory: false, detail: "over" });
  output.write("!");
  expect((await pipe.poll(4, 3 * chunk.length)).data).toBe("IQ==");
  await expect(pipe.send(9 * chunk.length, chunk)).rejects.toThrow("never sent");
});

test("a poll that arrives after the host has said that it rests does not make the microVM busy", async () => {
  const pipe = new GuestPipe(new PassThrough(), new PassThrough());
  pipe.rest(1);
  expect([await pipe.poll(1, 0), pipe.wanted]).toEqual([{ data: "" }, false]);
  const held = pipe.poll(2, 0);
  pipe.rest(1);
  expect(pipe.wanted).toBe(true);
  pipe.rest(2);
  expect([await held, pipe.wanted]).toEqual([{ data: "" }, false]);
});
