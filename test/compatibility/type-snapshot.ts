// Describes all that can be reached from the entry points' declarations by its structure, so that an inner type can be
// renamed or moved freely.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { packageDir } from "../../src/core/folders.js";
import { manifest } from "./release.js";

const { TypeFlags, SymbolFlags, ModifierFlags } = ts;

const OPTIONS = {
  strict: true,
  module: ts.ModuleKind.NodeNext,
  lib: ["lib.es2024.d.ts", "lib.esnext.disposable.d.ts"],
  types: ["node"],
};

/** Each entry point's declaration file. They are emitted here only if the build has left none. */
export function entryPoints() {
  const root = packageDir();
  let dir = join(root, "dist");
  if (!existsSync(join(dir, "index.d.ts"))) {
    dir = join(root, ".turnhold/declarations");
    rmSync(dir, { recursive: true, force: true });
    const tsc = ["node_modules/typescript/bin/tsc", "--noCheck", "--emitDeclarationOnly", "--outDir", dir];
    execFileSync(process.execPath, tsc, { cwd: root });
  }
  const typed = Object.entries(manifest.exports).filter(([, { types }]) => types);
  return Object.fromEntries(typed.map(([name, { types }]) => [join(manifest.name, name), join(dir, types.slice(7))]));
}

export const compile = (files, options?) => ts.createProgram(files, { ...OPTIONS, ...options });

const isForeign = (program, file) =>
  program.isSourceFileFromExternalLibrary(file) || program.isSourceFileDefaultLibrary(file);

export const ownFiles = (program) => program.getSourceFiles().filter((file) => !isForeign(program, file));

const hasModifier = (declaration, flags) => Boolean(declaration && ts.getCombinedModifierFlags(declaration) & flags);

/** Members are [name, schema, whether it is required]. */
const objectOf = (members) => ({
  type: "object",
  properties: Object.fromEntries(members),
  required: members.filter(([, , required]) => required).map(([name]) => name),
});

class Describer {
  readonly definitions = {};
  readonly #seen = new Map();
  readonly #checker;
  #cycles = 0;

  constructor(readonly program) {
    this.#checker = program.getTypeChecker();
  }

  /** A large schema is written once, under its hash, and so is one that contains itself, under a number. */
  describe(type) {
    const seen = this.#seen.get(type);
    if (seen?.schema) return seen.schema;
    if (seen) {
      seen.$ref ??= `#${++this.#cycles}`;
      return { $ref: seen.$ref };
    }
    const entry = {};
    this.#seen.set(type, entry);
    entry.schema = this.#expand(type);
    const text = JSON.stringify(entry.schema);
    if (text.length > 120) entry.$ref ??= `#${createHash("sha256").update(text).digest("hex").slice(0, 10)}`;
    if (entry.$ref) [this.definitions[entry.$ref], entry.schema] = [entry.schema, { $ref: entry.$ref }];
    return entry.schema;
  }

  #expand(type) {
    const checker = this.#checker;
    if (type.flags & (TypeFlags.Any | TypeFlags.Unknown | TypeFlags.Void)) return {};
    if (type.isLiteral()) return { const: type.value };
    if (type.flags & TypeFlags.BooleanLiteral) return { const: checker.typeToString(type) === "true" };
    if (type.isUnion()) return { anyOf: type.types.map((member) => this.describe(member)) };
    if (type.isTypeParameter()) return { type: "type parameter" };
    const isObject = (part) => part.flags & TypeFlags.Object;
    if (!(type.isIntersection() ? type.types : [type]).every(isObject)) return { type: checker.typeToString(type) };

