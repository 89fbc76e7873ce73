import fc from "fast-check";
import { expect, test } from "vitest";
import { Scrollback, withoutQueries } from "./scrollback.js";

test("a scrollback holds the last bytes of all that it was given", () => {
  const holdsTheEnd = fc.property(fc.array(fc.uint8Array({ maxLength: 40 })), (pieces) => {
    const scrollback = new Scrollback(16);
    for (const piece of pieces) scrollback.append(Buffer.from(piece));
    expect(scrollback.read(scrollback.start, scrollback.end)).toEqual(Buffer.concat(pieces).subarray(-16));
  });
  fc.assert(holdsTheEnd);
});

test("a replay has its colours and its length, and no query", () => {
  const output = Buffer.from("é\x1b[6n\x1b[31m\x1b[>c\x1b]11;?\x07red\x1b[?2026$p\x1b[2C");
  const replay = withoutQueries(output);
  expect([replay.length, String(replay).replaceAll("\0", "")]).toEqual([output.length, "é\x1b[31mred\x1b[2C"]);
});
