import { cpSync, rmSync } from "node:fs";
import { test } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { scratchDir } from "../support/agents.js";
import { shownNames, writeShown } from "./manual.js";
import { manifest, migrations, pinOf, Release } from "./release.js";
import { SNAPSHOTS } from "./snapshots.js";
import { writeFixture } from "./write-fixture.js";

test(`record ${manifest.version}`, async () => {
  // Written elsewhere first, so that a failure leaves no half of a fixture.
  const draft = new Release(manifest.version, scratchDir());
  draft.write("migrations", migrations.map(pinOf));
  await writeFixture(draft);
  for (const [name, take] of Object.entries(SNAPSHOTS)) draft.write(name, Object.entries(await take()));
  writeShown(draft, shownNames(draft, packageDir()));
  const { dir } = new Release(manifest.version);
  rmSync(dir, { recursive: true, force: true });
  cpSync(draft.dir, dir, { recursive: true });
});
