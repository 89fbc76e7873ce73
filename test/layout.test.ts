// The rules of docs/architecture.md that dependency-cruiser cannot see.
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const sources = readdirSync("src", { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts") && !file.endsWith(".test.ts"))
  .map((file) => ({ file, folder: file.split("/")[0], text: readFileSync(`src/${file}`, "utf8") }));
const found = (pattern) =>
  sources.flatMap((source) => [...source.text.matchAll(pattern)].map(([, name]) => ({ ...source, name })));

test("no two exported types share a name", () => {
  const names = found(/^export (?:abstract )?(?:interface|type|class) (\w+)/gm).map(({ name }) => name);
  expect(names.length).toBeGreaterThan(500);
  expect(names.filter((name, at) => names.indexOf(name) !== at)).toEqual([]);
});

test("no WeakMap at the top of a module does the wiring", () => {
  expect(found(/^(?:export )?const (\w+) = new WeakMap/gm).map(({ file }) => file)).toEqual([]);
});

const OWNERS = {
  db: "turnhold",
  queue: "runs lanes events journal tool_calls attachments uploads upload_pieces known_dependencies",
  sessions: "sessions session_counts history commits commit_calls",
  checkpoint: "checkpoints checkpoint_segments outputs output_segments packs pack_bytes pack_reviews segments",
  computers: "computers",
  compose: "components component_versions",
  server: "servers signing_key",
};
/** Where one statement has to span two owners, to be atomic or to save a turn a round trip. */
const JOINS = {
  queue: "sessions",
  sessions: `${OWNERS.checkpoint} runs lanes events attachments tool_calls`,
  computers: "sessions lanes",
};

test("a table is named only by its own folder, and by the few joins that are listed", () => {
  const tables = found(/CREATE TABLE (?:IF NOT EXISTS )?(\w+)/g).map(({ name }) => name);
  expect(Object.values(OWNERS).join(" ").split(" ").sort()).toEqual(tables.sort());
  const strays = found(/\b(?:FROM|JOIN|INTO|UPDATE|USING) (\w+)/g)
    .filter(({ file, name }) => tables.includes(name) && !file.startsWith("db/migrations/"))
    .filter(({ folder, name }) => !`${OWNERS[folder]} ${JOINS[folder]}`.split(" ").includes(name));
  expect(strays.map(({ file, name }) => `${file}: ${name}`)).toEqual([]);
});
