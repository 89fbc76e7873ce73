// The rules of docs/architecture.md that dependency-cruiser cannot see.
import { readdirSync, readFileSync } from "node:fs";
import ts from "typescript";
import { expect, test } from "vitest";
import { HARNESS_KINDS } from "../src/harness/definitions.js";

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
  db: "turnhold servers",
  queue:
    "runs lanes events journal tool_calls outside_calls steers attachments uploads upload_pieces known_dependencies",
  sessions: "sessions session_counts history commits commit_calls draft_edits environments previews",
  checkpoint: "checkpoints checkpoint_segments outputs output_segments packs pack_bytes pack_reviews segments",
  computers: "computers peers",
  compose: "components component_versions",
  server: "signing_key",
};
/** Where one statement has to span two owners, to be atomic or to save a turn a round trip. */
const JOINS = {
  queue: "sessions",
  sessions: `${OWNERS.checkpoint} runs lanes events attachments tool_calls steers`,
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

const MAY_NAME_A_HARNESS = [
  "harness/list.ts",
  // The public classes, and errors that point to them.
  ...["index.ts", "agents/harness/claude-agent.ts", "agents/harness/codex-agent.ts"],
  ...["agents/component.ts", "agents/external-agent.ts", "agents/model/options.ts"],
  // The stored configs, whose fields are allowed one by one.
  ...["wire/components-config.ts", "compose/stored/agents.ts", "compose/stored/registry.ts"],
  // Headers of the model APIs.
  ...["gateway/anthropic.ts", "gateway/openai.ts", "gateway/forward.ts"],
  // A model's id in an example, and the refusal of a schema that OpenAI's strict mode cannot say.
  ...["agents/model/language-model.ts", "harness/schemas/openai.ts"],
];

test("only a harness's own folder names it in code, and the few files that are listed", () => {
  const printer = ts.createPrinter({ removeComments: true });
  const codeOf = ({ file, text }) => printer.printFile(ts.createSourceFile(file, text, ts.ScriptTarget.Latest));
  const name = new RegExp(HARNESS_KINDS.join("|"), "i");
  const naming = sources
    .filter(({ file }) => !HARNESS_KINDS.some((kind) => file.startsWith(`harness/${kind}/`)))
    .filter((source) => name.test(source.text) && name.test(codeOf(source)));
  expect(naming.map(({ file }) => file).sort()).toEqual(MAY_NAME_A_HARNESS.toSorted());
});
