import { isUtf8 } from "node:buffer";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encodingOf } from "./file-encoding.js";

const TYPES = [undefined, "application/json", "application/pdf", "application/x-python", "text/plain", "text/csv"];
const base64 = (text, encoding?) => Buffer.from(text, encoding).toString("base64");

test.for(['{"a": 1}', "print('hi')\n", "héllo wörld", "hello", "hello\n", "hi", "import_data", "a=1"])(
  "%j is text, whatever its type",
  (content) => {
    expect(TYPES.map((mediaType) => encodingOf({ content, mediaType }))).toEqual(TYPES.map(() => "text"));
  },
);

test.for([
  "test",
  "test\n",
  "TestData",
  "true",
  "1234",
  "550e8400-e29b-41d4-a716-446655440000",
  "d41d8cd98f00b204e9800998ecf8427e",
])("%j, which is base64 too, is text if its type or name says so, and is otherwise refused", (content) => {
  const hints = [{ mediaType: "text/plain" }, { mediaType: "application/json" }, { name: "a.txt" }];
  expect(hints.map((hint) => encodingOf({ content, ...hint }))).toEqual(["text", "text", "text"]);
  expect([encodingOf({ content }), encodingOf({ content, mediaType: "application/pdf" })]).toEqual([
    undefined,
    undefined,
  ]);
});

test("base64 is never taken for text, however short, wrapped or padded, unless its type or name is a text's", () => {
  const bytes = fc.oneof(
    fc.uint8Array({ minLength: 1, maxLength: 9 }),
    fc.uint8Array({ minLength: 1, maxLength: 200, size: "max" }),
    fc.nat(255).map((byte) => Buffer.alloc(300, byte)),
  );
  const spelling = fc.constantFrom(
    (file) => base64(file),
    (file) => Buffer.from(file).toString("base64url"),
    (file) => base64(file).replace(/.{30}/g, "$&\n"),
    (file) => `\n${base64(file)}\n`,
    (file) => `${base64(file)}==`,
  );
  const type = fc.constantFrom(undefined, "application/octet-stream", "application/gzip");
  const isSafe = (file, spell, mediaType) => encodingOf({ content: spell(file), mediaType }) !== "text";
  fc.assert(fc.property(bytes, spelling, type, isSafe), { numRuns: 5000 });
});

test("a text/* file is never taken for base64, unless its size says so", () => {
  const token = fc.uint8Array({ minLength: 1, maxLength: 12 }).map((it) => base64(it));
  const row = fc.constantFrom(..."T/+Z").map((character) => character.repeat(200));
  const isSafe = (content) => encodingOf({ content, mediaType: "text/plain" }) !== "base64";
  fc.assert(fc.property(fc.oneof(token, row), isSafe), { numRuns: 2000 });
});

test("bytes and text that the Python client has encoded are read as base64", () => {
  const bytes = fc.uint8Array({ minLength: 18, maxLength: 200 });
  const text = fc.string({ minLength: 1 }).map((it) => Buffer.from(it));
  const type = fc.constantFrom(...TYPES.filter((it) => !it?.startsWith("text/")));
  const isRead = (file, mediaType) => encodingOf({ content: base64(file), mediaType }) === "base64";
  fc.assert(fc.property(fc.oneof(bytes, text), type, isRead), { numRuns: 2000 });
});

test("base64 may be wrapped, unpadded or URL-safe", () => {
  const pdf = Buffer.concat([Buffer.from("%PDF-1.7"), Buffer.alloc(200, 0xfb)]);
  for (const content of [`${base64(pdf).replace(/.{76}/g, "$&\r\n")}\n`, pdf.toString("base64url")])
    expect(encodingOf({ content })).toBe("base64");
});

test("a text/* file in another encoding than UTF-8 needs its size, and one that holds other base64 is text", () => {
  const files = [
    Buffer.from("caf\xe9\r\n", "latin1"),
    Buffer.from("\ufeffa,b", "utf16le"),
    Buffer.from("\xcf\xf0\xe8\xe2\xe5\xf2 ".repeat(20), "latin1"),
  ];
  expect(files.filter(isUtf8)).toEqual([]);
  const read = (content, size?) => encodingOf({ content, size, mediaType: "text/csv" });
  for (const file of files)
    expect([read(base64(file)), read(base64(file), file.length)]).toEqual([undefined, "base64"]);
  for (const content of [base64("some text"), base64([0, 200, 1, 2]), `${base64(files[0])}\n`, "TODO", "AB12\nCD34\n"])
    expect(read(content)).toBe("text");
});

test("what could be either is decided by its size or type, and otherwise not at all", () => {
  const hints = [{}, { size: 4 }, { size: 3 }, { mediaType: "text/plain" }, { mediaType: "application/zip" }];
  const read = hints.map((hint) => encodingOf({ content: "AAEC", ...hint }));
  expect(read).toEqual([undefined, "text", "base64", "text", "base64"]);
  expect(encodingOf({ content: base64("\xcf\xf0\xe8\xe2", "latin1"), mediaType: "text/plain" })).toBeUndefined();
});

test("damaged base64 is not taken for text", () => {
  const pdf = base64("%PDF-1.7 and a few pages>>>");
  for (const content of [pdf.replace("+", " "), pdf.slice(0, 25), `data:application/pdf;base64,${pdf}`])
    expect(encodingOf({ content })).toBeUndefined();
});
