import { execFileSync } from "node:child_process";
import { chmodSync, lstatSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collect } from "../../../test/support/agents.js";
import { filesRig, gitIn } from "../../../test/support/session-files.js";
import { ALL_ONLY, onceOn, rounds } from "../../../test/support/tiers.js";
import { bytesOf } from "../browse/names.js";

const raw = (text) => Buffer.from(text, "latin1");

const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { numRuns, unbiased: true });

const ODD = ["-x y", "\xff\xfe", "caf\xc3\xa9", "l\nf\r", '\\*"\t', " a b ", "a b", "\xee\xbe\x80", "n".repeat(255)];
const name = fc.oneof(fc.constantFrom("a", "b", "c.log"), fc.constantFrom("a", "d", ...ODD));
const folder = fc.array(fc.constantFrom("a", "d", "a b"), { maxLength: 2 });
const path = fc.tuple(folder, name).map((parts) => parts.flat());
const line = fc.constantFrom("one\n", "two\n", "\n", "crlf\r\n", "\r", "\xe9\n", "-- a\n", "\\ x\n", "@@ \n", "end");
const rule = fc.constantFrom("*.log", "d/", "!d", "/a", "!c.log", "**/b", "a/*", "!a/b", "*", "");
const edit = fc.oneof(
  { weight: 3, arbitrary: fc.record({ path, text: fc.array(line, { maxLength: 40, size: "max" }) }) },
  {
    weight: 6,
    arbitrary: fc.record({ pick: fc.nat(), at: fc.nat(), cut: fc.nat(8), put: fc.array(line, { maxLength: 2 }) }),
  },
  fc.record({
    path,
    text: fc.uint8Array({ maxLength: 300, size: "max" }).map((bytes) => ["\0", raw(bytes).toString("latin1")]),
  }),
  fc.record({ path, text: fc.constant([]) }),
  fc.record({ path, target: fc.constantFrom("a", "../..", "/etc/passwd", "\xff\n") }),
  fc.record({ path }),
  fc.record({ pick: fc.nat(), mode: fc.constantFrom(0o644, 0o755, 0o654, 0o744) }),
  fc.record({
    path: fc.oneof(
      folder.map((names) => [...names, ".gitignore"]),
      fc.constant([".git", "info", "exclude"]),
    ),
    text: fc.array(
      rule.map((it) => `${it}\n`),
      { maxLength: 3 },
    ),
  }),
);

function editor(root) {
  const files = [];
  const stat = (place) => lstatSync(place, { throwIfNoEntry: false });
  const parents = (names) => names.slice(1).map((_, at) => raw([root, ...names.slice(0, at + 1)].join("/")));
  return ({ path, text, target, pick, at, cut, put, mode }) => {
    const names = path ?? files[pick % files.length];
    if (!names) return;
    const place = raw([root, ...names].join("/"));
    if (!path) {
      if (!parents(names).every((parent) => stat(parent)?.isDirectory()) || !stat(place)?.isFile()) return;
      if (mode) return chmodSync(place, mode);
      const lines = readFileSync(place, "latin1").split(/(?<=\n)/);
      return writeFileSync(place, raw(lines.toSpliced(at % (lines.length + 1), cut, ...put).join("")));
    }
    for (const parent of parents(names)) {
      if (stat(parent)?.isDirectory()) continue;
      rmSync(parent, { force: true });
      mkdirSync(parent);
    }
    rmSync(place, { force: true, recursive: true });
    if (target) symlinkSync(raw(target), place);
    if (text) writeFileSync(place, raw(text.join("")));
    if (text && !/^\.git/.test(names.at(-1)) && names[0] !== ".git") files.push(names);
  };
}

/** What `git add -A` makes of the workspace, on top of `base`. */
function oracleOf({ workspace }) {
  const git = gitIn();
  git(["init", "-q"]);
  return (base?, ...force) => {
    const exclude = `${workspace}/.git/info/exclude`;
    writeFileSync(
      `${git.cwd}/.git/info/exclude`,
      lstatSync(exclude, { throwIfNoEntry: false }) ? readFileSync(exclude) : "",
    );
    git(["read-tree", base ?? "--empty"]);
    git([`--work-tree=${workspace}`, "add", "-A", ...force]);
    const tree = git(["write-tree"]).trim();
    return { tree, git };
  };
}

