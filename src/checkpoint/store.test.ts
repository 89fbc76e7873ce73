import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { newFileStore, signal } from "../../test/support/checkpoint-host.js";
import { openDatabase } from "../../test/support/database.js";
import { storeContract } from "../../test/support/store-contract.js";
import { FileCheckpointStore } from "./file-store.js";
import { PostgresStore } from "./postgres-store.js";

storeContract("the Postgres store", async () => new PostgresStore(await openDatabase()));
storeContract("FileCheckpointStore", newFileStore);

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
