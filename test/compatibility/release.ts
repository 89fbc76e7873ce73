// A release's folder under test/fixtures. Its files have one JSON value to a line, so that a diff can be read.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packageDir } from "../../src/core/folders.js";

export const manifest = JSON.parse(readFileSync(join(packageDir(), "package.json"), "utf8"));

const FIXTURES = join(packageDir(), "test/fixtures");

export class Release {
  constructor(
    readonly version,
    readonly dir = join(FIXTURES, version),
  ) {}

  read(name) {
    const lines = readFileSync(join(this.dir, `${name}.jsonl`), "utf8").split("\n");
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }

  write(name, values) {
    mkdirSync(this.dir, { recursive: true });
    writeFileSync(join(this.dir, `${name}.jsonl`), values.map((value) => `${JSON.stringify(value)}\n`).join(""));
  }

  toString() {
    return this.version;
  }
}

export const releases = () =>
  (existsSync(FIXTURES) ? readdirSync(FIXTURES) : [])
    .filter((name) => /^\d+\.\d+\.\d+/.test(name))
    .map((version) => new Release(version));

/** Today's migrations, in order. */
export const migrations = Object.entries(import.meta.glob("../../src/db/migrations/*.ts", { eager: true }))
  .sort(([a], [b]) => (a < b ? -1 : 1))
  .map(([path, module]) => ({ file: path.split("/").at(-1), text: Object.values(module)[0] }));

export const pinOf = ({ file, text }) => ({ file, sha256: createHash("sha256").update(text).digest("hex") });

export function editedMigrations(pins, now) {
  return pins
    .filter(({ sha256 }, at) => !now[at] || pinOf(now[at]).sha256 !== sha256)
    .map(({ file }) => `${file} has been released, and databases have run it. Undo the edit, and add a new migration.`);
}
