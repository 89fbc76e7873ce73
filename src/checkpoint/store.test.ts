import { statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { newFileStore, signal } from "../../test/support/checkpoint-host.js";
import { openDatabase } from "../../test/support/database.js";
import { testCheckpointStore } from "../testing/index.js";
import { FileCheckpointStore } from "./file-store.js";
import { PostgresStore } from "./postgres-store.js";

describe("the Postgres store", () => testCheckpointStore(async () => new PostgresStore(await openDatabase()), test));
describe("FileCheckpointStore", () => testCheckpointStore(newFileStore, test));

test("a file store is private to its user, and takes no key that leaves its folder", async () => {
  const store = newFileStore();
  await store.put("a/b", Buffer.from("x"), signal);
  const modes = [store.dir, `${store.dir}/a`, ...store.files()].map((path) => statSync(path).mode & 0o777);
  expect(modes).toEqual([0o700, 0o700, 0o600]);
  await expect(store.put("../b", Buffer.from("x"), signal)).rejects.toMatchObject({ code: "invalid_request" });
});

test("a file store refuses bad options", () => {
  for (const options of [undefined, "/dir", {}, { dir: "" }, { dir: "d", shared: "yes" }, { dir: "d", share: true }]) {
    expect(() => new FileCheckpointStore(options)).toThrow(expect.objectContaining({ code: "invalid_settings" }));
  }
});