const own = ({ user, workspace }) => user.uid && execFileSync("chown", ["-hR", "1000:1000", workspace]);

test("git applies every turn's patch, forwards and backwards, and arrives at what it would have added itself", async () => {
  const { rig, session, turn } = await filesRig();
  const [apply, added, mirror] = [editor(rig.guest.workspace), oracleOf(rig.guest), gitIn()];
  const patched = async (options, ...flags) => {
    mirror(["apply", "--index", "--allow-empty", "--whitespace=nowarn", ...flags], await session.diff(options).bytes());
    return mirror(["write-tree"]).trim();
  };
  const [first, ...later] = sample(fc.array(edit, { minLength: 8, maxLength: 25 }), rounds(6, 24)).map(
    (edits) => () => {
      edits.forEach(apply);
      own(rig.guest);
    },
  );
  first();
  await turn("", "base");
  const { tree: base, git } = added(undefined, "--force");
  mirror(["init", "-q"]);
  execFileSync("tar", ["-xzC", mirror.cwd, "--no-same-owner", "--exclude=.git"], {
    input: await session.archive("", { at: "base" }).bytes(),
  });
  mirror(["add", "-A", "--force"]);
  expect(mirror(["write-tree"]).trim()).toBe(base);

  let previous = base;
  for (const step of later) {
    step();
    const { runId, changedFiles } = await turn();
    const { tree } = added(base);
    expect(await patched({ runId })).toBe(tree);
    const listed = git(["diff-tree", "-r", "-z", "--name-status", previous, tree]).matchAll(/(\w)\0([^\0]+)\0/g);
    const onDisk = git(["ls-tree", "-r", "-z", "--name-only", added(base, "--force").tree]).split("\0");
    const wordFor = (letter, path) =>
      ({ A: "added", D: onDisk.includes(path) ? "ignored" : "deleted", M: "modified", T: "modified" })[letter];
    expect(changedFiles.map(({ change, path }) => `${change} ${bytesOf(path)}`).sort()).toEqual(
      Array.from(listed, ([, letter, path]) => `${wordFor(letter, path)} ${path}`).sort(),
    );
    previous = tree;
  }
  expect(await patched({ from: "latest", to: "base" })).toBe(base);
  expect(await patched({ includeIgnored: true })).toBe(added(base, "--force").tree);
});

test("a file that becomes ignored is listed as that, and the turns' patches apply in order across it", async () => {
  const { session, turn } = await filesRig();
  const mirror = gitIn();
  await turn("echo 1 > given", "base");
  writeFileSync(`${mirror.cwd}/given`, "1\n");
  const applied = async (script) => {
    const { runId, changedFiles } = await turn(script);
    const patch = await session.diff({ runId }).bytes();
    expect(`${patch}`).not.toContain("secret");
    mirror(["apply"], patch);
    return changedFiles.map(({ change, path }) => `${change} ${path}`).join(", ");
  };
  await applied("mkdir build; echo 1 | tee .env build/kept build/gone");
  expect(
    await applied("printf '.env\\nbuild\\ngiven\\n' > .gitignore; echo secret > .env; rm build/gone; echo 2 > given"),
  ).toBe("ignored .env, added .gitignore, deleted build/gone, ignored build/kept, modified given");
  expect(await applied("echo 2 > build/kept; rm given")).toBe("deleted given");
  expect(await applied("echo .env > .gitignore")).toBe("modified .gitignore, added build/kept");
  expect(readFileSync(`${mirror.cwd}/build/kept`, "utf8")).toBe("2\n");
});

