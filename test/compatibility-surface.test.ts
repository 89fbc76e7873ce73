import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Option } from "commander";
import ts from "typescript";
import { expect, test } from "vitest";
import { program } from "../src/cli/program.js";
import { ERROR_CODES } from "../src/core/errors.js";
import { packageDir } from "../src/core/folders.js";
import { breaks } from "./compatibility/breaks.js";
import { unlistedBreaks } from "./compatibility/changelog.js";
import { readShown, shownNames } from "./compatibility/manual.js";
import { Release, releases } from "./compatibility/release.js";
import {
  apiDocument,
  apiSnapshot,
  cliSnapshot,
  errorSnapshot,
  publicDeclarations,
  SNAPSHOTS,
} from "./compatibility/snapshots.js";
import { compile, ownFiles, typeSnapshot } from "./compatibility/type-snapshot.js";
import { scratchDir } from "./support/agents.js";
import { ALL_ONLY } from "./support/tiers.js";

const CHANGELOG = readFileSync(join(packageDir(), "CHANGELOG.md"), "utf8");

test.each(Object.keys(SNAPSHOTS))("the %s that a release showed still work, or have an upgrade step", async (name) => {
  const now = await SNAPSHOTS[name]();
  expect(releases()).not.toEqual([]);
  for (const release of releases()) {
    const shown = readShown(release);
    const found = breaks(Object.fromEntries(release.read(name)), now, (it) => shown.includes(it));
    const advice = `This breaks programs written for ${release}. Undo it, or list it as docs/compatibility.md says`;
    expect(unlistedBreaks(found, CHANGELOG, release.version), advice).toEqual([]);
  }
});

test("the public declarations compile, and need no types but Node's and zod's", ALL_ONLY, () => {
  const { program } = publicDeclarations();
  const files = ownFiles(program);
  const errors = files.flatMap((file) => program.getSemanticDiagnostics(file));
  expect(
    errors.map(({ file, messageText }) => `${file.fileName}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`),
  ).toEqual([]);
  const imports = files.flatMap(({ text }) => ts.preProcessFile(text).importedFiles.map(({ fileName }) => fileName));
  expect([...new Set(imports.filter((name) => !/^(\.|node:)/.test(name)))]).toEqual(["zod"]);
});

const LIBRARY = `
interface Options { id: string; mode?: "a" | "b"; tags?: readonly string[]; hook?: (run: Run) => string | void }
export interface Run<Output = unknown> { status: "OK" | "ERROR"; content: string; output?: Output; parent?: Run }
export type Event = { type: "text"; text: string } | { type: "end" };
export declare abstract class Store { abstract get(key: string): Promise<string | undefined>; }
export declare class Agent {
  constructor(options: Options, store?: Store);
  run(message: string): Promise<Run>;
  events(): Event[];
}`;

const TYPE_EDITS = [
  [/Options/g, "Renamed"],
  ["id: string;", "id?: string | number; extra?: boolean;"],
  ['"a" | "b"', "string"],
  ["content: string;", "content: string; more: number;"],
  ['"OK"', '"OK" | "PAUSED"'],
  ['{ type: "end" }', '{ type: "end" } | { type: "new" }'],
  ["(run: Run)", "(run: Run, extra: number)"],
  ["(message: string)", "(message: string, options?: Options)"],
  ["class Store {", "class Store { close(): void;"],
  ["export declare class Agent", "export declare class Bot", "lib Agent` was removed"],
  ["export interface Run", "export {}; interface Run", "`lib Run` was removed"],
  ["events()", "stream()", ".events` was removed"],
  ["mode?:", "kind?:", ".mode` was removed"],
  ["mode?:", "mode:", ".mode` is newly required"],
  ['"a" | "b"', '"a"', '.mode` can no longer be "b"'],
  ["readonly string[]", "string[]", ".tags` is narrowed"],
  ["(message: string)", "(message: string, to: string)", ".run(…).1` is newly required"],
  ["content: string", "content?: string", ".content` may now be absent"],
  ["content: string", "content: string | null", ".content` may now be null"],
  [' | { type: "end" }', "", "can no longer be end"],
  ["text: string", "text: number", ".text` can no longer be string"],
  ["Output = unknown", "Output", "Run<>.0` is newly required"],
  ["class Store {", "class Store { abstract close(): void;", ".close` is newly required"],
  ["Promise<string | undefined>", "Promise<string>", ".get()` can no longer be undefined"],
];

function expectBreak(found, expected, edit) {
  if (expected) expect(found.flat(), `${edit}`).toContainEqual(expect.stringContaining(expected));
  else expect(found, `${edit}`).toEqual([]);
}

/** The snapshots of a library, and of the same after each edit. */
function snapshotsOf(library, edits) {
  const dir = scratchDir();
  const files = [["", ""], ...edits].map(([from, to], at) => {
    expect(library).toMatch(from);
    writeFileSync(join(dir, `${at}.d.ts`), `${library.replace(from, to)}\nexport {};`);
    return join(dir, `${at}.d.ts`);
  });
  const compiled = compile(files, { types: [], lib: ["lib.es5.d.ts"] });
  return files.map((lib) => typeSnapshot(compiled, { lib }));
}

