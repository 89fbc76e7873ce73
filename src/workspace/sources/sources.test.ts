import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect, scratchDir } from "../../../test/support/agents.js";
import { tarOf, zipOf } from "../../../test/support/archives.js";
import { openDatabase } from "../../../test/support/database.js";
import { git, newRepository, writeFiles } from "../../../test/support/git.js";
import { openUpload, storeUpload } from "../../queue/uploads.js";
import { archiveEntries } from "./archive.js";
import { packFolder } from "./folder.js";
import { repositoryEntries } from "./repository.js";

const limits = { maxBytes: 8 << 20, maxEntries: 1000 };
const { signal } = new AbortController();

const inMemory = (bytes) => ({
  sizeBytes: bytes.length,
  async *read(start, end) {
    yield bytes.subarray(start, end);
  },
});

/** The files of an archive, by path. */
async function filesIn(archive, how?) {
  const files = {};
  const upload = Buffer.isBuffer(archive) ? inMemory(archive) : archive;
  for await (const entry of archiveEntries(upload, { into: "", stripComponents: 0, limits, signal, ...how })) {
    if (entry.type !== "folder") files[entry.path] = entry.target ?? (await buffer(entry.content)).toString("latin1");
  }
  return files;
}

const shell = (script) => execFileSync("sh", ["-c", script], { cwd: scratchDir(), env: { PATH: process.env.PATH } });

test.runIf(process.platform === "linux")(
  "GNU tar's names arrive byte for byte, and its sparse files are refused, not lost",
  async () => {
    const long = "n".repeat(150);
    const latin1 = shell(
      String.raw`printf 1 > "$(printf '\351')"; printf 2 > "$(printf '\350')"; printf 3 > ${long}; tar c * ${long}`,
    );
    expect(await filesIn(latin1)).toEqual({ "\xe9": "1", "\xe8": "2", [long]: "3" });
    expect(await filesIn(shell("printf 1 > é; ln -s é l; tar cz --format=posix *"))).toEqual({
      "\xc3\xa9": "1",
      l: "\xc3\xa9",
    });
    for (const format of ["gnu", "posix"]) {
      const sparse = shell(`truncate -s 1M disk.img; echo end >> disk.img; tar c --sparse --format=${format} disk.img`);
      await expect(filesIn(sparse)).rejects.toThrow(/"disk.img" is a sparse/);
    }
  },
);

test("an archive that is cut or damaged anywhere gives its files exactly, or is refused", async () => {
  const entries = ["a", "b"].map((name) => ({ name, content: randomBytes(300) }));
  const contents = entries.map(({ content }) => content.toString("latin1"));
  const [tar, tgz, zip] = [await tarOf(entries, { gzip: false }), await tarOf(entries), zipOf(entries)];
  const cut = fc
    .tuple(fc.constantFrom(tar, tgz, zip), fc.nat(4000))
    .map(([bytes, at]) => bytes.subarray(0, at % bytes.length));
  // A plain tar has no checksum of its files.
  const changed = fc
    .tuple(fc.constantFrom(tgz, zip), fc.nat(4000))
    .map(([bytes, at]) => bytes.map((byte, index) => byte ^ Number(index === at % (bytes.length - 22))));
  await fc.assert(
    fc.asyncProperty(fc.oneof(cut, changed), async (archive) => {
      const outcome = await filesIn(archive).then(Object.values, ({ code }) => code);
      expect([contents, "source_unavailable"]).toContainEqual(outcome);
    }),
    { seed: 5, numRuns: 400, examples: [[tar.subarray(0, 1024)]] },
  );
});

test("an archive that is all padding, or of which stripping leaves nothing, is refused", async () => {
  const padding = Buffer.concat(Array(64).fill(gzipSync(Buffer.alloc(1 << 20))));
  await expect(filesIn(padding)).rejects.toMatchObject({ code: "checkpoint_too_large" });
  await expect(filesIn(padding, { signal: AbortSignal.abort("stopped") })).rejects.toBe("stopped");
  await expect(filesIn(zipOf([{ name: "a" }]), { stripComponents: 1 })).rejects.toThrow(/Lower stripComponents/);
});

test("a stored zip of many files is fetched about once", async () => {
  const db = await openDatabase();
  const zip = zipOf(Array.from({ length: 300 }, (_, n) => ({ name: `${n}`, content: randomBytes(10_000) })));
  const upload = await openUpload(db, (await storeUpload(db, inMemory(zip).read(), limits)).uploadId);
  const queries = vi.spyOn(db, "query");
  expect(Object.keys(await filesIn(upload))).toHaveLength(300);
  expect(queries.mock.calls.length).toBeLessThan(10);
});

test("a repository of a few objects that stand for a billion files is refused", async () => {
  const dir = newRepository({ a: "" });
  let tree = git(dir, ["rev-parse", "HEAD^{tree}"]);
  for (let level = 0; level < 30; level++)
    tree = git(dir, ["mktree"], `040000 tree ${tree}\ta\n040000 tree ${tree}\tb\n`);
  git(dir, ["update-ref", "HEAD", git(dir, ["commit-tree", "-m", "Many", tree])]);
  const entries = repositoryEntries({ url: `file://${dir}` }, { token: async () => undefined }, limits, {});
  await expect(collect(entries)).rejects.toThrow(/maxEntries is 1000/);
});

test("a folder leaves behind what git ignores, by the user's own list, from a subfolder and in a nested repository", async () => {
  const home = writeFiles(scratchDir(), { ".gitconfig": "[core]\nexcludesFile = ~/ignored\n", ignored: "*.key\n" });
  vi.stubEnv("HOME", home);
  onTestFinished(() => void vi.unstubAllEnvs());
  const root = newRepository({ ".gitignore": ".env\ndist\n", "pkg/a": "" });
  git(root, ["init", "-q", "pkg/inner"]);
  writeFiles(root, {
    "pkg/.env": "",
    "pkg/my.key": "",
    "dist/b": "",
    "pkg/inner/.gitignore": "own",
    "pkg/inner/own": "",
  });
  const packed = async (dir) =>
    Object.keys(await filesIn(await buffer(packFolder(dir, limits, signal))))
      .filter((path) => !/(^|\/)\.git\//.test(path))
      .sort();
  expect(await packed(root)).toEqual([".gitignore", "pkg/a", "pkg/inner/.gitignore"]);
  expect(await packed(join(root, "pkg"))).toEqual(["a", "inner/.gitignore"]);
  expect(await packed(join(root, "dist"))).toEqual(["b"]);
  expect(await packed(join(root, ".."))).toContain("app/dist/b");
});
