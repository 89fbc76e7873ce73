import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { TestSession } from "./support/checkpoint-host.js";
import { openDatabase } from "./support/database.js";

// What pnpm makes: hard links into its store, and relative links between packages, in a cycle.
const PNPM = `mkdir -p store node_modules/.bin; echo 'echo ran' > store/0a1b; chmod 755 store/0a1b
  for pair in a:b b:a; do
    own=\${pair%:*}; other=\${pair#*:}; dir=node_modules/.pnpm/$own@1.0.0/node_modules
    mkdir -p $dir/$own; ln store/0a1b $dir/$own/cli; ln -s ../../$other@1.0.0/node_modules/$other $dir/$other
  done
  ln -s .pnpm/a@1.0.0/node_modules/a node_modules/a; ln -s ../a/cli node_modules/.bin/a`;

const GIT = `git init -q; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm First; git gc -q`;

test("a pnpm tree, a git repository and a Python venv return exactly, and still work", async () => {
  const hasPython = existsSync("/usr/bin/python3");
  const session = new TestSession(await openDatabase());
  await session.turn(`set -e; ${PNPM}; ${hasPython ? "python3 -m venv --without-pip venv" : ":"}; ${GIT}`);
  await session.goCold();
  const { guest } = session;
  expect(
    await guest.sh(
      "node_modules/.bin/a; stat -c %h store/0a1b; git fsck --strict && git status -s && git log --format=%s",
    ),
  ).toBe("ran\n3\nFirst\n");
  if (hasPython)
    expect(await guest.sh("venv/bin/python -c 'import sys; print(sys.prefix)'")).toBe(`${guest.workspace}/venv\n`);
});
