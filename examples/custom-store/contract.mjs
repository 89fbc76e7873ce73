import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { testCheckpointStore } from "turnhold/testing";
import { ShardedStore } from "./sharded-store.mjs";

const dirs = ["a", "b"].map((name) => mkdtempSync(join(tmpdir(), `shard-${name}-`)));

testCheckpointStore(() => new ShardedStore(dirs), test);

after(() => {
  for (const dir of dirs) rmSync(dir, { recursive: true });
});
