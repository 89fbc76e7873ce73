// Looks in a fixture for the text that a harness sends to its model of its own accord.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { inflateRawSync } from "node:zlib";

/** A pack's frames, read as docs/checkpoint-format.md describes them. */
function unpacked(pack) {
  const contents = [];
  for (let at = 8; at < pack.length; at += 10 + pack.readUInt32LE(at + 2)) {
    const payload = pack.subarray(at + 10, at + 10 + pack.readUInt32LE(at + 2));
    contents.push(pack[at + 1] === 1 ? inflateRawSync(payload) : payload);
  }
  return Buffer.concat(contents);
}

/** All that a release's folder holds, with its packs opened. */
export function textOf(release) {
  const files = readdirSync(release.dir, { recursive: true })
    .map((name) => join(release.dir, name))
    .filter((path) => statSync(path).isFile())
    .map((path) => readFileSync(path));
  const values = release.read("database").flatMap(({ row }) => Object.values(row));
  const binary = values.filter((value) => value?.startsWith("\\x")).map((value) => Buffer.from(value.slice(2), "hex"));
  return [...files, ...binary]
    .map((bytes) => (`${bytes.subarray(0, 4)}` === "THPK" ? unpacked(bytes) : bytes))
    .join("\n");
}

const stringsIn = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(stringsIn));

/** The phrases of Claude Code's system prompt, tools and reminders. None has a character that JSON would escape. */
export function phrasesOf({ body: { system, tools, messages } }) {
  const reminders = stringsIn(messages).flatMap(
    (text) => text.match(/<system-reminder>.*?<\/system-reminder>/gs) ?? [],
  );
  const asides = messages.filter(({ role }) => role === "system");
  return stringsIn([system, tools, reminders, asides]).flatMap((text) => text.match(/(?:[A-Za-z,']+ ){6}/g) ?? []);
}