test("a change to a type is a break only if it removes, narrows or demands", () => {
  const [before, ...edited] = snapshotsOf(LIBRARY, TYPE_EDITS);
  for (const [at, [, to, expected]] of TYPE_EDITS.entries()) expectBreak(breaks(before, edited[at]), expected, to);
});

test("so is a change to a command or an error code", () => {
  const flag = (command, long) => command.options.find((option) => option.long === long);
  for (const [edit, expected] of [
    [(run) => run.option("--new")],
    [(run) => run.name("go").alias("run").parent.command("new")],
    [(run) => flag(run, "--sandbox").argChoices.push("new")],
    [(run) => run.name("go"), "turnhold run` was removed"],
    [(run) => run.options.splice(run.options.indexOf(flag(run, "--json")), 1), "run.--json` was removed"],
    [(run) => flag(run, "--sandbox").argChoices.pop(), 'can no longer be "none"'],
    [(run) => Object.assign(flag(run, "--json"), { required: true }), "--json` can no longer be true"],
    [(run) => run.addOption(new Option("--new <x>").makeOptionMandatory()), "--new` is newly required"],
    [(run) => run.registeredArguments[0].argRequired(), "run.0` is newly required"],
    [(run) => flag(run.parent.commands[0], "--port").default(1), "--port` has another default"],
  ]) {
    const cli = program();
    edit(cli.commands.find((command) => command.name() === "run"));
    expectBreak(breaks(cliSnapshot(), cliSnapshot(cli)), expected, edit);
  }
  expect(breaks(errorSnapshot(), errorSnapshot([...ERROR_CODES, "new"]))).toEqual([]);
  expect(breaks(errorSnapshot(), errorSnapshot(ERROR_CODES.slice(1)))).toEqual([["`invalid_settings` was removed"]]);
});

test("so is a change to a route", async () => {
  const document = await apiDocument();
  const parameter = (list, name) => list.parameters.find((it) => it.name === name);
  for (const [edit, expected] of [
    [({ paths }) => Object.assign(paths, { "/new": paths["/sessions"] })],
    [({ list }) => list.parameters.push({ in: "query", name: "new", schema: {} })],
    [({ Run }) => Object.assign(Run.properties, { new: {} }) && Run.required.push("new")],
    [({ ContinueRequest }) => ContinueRequest.required.pop()],
    [({ paths }) => delete paths["/sessions"].get, "GET /sessions` was removed"],
    [({ list }) => Object.assign(parameter(list, "limit"), { name: "size" }), "query limit` was removed"],
    [({ list }) => Object.assign(parameter(list, "limit"), { required: true }), "query limit` is newly required"],
    [({ list }) => Object.assign(parameter(list, "limit").schema, { maximum: 2 }), "narrowed by its maximum"],
    [({ list }) => Object.assign(list, { "x-access": "admin" }), "GET /sessions scopes"],
    [({ ContinueRequest }) => ContinueRequest.required.push("tools"), ".tools` is newly required"],
    [({ Run }) => delete Run.properties.status, ".status` was removed"],
    [({ Run }) => Object.assign(Run, { required: [] }), ".run_id` may now be absent"],
    [(all) => delete all.Error.properties.detail, "any refusal.detail` was removed"],
  ]) {
    const edited = structuredClone(document);
    edit({ paths: edited.paths, list: edited.paths["/sessions"].get, ...edited.components.schemas });
    expectBreak(breaks(apiSnapshot(document), apiSnapshot(edited)), expected, edit);
  }
});

