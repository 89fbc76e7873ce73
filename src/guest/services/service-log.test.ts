import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { ServiceLog } from "./service-log.js";

function read(log: ServiceLog) {
  const reader = new PassThrough();
  log.sendTo(reader, false);
  return text(reader);
}

test.for([1000, 70_001, 2_000_000])(
  "a log that is written %i bytes at a time keeps its last whole lines",
  async (step) => {
    const log = new ServiceLog();
    const all = Buffer.from(Array.from({ length: 100_000 }, (_, line) => `line ${line}\n`).join(""));
    for (let at = 0; at < all.length; at += step) log.add(all.subarray(at, at + step));
    const [, missed, kept] = /^\[turnhold\] (\d+) bytes are left out here\.\n(line .*)$/s.exec(await read(log));
    expect(kept).toBe(all.subarray(Number(missed)).toString());
    expect(Math.ceil(kept.length / 1024)).toBe(256);
  },
);

test("a log without lines is not cut within a character", async () => {
  const log = new ServiceLog();
  log.add(Buffer.from("€".repeat(100_000)));
  expect(await read(log)).toMatch(/here\.\n€+$/);
});
