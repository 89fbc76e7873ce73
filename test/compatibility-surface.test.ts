import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Option } from "commander";
import ts from "typescript";
import { expect, test } from "vitest";
import { program } from "../src/cli/program.js";
import { ERROR_CODES } from "../src/core/errors.js";
import { breaks } from "./compatibility/breaks.js";
import { releases } from "./compatibility/release.js";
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

test.each(Object.keys(SNAPSHOTS))("the %s of every release still work", async (name) => {
  const now = await SNAPSHOTS[name]();
  expect(releases()).not.toEqual([]);
  for (const release of releases()) {
    const found = breaks(Object.fromEntries(release.read(name)), now);
    expect(found, `This breaks programs written for ${release}. See docs/compatibility.md`).toEqual([]);
  }
});

test("the public declarations compile, and need no types but Node's and zod's", () => {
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
  ["export declare class Agent", "export declare class Bot", "lib Agent: was removed"],
  ["export interface Run", "export {}; interface Run", "type lib Run: was removed"],
  ["events()", "stream()", ".events: was removed"],
  ["mode?:", "kind?:", ".mode: was removed"],
  ["mode?:", "mode:", ".mode: is newly required"],
  ['"a" | "b"', '"a"', '.mode: can no longer be "b"'],
  ["readonly string[]", "string[]", ".tags: is narrowed"],
  ["(message: string)", "(message: string, to: string)", ".run(…).1: is newly required"],
  ["content: string", "content?: string", ".content: may now be absent"],
  ["content: string", "content: string | null", ".content: may now be null"],
  [' | { type: "end" }', "", "can no longer be end"],
  ["text: string", "text: number", ".text: can no longer be string"],
  ["Output = unknown", "Output", "Run<>.0: is newly required"],
  ["class Store {", "class Store { abstract close(): void;", ".close: is newly required"],
  ["Promise<string | undefined>", "Promise<string>", ".get(): can no longer be undefined"],
];

function expectBreak(found, expected, edit) {
  if (expected) expect(found, `${edit}`).toContainEqual(expect.stringContaining(expected));
  else expect(found, `${edit}`).toEqual([]);
}

test("a change to a type is a break only if it removes, narrows or demands", () => {
  const dir = scratchDir();
  const files = [["", ""], ...TYPE_EDITS].map(([from, to], at) => {
    expect(LIBRARY).toMatch(from);
    writeFileSync(join(dir, `${at}.d.ts`), `${LIBRARY.replace(from, to)}\nexport {};`);
    return join(dir, `${at}.d.ts`);
  });
  const compiled = compile(files, { types: [], lib: ["lib.es5.d.ts"] });
  const [before, ...edited] = files.map((lib) => typeSnapshot(compiled, { lib }));
  for (const [at, [, to, expected]] of TYPE_EDITS.entries()) expectBreak(breaks(before, edited[at]), expected, to);
});

test("so is a change to a command or an error code", () => {
  const flag = (command, long) => command.options.find((option) => option.long === long);
  for (const [edit, expected] of [
    [(run) => run.option("--new")],
    [(run) => run.name("go").alias("run").parent.command("new")],
    [(run) => flag(run, "--sandbox").argChoices.push("new")],
    [(run) => run.name("go"), "turnhold run: was removed"],
    [(run) => run.options.splice(run.options.indexOf(flag(run, "--json")), 1), "run.--json: was removed"],
    [(run) => flag(run, "--sandbox").argChoices.pop(), 'can no longer be "none"'],
    [(run) => Object.assign(flag(run, "--json"), { required: true }), "--json: can no longer be true"],
    [(run) => run.addOption(new Option("--new <x>").makeOptionMandatory()), "--new: is newly required"],
    [(run) => run.registeredArguments[0].argRequired(), "run.0: is newly required"],
    [(run) => flag(run.parent.commands[0], "--port").default(1), "--port: has another default"],
  ]) {
    const cli = program();
    edit(cli.commands.find((command) => command.name() === "run"));
    expectBreak(breaks(cliSnapshot(), cliSnapshot(cli)), expected, edit);
  }
  expect(breaks(errorSnapshot(), errorSnapshot([...ERROR_CODES, "new"]))).toEqual([]);
  expect(breaks(errorSnapshot(), errorSnapshot(ERROR_CODES.slice(1)))).toEqual(["invalid_settings: was removed"]);
});

test("so is a change to a route", async () => {
  const document = await apiDocument();
  const parameter = (list, name) => list.parameters.find((it) => it.name === name);
  for (const [edit, expected] of [
    [({ paths }) => Object.assign(paths, { "/new": paths["/sessions"] })],
    [({ list }) => list.parameters.push({ in: "query", name: "new", schema: {} })],
    [({ Run }) => Object.assign(Run.properties, { new: {} }) && Run.required.push("new")],
    [({ ContinueRequest }) => ContinueRequest.required.pop()],
    [({ paths }) => delete paths["/sessions"].get, "GET /sessions: was removed"],
    [({ list }) => Object.assign(parameter(list, "limit"), { name: "size" }), "query limit: was removed"],
    [({ list }) => Object.assign(parameter(list, "limit"), { required: true }), "query limit: is newly required"],
    [({ list }) => Object.assign(parameter(list, "limit").schema, { maximum: 2 }), "narrowed by its maximum"],
    [({ list }) => Object.assign(list, { "x-access": "admin" }), "GET /sessions scopes"],
    [({ ContinueRequest }) => ContinueRequest.required.push("tools"), ".tools: is newly required"],
    [({ Run }) => delete Run.properties.status, ".status: was removed"],
    [({ Run }) => Object.assign(Run, { required: [] }), ".run_id: may now be absent"],
    [(all) => delete all.Error.properties.detail, "any refusal.detail: was removed"],
  ]) {
    const edited = structuredClone(document);
    edit({ paths: edited.paths, list: edited.paths["/sessions"].get, ...edited.components.schemas });
    expectBreak(breaks(apiSnapshot(document), apiSnapshot(edited)), expected, edit);
  }
});