    const isReference = type.objectFlags & ts.ObjectFlags.Reference;
    const given = () => (isReference ? checker.getTypeArguments(type) : []);
    if (checker.isArrayType(type))
      return { type: "array", items: this.describe(given()[0]), readOnly: type.symbol.name !== "Array" || undefined };
    if (checker.isTupleType(type)) return { type: "tuple", arguments: given().map((it) => this.describe(it)) };
    const isNamed = type.symbol?.flags & (SymbolFlags.Class | SymbolFlags.Interface);
    if (isNamed && this.#isForeign(type.symbol)) {
      const count = type.target?.typeParameters?.length;
      return {
        type: type.symbol.name,
        arguments: given()
          .slice(0, count)
          .map((it) => this.describe(it)),
      };
    }
    return this.#object(type);
  }

  #isForeign({ declarations }) {
    return declarations?.every((node) => isForeign(this.program, node.getSourceFile()));
  }

  #object(type) {
    const checker = this.#checker;
    const hidden = ModifierFlags.Private;
    const symbols = checker
      .getPropertiesOfType(type)
      .filter(
        ({ name, valueDeclaration }) => !/^(#|__#|prototype$)/.test(name) && !hasModifier(valueDeclaration, hidden),
      )
      .filter((symbol) => !(type.symbol?.flags & SymbolFlags.Class && this.#isForeign(symbol)));
    const members = symbols.map((symbol) => {
      const isRequired = !(symbol.flags & SymbolFlags.Optional);
      return [symbol.name.replace(/^__@(\w+)@\d+$/, "[Symbol.$1]"), this.#member(symbol, isRequired), isRequired];
    });
    const constructors = type
      .getConstructSignatures()
      .filter(({ declaration }) => !hasModifier(declaration, hidden))
      .map((signature) => this.#signature(signature));
    if (constructors.length > 0) members.push(["new", { type: "object", calls: constructors }, true]);
    const calls = type.getCallSignatures().map((signature) => this.#signature(signature));
    const index = type.getStringIndexType();
    const abstract = symbols.filter(({ valueDeclaration }) => hasModifier(valueDeclaration, ModifierFlags.Abstract));
    return {
      type: "object",
      ...(members.length > 0 && objectOf(members)),
      ...(calls.length > 0 && { calls }),
      ...(index && { additionalProperties: this.describe(index) }),
      ...(type.symbol?.flags & SymbolFlags.Class && { abstract: abstract.map(({ name }) => name) }),
    };
  }

  #member(symbol, isRequired) {
    const type = this.#checker.getTypeOfSymbol(symbol);
    if (isRequired || !type.isUnion()) return this.describe(type);
    const rest = type.types.filter(({ flags }) => !(flags & TypeFlags.Undefined)).map((it) => this.describe(it));
    return rest.length === 1 ? rest[0] : { anyOf: rest };
  }

  #signature(signature) {
    const parameters = signature.parameters.map((symbol, at) => {
      const { questionToken, dotDotDotToken } = symbol.valueDeclaration ?? {};
      const isRequired = !questionToken && !dotDotDotToken;
      return [`${at}`, this.#member(symbol, isRequired), isRequired];
    });
    return { parameters: objectOf(parameters), returns: this.describe(signature.getReturnType()) };
  }
}

export function typeSnapshot(program, entries) {
  const [checker, describer, snapshot] = [program.getTypeChecker(), new Describer(program), {}];
  for (const [entry, file] of Object.entries(entries)) {
    for (const exported of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))) {
      const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      const name = `${entry} ${exported.name}`;
      if (symbol.flags & SymbolFlags.Value && !exported.declarations.some(ts.isTypeOnlyExportDeclaration))
        snapshot[name] = { flow: "out", schema: describer.describe(checker.getTypeOfSymbol(symbol)) };
      if (!(symbol.flags & SymbolFlags.Type)) continue;
      snapshot[`type ${name}`] = {
        flow: "either",
        schema: describer.describe(checker.getDeclaredTypeOfSymbol(symbol)),
      };
      const generics = symbol.declarations[0].typeParameters?.map((it, at) => [`${at}`, {}, !it.default]) ?? [];
      snapshot[`type ${name}<>`] = { flow: "in", schema: objectOf(generics) };
    }
  }
  return { ...snapshot, ...describer.definitions };
}
