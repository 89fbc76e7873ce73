import { expect, test } from "vitest";
import { collect } from "../../../test/support/agents.js";
import { streamOf } from "../../../test/support/checkpoint-guest.js";
import { signal } from "../../../test/support/checkpoint-host.js";
import { filesRig } from "../../../test/support/session-files.js";
import { publishCheckpoint } from "../../sessions/publish.js";

const REPOSITORY = String.raw`set -e
init() { git init -q --template=; git add .; git -c user.name=T -c user.email=t@example.invalid commit -qm first; }
mkdir -p src/deep lib/inner; echo 1 > src/deep/a; echo 2 > $'src/\xff\tb'; ln -s src link; echo 3 > lib/c; echo 4 > lib/inner/d
head -c 2M /dev/urandom > big
(cd lib/inner; init); (cd lib; init) 2> /dev/null; init 2> /dev/null
git config core.fsmonitor 'touch ../ran'
mkdir node_modules src/empty; head -c 2M /dev/urandom > node_modules/big
touch ../home/cache src/deep/built lib/built lib/inner/built
touch ../t1 ../t2; until [ ../t2 -nt ../t1 ]; do touch ../t2; done`;

test("a capture of what git tracks has that alone, and neither it nor the next reads or sends what is unchanged", async () => {
  const { rig, session, turn } = await filesRig();
  const { guest, checkpoints } = rig;
  await turn(REPOSITORY, "setup");
  await guest.sh("echo upstream > src/deep/a; head -c 1M /dev/urandom > node_modules/new");
  // The host keeps no such capture, so what follows must not build on it.
  await guest.capture();
  const baseRoot = rig.head.root;
  const tracked = await guest.measure({ onlyTracked: true, baseRoot });
  await guest.sh("rm node_modules/new");
  const next = await guest.measure({ baseRoot });
  for (const { read, bytes } of [tracked, next]) expect(Math.max(read, bytes.length)).toBeLessThan(100_000);

  const writer = await rig.begin();
  const stream = streamOf(tracked.bytes);
  const base = await checkpoints.receive({ stream, base: rig.head, conversation: undefined, writer, signal });
  const staged = await rig.receive(next.bytes, writer);
  rig.head = await writer.write((tx) => publishCheckpoint(tx, { checkpoints, staged, kind: "sync", base }));
  const paths = (await collect(session.list("", { at: "base", recursive: true }))).map(({ path }) => path);
  expect(paths.filter((path) => !path.includes(".git/"))).toEqual([
    ...[".git", "big", "lib", "lib/.git", "lib/c", "lib/inner", "lib/inner/.git", "lib/inner/d", "link"],
    ...["src", "src/deep", "src/deep/a", "src/\uefff\tb"],
  ]);
  expect(paths).toContain(".git/index");
  expect([...base.checkpoint.areas.keys()]).toEqual(["workspace"]);
  expect(await guest.sh("ls ..")).not.toContain("ran");
  await rig.goCold();
});
