import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { readInputs } from "./inputs.js";

const repo = import.meta.dirname;

test("--cache takes a folder's commits only when --ref asks for them", async () => {
  await expect(readInputs({ repo, cache: true })).rejects.toThrow(/uncommitted.*--ref HEAD/);
  const { workspace } = await readInputs({ repo, ref: "HEAD", cache: true, refresh: "make" });
  expect(workspace).toEqual({ repository: pathToFileURL(repo).href, ref: "HEAD", cache: true, refresh: "make" });
});

test("--cache and --refresh name what they lack", async () => {
  await expect(readInputs({ cache: true })).rejects.toThrow("--cache needs --repo");
  await expect(readInputs({ repo, refresh: "make" })).rejects.toThrow("--refresh needs --cache");
  await expect(readInputs({ repo: import.meta.filename, cache: true })).rejects.toThrow("built from a repository");
});