test("a class that nobody could extend may become one to extend, with abstract members", () => {
  const library = LIBRARY.replace("export declare abstract class", "export type { Store }; declare abstract class");
  const opened = [
    /export type { Store }.* class Store {/,
    "export declare abstract class Store { abstract close(): void;",
  ];
  const [before, after] = snapshotsOf(library, [opened]);
  expect(breaks(before, after)).toEqual([]);
});

test("a break deep in one member of a union is not stated as the loss of that member", () => {
  const library = "export type Step = { run: { a: 1; b: 1 } } | { approval: string };";
  const [before, after] = snapshotsOf(library, [["a: 1; b: 1", ""]]);
  expect(breaks(before, after).flat()).toEqual(["`lib Step.run.a` was removed", "`lib Step.run.b` was removed"]);
});

/** The names that a manual shows of these snapshots. */
function shownBy(manual, snapshots) {
  const root = scratchDir();
  for (const [path, text] of Object.entries(manual)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  const release = new Release("1.0.0", scratchDir());
  for (const name of Object.keys(SNAPSHOTS)) release.write(name, Object.entries(snapshots[name] ?? {}));
  return shownNames(release, root);
}

test("a manual shows the names in its code and examples, and every route, but no ordinary word", () => {
  const entries = (...names) => Object.fromEntries(names.map((name) => [name, {}]));
  const manual = {
    "README.md":
      "Commit your work. A DiskStore keeps it, and `AgentOptions` has more.\n```ts\nnew Team();\n```\nSandbox",
    "docs/cli.md": "`sessions list` fails with `busy`. Then migrate.",
    "examples/a/main.mjs": "new Workflow();",
    "examples/a/node_modules/b/index.js": "Sandbox",
    "CHANGELOG.md": "`Commit`",
  };
  const snapshots = {
    types: entries(
      "type lib Commit",
      "lib DiskStore",
      "lib Agent",
      "lib Team",
      "type lib Team<>",
      "lib Sandbox",
      "lib Workflow",
    ),
    commands: entries("cli sessions list", "cli migrate"),
    errors: entries("busy", "lost"),
    routes: entries("GET /teams", "#/components/schemas/Team"),
  };
  expect(shownBy(manual, snapshots)).toEqual([
    "lib DiskStore",
    "lib Team",
    "lib Workflow",
    "cli sessions list",
    "busy",
    "GET /teams",
  ]);
});

/** What the check says of an edit to LIBRARY 1.0.0, whose manual shows `Agent` and `Store` alone. */
function check(edit, changelog = "## 1.0.0") {
  const [before, after] = snapshotsOf(LIBRARY, [edit]);
  const shown = shownBy({ "README.md": "`new Agent(options, store)` takes a `Store`. Run it." }, { types: before });
  return unlistedBreaks(
    breaks(before, after, (name) => shown.includes(name)),
    changelog,
    "1.0.0",
  );
}

const RENAME = ["class Agent", "class Bot"];
const REMOVED = "`lib Agent` was removed";
const table = (change, step = "Use `Bot`.") =>
  `| What changed | What to do |\n| --- | --- |\n| ${change}. | ${step} |\n`;
const upgrading = (text, version = "Next") => `## ${version}\n\n### Upgrading\n\n${text}\n## 1.0.0\n`;

test("removing a name that the manual showed fails", () => {
  expect(check(RENAME)).toEqual([REMOVED]);
});

test("removing a name that the manual never showed passes", () => {
  expect(check(["export interface Run", "interface Run"])).toEqual([]);
});

test.each([
  ["an option", ["mode?:", "kind?:"], "`lib Agent(…).mode` was removed"],
  ["a result", ["content: string", "content?: string"], "`lib Agent.run().content` may now be absent"],
  ["an event", [' | { type: "end" }', ""], "`lib Agent.events()[]` can no longer be end"],
])("%s that is reached through a shown name is guarded, though its type is not shown", (_, edit, sentence) => {
  expect(check(edit)).toContain(sentence);
});

test.each(["Next", "1.1.0"])("a break passes once the upgrade steps of %s list it", (version) => {
  expect(check(RENAME, `## 2.0.0\n${upgrading(table(REMOVED), version)}`)).toEqual([]);
});

test("one row lists a break, however many names lead to it", () => {
  const [before, after] = snapshotsOf(LIBRARY, [["content: string; ", ""]]);
  const found = breaks(before, after);
  expect(found.flat()).toContain("`lib Agent.run().content` was removed");
  expect(unlistedBreaks(found, upgrading(table("`lib Run.content` was removed")), "1.0.0")).toEqual([]);
});

test.each([
  ["another section", `## Next\n### What you gain\n${table(REMOVED)}## 1.0.0`],
  ["a section after the upgrade steps", upgrading(`### Fixes\n${table(REMOVED)}`)],
  ["a later release's opening", `## 2.0.0\n### Upgrading\n## 1.1.0\n${table(REMOVED)}## 1.0.0`],
  ["the release's own upgrade steps", `## 1.0.0\n### Upgrading\n${table(REMOVED)}`],
  ["an earlier release's", `## 1.0.0\n## 0.9.0\n### Upgrading\n${table(REMOVED)}`],
  ["prose among the upgrade steps", upgrading(`${REMOVED}.`)],
  ["a row about another change to it", upgrading(table("`lib Agent` is slower"))],
  ["a row about one of its members", upgrading(table("`lib Agent.run` was removed"))],
  ["the step of another change", upgrading(table("Runs are slower", REMOVED))],
  ["a row with no step", upgrading(table(REMOVED, ""))],
])("a mention in %s does not excuse a break", (_, changelog) => {
  expect(check(RENAME, changelog)).toEqual([REMOVED]);
});

test("a row excuses no break whose sentence only begins its own", () => {
  const found = [["`lib Event` can no longer be end"]];
  expect(unlistedBreaks(found, upgrading(table("`lib Event` can no longer be ending")), "1.0.0")).toEqual(found[0]);
});

test("a changelog without the release is refused, since nothing in it is known to be later", () => {
  expect(() => check(RENAME, `## Next\n### Upgrading\n${table(REMOVED)}`)).toThrow('no heading "## 1.0.0"');
});