test("each file's lines are counted as git counts them in the patch", async () => {
  const { session, turn } = await filesRig();
  await turn("seq 40 > n; printf x > tail; echo 1 > mode; seq 3 > type; seq 5 > gone; echo 1 > bin");
  const { runId } = await turn(`sed -i '2d; 9s/$/!/' n; echo x > tail; chmod +x mode; ln -sf n type; rm gone
    printf 'a\\0' > bin; yes | head -c 9M > large; seq 7 > new`);
  const counted = {};
  for await (const { file, countLines } of (await session.compare({ runId })).changes())
    counted[file.path] = await countLines();
  const theirs = {};
  for (const row of gitIn()(["apply", "--numstat"], await session.diff({ runId }).bytes())
    .trim()
    .split("\n")) {
    const [added, deleted, path] = row.split("\t");
    const earlier = theirs[path] ?? { added: 0, deleted: 0 };
    theirs[path] = added === "-" ? undefined : { added: earlier.added + +added, deleted: earlier.deleted + +deleted };
  }
  expect(counted).toStrictEqual(theirs);
});

test("random ignore rules leave out exactly what git leaves out", async () => {
  const { rig, session, turn } = await filesRig();
  const atom = fc.constantFrom(
    ...[
      "a",
      "b",
      "ab",
      "*",
      "*",
      "?",
      "/",
      "/",
      "/**/",
      "/**",
      ".",
      " ",
      "\\ ",
      "\\",
      "\\*",
      "#",
      "!",
      "\xe9",
      "-",
      "]",
      "[",
    ],
    ...["[ab]", "[!a]", "[^a-b]", "[]a]", "[a-]", "[b-a]", "[[:alpha:]]", "[[:nope:]]", "[[:a]", "[\\]]", "[a/]"],
  );
  const pattern = fc
    .tuple(fc.constantFrom("", "", "", "!", "**/", "!**/", "/"), fc.array(atom, { minLength: 1, maxLength: 3 }))
    .map((parts) => parts.flat().join(""))
    // Before 2.52, git took the stars of a**/b for a whole name.
    .filter((it) => !/[^/]\*\*+(\/|$)/.test(it.replace(/^!/, "")));
  const file = fc
    .tuple(
      fc.constantFrom("", "\xef\xbb\xbf"),
      fc.array(pattern, { minLength: 1, maxLength: 4 }),
      fc.constantFrom("\n", "\r\n"),
    )
    .map(([mark, lines, end]) => mark + lines.join(end));
  const names = ["b", "ab", "a.b", "a ", "*", "#a", "!a", "\xe9", "]", "-", "a/b", "a/ab", "a/a/a", "a/a/b", "ba/a/b"];
  for (const [at, [outer, inner]] of sample(fc.tuple(file, file), 200).entries()) {
    const root = `${rig.guest.workspace}/${at}`;
    for (const folder of ["a/a", "ba/a"]) mkdirSync(`${root}/${folder}`, { recursive: true });
    for (const [name, text] of [...names.map((it) => [it, ""]), [".gitignore", outer], ["a/.gitignore", inner]]) {
      writeFileSync(raw(`${root}/${name}`), raw(text));
    }
  }
  own(rig.guest);
  await turn();
  const { git } = oracleOf(rig.guest)();
  const theirs = git(["ls-files", "-z"]).split("\0").slice(0, -1);
  expect((await collect(session.changes())).map(({ path }) => bytesOf(path)).sort()).toEqual(theirs.sort());
  expect(theirs.length).toBeLessThan(200 * 16);
});

test("a patch reads as git's own, and leaves out uploads and what git would refuse", async () => {
  const { rig, session, turn } = await filesRig();
  const added = oracleOf(rig.guest);
  await turn("seq 40 > n; printf x > tail; echo 1 > mode; echo 1 > type; : > empty; echo 1 > 'a b'");
  const before = added().tree;
  const { runId } = await turn(`sed -i '2d; 9s/$/!/; 30s/$/!/' n; echo x > tail; chmod +x mode; ln -sf n type; rm empty
    echo 2 > 'a b'; echo new > é`);
  const { tree, git } = added();
  const patch = await session.diff({ runId }).bytes();
  expect(patch.toString("latin1")).toBe(git(["diff", "--binary", "--full-index", "--no-renames", before, tree]));
  git(["read-tree", tree]);
  git(["apply", "--cached", "-R"], patch);
  expect(git(["write-tree"]).trim()).toBe(before);

  const last =
    await turn(`mkdir -p .turnhold/uploads/r sub/.git .GIT; touch .turnhold/uploads/r/u sub/.git/x sub/f .GIT/x git~1
    ln -s n .gitmodules`);
  expect(last.changedFiles).toEqual([{ path: "sub/f", change: "added" }]);
  const listed = async (options) =>
    (await collect(session.changes({ runId: last.runId, ...options }))).map((it) => it.path);
  expect(await listed({ includeUploads: true, includeIgnored: true })).toEqual([".turnhold/uploads/r/u", "sub/f"]);
  expect([await listed({ path: "sub/f" }), await listed({ path: "n" })]).toEqual([["sub/f"], []]);
});

