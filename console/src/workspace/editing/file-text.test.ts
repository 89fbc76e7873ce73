import { expect, test } from "vitest";
import { decode, fromField, merge, toField } from "./file-text.js";

test.for(["", "a", "a\n", "\uFEFFa\r\nb", "a\r\nb\nc\rd\r\n", "\n\r\n\r\r\n"])("%j comes back as it was", (raw) => {
  expect(fromField(toField(decode(new TextEncoder().encode(raw).buffer) ?? "?"), raw)).toBe(raw);
});

test("among mixed endings, old lines keep theirs and new ones get the usual one", () => {
  expect(fromField("new\na\nc\nd\n", "a\nb\r\nc\r\nd\r\n")).toBe("new\r\na\nc\r\nd\r\n");
});

test("bytes that are not UTF-8, or hold a NUL, are no text", () => {
  expect(
    [
      [0x63, 0xe9],
      [0x61, 0],
    ].map((bytes) => decode(new Uint8Array(bytes).buffer)),
  ).toEqual([undefined, undefined]);
});

test("changes to different places merge, and changes to one place do not", () => {
  const base = "1\n2\n3\n4\n5\n6\n7\n";
  expect(merge(base, base.replace("1", "one"), base.replace("7", "seven"))).toBe("one\n2\n3\n4\n5\n6\nseven\n");
  expect(merge(base, base.replace("1", "one"), base.replace("1", "uno"))).toBeUndefined();
});

test("a change is not merged into another place that looks like its own", () => {
  const block = "a\nb\nc\nd\ne\n";
  const base = `${block}-\n${block}`;
  expect(merge(base, base.replace("c", "mine"), base.replace("c", "theirs"))).toBeUndefined();
});
