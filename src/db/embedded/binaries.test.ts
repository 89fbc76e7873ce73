import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { asRoot } from "../../../test/support/node-program.js";
import { findPostgres, postgresFolders } from "./binaries.js";

/** A file system that holds only these installations. */
function systemWith(versions) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "turnhold-system-")));
  chmodSync(root, 0o755);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(root, { recursive: true });
  });
  vi.stubEnv("PATH", join(root, "path"));
  vi.stubEnv("XDG_CACHE_HOME", join(root, "cache"));
  for (const [folder, version] of Object.entries(versions)) {
    mkdirSync(join(root, folder), { recursive: true });
    for (const name of ["postgres", "initdb"]) {
      writeFileSync(join(root, folder, name), `#!/bin/sh\necho "${name} (PostgreSQL) ${version}"`, { mode: 0o755 });
    }
  }
  return { root, find: (major) => findPostgres(major, postgresFolders(root)) };
}

test("it takes the newest from wherever packages put it, or the version asked for", () => {
  const versions = {
    path: "14.1",
    "usr/lib/postgresql/15/bin": "15.18 (Debian 15.18-0+deb12u1)",
    "usr/pgsql-16/bin": "16.2",
    "opt/homebrew/opt/postgresql@19/bin": "19beta1",
    "usr/local/opt/postgresql@17/bin": "17.4 (Homebrew)",
    "cache/turnhold/conda/bin": "18.0",
  };
  const { root, find } = systemWith(versions);
  expect(find().major).toBe(19);
  for (const [folder, version] of Object.entries(versions)) {
    expect(find(Number.parseInt(version, 10)).binDir).toBe(join(root, folder));
  }
});

test("a version that is too old is named, with the remedy", () => {
  const message = expect.stringMatching(/14 or later; found 13 in .*turnhold setup/);
  expect(systemWith({ path: "13.9" }).find).toThrow(expect.objectContaining({ code: "dependency_missing", message }));
});

test.skipIf(!asRoot)("root passes over binaries that only root can reach", () => {
  const { root, find } = systemWith({ path: "18.0", "usr/lib/postgresql/15/bin": "15.1" });
  chmodSync(join(root, "path"), 0o700);
  expect(find().major).toBe(15);
});