test.for([
  ["began as a repository, with no exclude for them", "git init -q", "git add -A", false],
  ["became a repository", ":", "git init -q; mkdir -p app/outputs; : > app/outputs/x; git add app", false],
  ["is no repository", ":", ":", true],
  ["began with such a folder", "git init -q; mkdir outputs; : > outputs/own", ":", true],
  ["became a repository that tracks it", ":", "git init -q; git add outputs", true],
  ["became one that intends to", ":", "git init -q; git add -N outputs", true],
  ["became one with a split index", ":", "git init -q; git add outputs; git update-index --split-index", true],
  ["became one with a short index", ":", "git init -q; : > out; git add .; git update-index --index-version 4", true],
])(
  "a patch has outputs only where they are the workspace's own: one that %s",
  onceOn("began"),
  async ([, base, script, inPatch]) => {
    const { session, turn } = await filesRig();
    await turn(base, "base");
    const mirror = gitIn();
    mirror(["init", "-q"]);
    for (const step of ["mkdir -p outputs; echo 1 > outputs/report", script, "echo 2 >> outputs/report"]) {
      const { runId } = await turn(step);
      mirror(["apply", "--cached", "--allow-empty"], await session.diff({ runId }).bytes());
    }
    const whole = (await collect(session.changes())).map(({ path }) => path);
    expect(whole.includes("outputs/report")).toBe(inPatch);
    expect(mirror(["ls-files"]).split("\n").slice(0, -1)).toEqual(whole);
  },
);

test("files that are too large or too tangled to compare still give a patch that applies", ALL_ONLY, async () => {
  const { rig, session, turn } = await filesRig();
  const [added, mirror] = [oracleOf(rig.guest), gitIn()];
  const coins = (seed, count) => `perl -e 'srand ${seed}; print int(rand 2), "\\n" for 1..${count}'`;
  mirror(["init", "-q"]);
  for (const seed of [1, 2]) {
    const { runId } = await turn(`${coins(seed, 60_000)} > tangled; ${coins(seed, 150_000)} > long
      yes ${seed} | head -c 9M > large; head -c 1200K /dev/urandom > noise; truncate -s ${seed}M sparse`);
    mirror(["apply", "--cached"], await session.diff({ runId }).bytes());
    expect(mirror(["write-tree"]).trim()).toBe(added().tree);
  }
});

test("ignore rules and holes that would take for ever are refused, and cost no turn", async () => {
  const { session, turn, warnings } = await filesRig();
  const slow = await turn(
    `perl -e 'print "*", "a" x 120, "b*\\n" for 1..2000' > .gitignore; touch $(perl -e 'print "a" x 250')`,
  );
  expect(slow).toEqual({ runId: slow.runId, outputs: [] });
  expect(warnings).toEqual([expect.stringContaining("Could not list")]);
  await expect(session.diff().bytes()).rejects.toThrow(/too slow to apply/);
  expect(await collect(session.changes({ includeIgnored: true }))).toHaveLength(2);

  await turn("rm .gitignore; truncate -s 1P holes");
  for (const stream of [session.diff(), session.archive()])
    await expect(stream.bytes()).rejects.toThrow(/"holes".*4 GiB/);
  expect(await session.read("holes", { offset: 2 ** 50 - 2 }).bytes()).toEqual(Buffer.alloc(2));
  expect(await session.search("x")).toEqual({ matches: [], truncated: false });
});
