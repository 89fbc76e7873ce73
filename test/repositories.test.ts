import { readFile, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { archiveEntries } from "../src/workspace/sources/archive.js";
import { packFolder } from "../src/workspace/sources/folder.js";
import { repositoryEntries } from "../src/workspace/sources/repository.js";
import { sandboxed, scratchDir } from "./support/agents.js";
import { shellWith, unpacked } from "./support/checkouts.js";
import { serveRepository } from "./support/git.js";
import { listen } from "./support/listen.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "git-lfs");

const TOKEN = "made-up-git-token-canary-51c2";

/** Each script starts in `app`: on `trunk`, two commits after the tag v1.2.0, with `a`, `b` and `web/page`. */
const PRELUDE = `set -e
save() { git add -A; git commit -q --allow-empty -m "\${1:-Work}"; }
many() { branch=$(git symbolic-ref HEAD); now=$(date +%s); for n in $(seq $1); do
  printf 'commit %s\\ncommitter T <t@example.com> %s +0000\\ndata 0\\n' $branch $((now + n))
  [ $n != 1 ] || echo "from $(git rev-parse HEAD)"; done | git fast-import --quiet; }
diverge() { git checkout -qb topic HEAD~; echo theirs | tee a > web/page; save; echo c > c; save; git checkout -q trunk; echo ours | tee a > web/page; save; }
printf '%s\\n' '[user] name = Test' 'email = test@example.com' '[protocol "file"] allow = always' \\
  '[uploadpack] allowFilter = true' '[maintenance] auto = false' '[init] templateDir = ~/template' > .gitconfig
mkdir -p template/info template/hooks
git init -qb trunk $FORMAT app; cd app; mkdir web
echo 1 | tee a b > web/page; save First; git tag -am Release v1.2.0; echo 2 >> a; save Second; echo 3 >> web/page; save Third
`;
const LFS = `git lfs install --skip-repo > /dev/null; echo '*.bin filter=lfs -text' > .gitattributes
  head -c 3000 /dev/urandom > web/big.bin; save;`;
const CLONE = (flags = "") => `git clone -q ${flags} "file://$PWD" ../clone; cd ../clone;`;

const LIMITS = { maxBytes: 8 << 20, maxEntries: 1000 };

async function* entriesOf({ folder, repository: url, ...more }, token?) {
  if (url) return yield* repositoryEntries({ url, ...more }, { token: async () => token }, LIMITS, {});
  const bytes = await buffer(packFolder(folder, LIMITS, undefined));
  const read = async function* (start, end) {
    yield bytes.subarray(start, end);
  };
  const how = { into: "", stripComponents: 0, limits: LIMITS, signal: new AbortController().signal };
  yield* archiveEntries({ sizeBytes: bytes.length, read }, how);
}

const copyOf = (workspace, token?) => unpacked(entriesOf(workspace, token));

const inCopy = async (workspace, script, token?) => (await copyOf(workspace, token))(script);

/** A user's machine. `make` resolves with the folder that its script ends in. */
function host() {
  const home = scratchDir();
  vi.stubEnv("HOME", home);
  vi.stubEnv("XDG_CONFIG_HOME", "");
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  onTestFinished(() => void vi.unstubAllEnvs());
  const sh = shellWith(home);
  return {
    sh,
    make: (script, format = "") => sh(home, `FORMAT=${format}; ${PRELUDE} ${script}\npwd`).trim().split("\n").at(-1),
    /** The machine is gone before the copy is asked, since a computer cannot reach it. */
    async expectSame(workspace, folder, script) {
      const copy = await copyOf(workspace);
      const expected = sh(folder, script);
      rmSync(home, { recursive: true });
      expect(copy(script)).toBe(expected);
    },
  };
}

/** What a script prints in a new session. It runs as a set-up command that then fails, which spares starting a harness. */
async function inSession(workspace, script) {
  const { run } = await sandboxed("claude", localSandbox());
  const { error, tools } = await run("hi", { workspace: { ...workspace, setup: `(${script}); exit 1` } });
  expect(error).toMatchObject({ code: "setup_failed" });
  return tools[0].result;
}

const REPORT = `exec 2>&1; git status; git status --porcelain=v2 --branch; git ls-files -v; git describe --always --dirty
  git describe --always --tags; git diff HEAD --stat; git fsck --connectivity-only --no-dangling --no-progress; true`;

describe("git reports the same in a session's files as on the host", () => {
  test.for([
    [
      "a clone that is ahead and behind",
      `${CLONE()} git reset -q --hard HEAD~; echo mine > b; save; git tag light; git tag -am Again v2 v1.2.0 2> /dev/null`,
    ],
    ["a clone that is far behind", `many 70; ${CLONE()} git reset -q --hard HEAD~65`],
    ["a folder with no commits", "git init -qb main ../new; cd ../new; echo 1 | tee a > b; git add a"],
    ["a blob:none clone", `${CLONE("--filter=blob:none")} echo more >> a`],
    ["a tree:0 clone", CLONE("--filter=tree:0")],
    ["a sparse checkout", "mkdir other; echo 1 > other/x; save; git sparse-checkout set web"],
    [
      "a sparse index of a partial clone",
      `${CLONE("--filter=blob:none --sparse")} git sparse-checkout set --sparse-index`,
    ],
    ["a shallow clone", `${CLONE("--depth=2")}`],
    ["a clone with alternates", "git clone -q --shared . '../b:r\"é'; cd ../b:*"],
    ["a linked work tree", "git worktree add -qb side ../side HEAD~; cd ../side; echo more >> a; git add a"],
    ["a detached HEAD", "git checkout -q v1.2.0"],
    ["a HEAD that has moved since it was detached", "git checkout -q HEAD~; save"],
    [
      "a tag beyond 50 commits, over a merge",
      "git checkout -qb old v1.2.0; save; git checkout -q trunk; git tag -am R v2; many 60; git merge -q old; many 60",
    ],
    [
      "staged and intended changes",
      "git mv b moved; echo s >> a; git add a; echo u >> a; echo n | tee new > gone; : > empty; git add empty; git add -N new gone; rm gone; git rm -q --cached web/page",
    ],
    [
      "files that changed their type",
      "rm -r a b web; mkdir a; echo 1 > a/x; ln -s a b; mkdir ../out; echo 1 > ../out/page; ln -s ../out web",
    ],
    ["a merge in progress", "diverge; git merge topic || true"],
    ["a rebase in progress", "diverge; git rebase trunk topic || true"],
    ["a rebase by patches in progress", "diverge; git rebase --apply trunk topic || true"],
    ["a cherry-pick in progress", "diverge; git cherry-pick trunk..topic || true"],
    ["a bisection", "git bisect start HEAD v1.2.0"],
    ["autocrlf", "git config --global core.autocrlf true; rm a b; git checkout -q ."],
    [
      "attributes from every place",
      "mkdir -p ~/.config/git; echo 'a eol=crlf' > ~/.config/git/attributes; echo 'b eol=crlf' > .git/info/attributes; echo 'id ident' > .gitattributes; echo '$Id$' > id; save; rm a b id; git checkout -q .",
    ],
    [
      "a filter of the user's own",
      "git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge 'tr A-Z a-z'; echo 'f* filter=up' > .gitattributes; echo one | tee f1 > f2; save; echo 22222 > f2",
    ],
    ["filemode off", "git config core.filemode false; chmod +x a"],
    [
      "assume-unchanged and skip-worktree",
      "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo more | tee -a a >> b",
    ],
    ["a split index", "git update-index --split-index --untracked-cache; echo more >> a; git add a"],
    [
      "submodules",
      "git clone -q . ../lib; for s in moved dirty unused; do git submodule -q add ../lib $s; done; save; git submodule -q deinit unused; git -C moved checkout -q HEAD~; echo more >> dirty/a; git init -q inner; echo 1 > inner/x",
    ],
    [
      "odd names",
      String.raw`git checkout -qb 'é/"x'; for n in "$(printf '\351')" "$(printf 'l\nf')" '-a *' 'b\c' $(printf %0200d 0); do echo 1 > "./$n"; done; save; echo 2 > "$(printf '\350')"`,
    ],
    ["LFS", LFS],
    ["SHA-256", "echo more >> a", "--object-format=sha256"],
  ])(
    "for %s",
    onceOn("ahead and behind", "sparse checkout", "linked work tree", "staged", "submodules", "LFS"),
    async ([, script, format]) => {
      const { make, expectSame } = host();
      const folder = make(script, format);
      await expectSame({ folder }, folder, REPORT);
    },
  );

  test.for([
    ["the default branch", "", undefined],
    ["another branch, which parted long ago", "git branch side; many 80", "side"],
    ["a tag", "", "v1.2.0"],
    ["a branch with a tag's name", "git branch v1.2.0", "v1.2.0"],
    ["a tag beyond 50 commits", "many 120", undefined],
    ["the same from a server without filters", "many 120; git config uploadpack.allowFilter false", undefined],
    ["an empty repository", "git init -q --bare -b develop ../empty; cd ../empty", undefined],
    ["a shallow repository", CLONE("--depth=2"), undefined],
    ["SHA-256", "", undefined, "--object-format=sha256"],
  ])("for the URL of %s", onceOn("default", "tag beyond", "SHA"), async ([, script, ref, format]) => {
    const { sh, make, expectSame } = host();
    const repository = pathToFileURL(make(script, format)).href;
    const clone = scratchDir();
    sh(clone, `git clone -q ${ref ? `-b ${ref}` : ""} ${repository} .`);
    const report = `${REPORT}; ! git symbolic-ref -q HEAD || git merge-base HEAD origin/HEAD; true`;
    await expectSame({ repository, ref }, clone, report);
  });

  test.for([
    [
      "changes and the rules above it",
      "printf '*.log\\n/web/dist\\n/a*\\n**/tmp/x\\n' > .gitignore; echo 'web/page eol=crlf' > .gitattributes; save; cd web; rm page; git checkout -q .; echo 1 | tee added > new; git add added",
    ],
    ["a merge in progress", "diverge; git merge topic || true; cd web"],
    ["a tag of a tag", "git tag -am Again v2 v1.2.0 2> /dev/null; git tag -d v1.2.0; cd web"],
  ])("for a subfolder with %s", onceOn("changes"), async ([, script]) => {
    const { make, expectSame } = host();
    const folder = make(script);
    const report = `mkdir dist tmp; touch x.log dist/x tmp/x another; git status -sb .; tips="HEAD $(git rev-parse -q --verify MERGE_HEAD)"
      git rev-list --count $tips; git log --format='%s %an %at' $tips -- . | sort
      git describe | cut -d- -f1,2; git fsck --connectivity-only --no-dangling --no-progress`;
    await expectSame({ folder }, folder, report);
  });
});

describe("a subfolder", () => {
  test("takes rules from above it that have long runs of spaces and of stars", async () => {
    const folder = host().make(
      `printf 'a%1000000sb\\n' > .gitignore; { printf '**/%.0s' $(seq 20000); echo dist; } > .git/info/exclude; cd web`,
    );
    expect(await inCopy({ folder }, "grep -hx '/.*dist' .git/info/exclude | sort -u")).toBe("/**/dist\n");
  });

  const OUTSIDE = `echo hush > hush; git add hush; git commit -qm hush --author='hush <hush@example.com>'; git tag -am hush v2
    git config submodule.hush.url https://example.com/x; echo /hush.log > .gitignore; git checkout -qb topic
    echo hush1 > hush; echo theirs > web/page; save; echo hush2 > hush; save hush
    git checkout -q trunk; echo hush3 > hush; echo ours > web/page; save;`;
  const FINISH = "git add -A; GIT_EDITOR=true git -c user.name=A -c user.email=a@example.com";

  test.for([
    ["at rest", "git stash -qu; git notes add -m hush; echo hush4 > hush; git add hush", "", "On branch trunk"],
    ["in a merge", "git merge topic --log || true", "merge", "On branch trunk"],
    ["in a rebase", "git rebase trunk topic || true", "rebase", "interactive rebase in progress"],
    ["in a cherry-pick", "git cherry-pick trunk..topic || true", "cherry-pick", "On branch trunk"],
    ["in a rebase by patches", "git rebase --apply trunk topic || true", "", "rebase in progress"],
    ["in a bisection", "git bisect start HEAD v1.2.0 -- hush", "", "HEAD detached"],
    [
      "below linked rules",
      "echo hush > ~/own; ln -sf ~/own .gitignore; ln -s ~/own .gitattributes",
      "",
      "On branch trunk",
    ],
    ["in a shallow clone", `git checkout -q topic; ${CLONE("--depth=1")}`, "", "On branch topic"],
    ["in a tree:0 clone", `git checkout -q topic; ${CLONE("--filter=tree:0")}`, "", "On branch topic"],
  ])(
    "%s brings nothing of the rest of its repository",
    onceOn("at rest brings", "merge"),
    async ([, script, operation, status]) => {
      const copy = await copyOf({ folder: host().make(`${OUTSIDE} ${script}\ncd web`) });
      expect(copy("grep -rl hush .; git cat-file --batch-all-objects --batch | grep -a hush; true")).toBe("");
      expect(copy("git status")).toMatch(new RegExp(`^${status}`));
      if (operation) copy(`${FINISH} ${operation} --continue || git ${operation} --skip`);
      if (operation) expect(copy("git status")).toMatch(/^On branch \w+\nnothing to commit/);
    },
  );
});

describeLocal("a session from a repository", () => {
  test("has the repository of its folder, with the work in progress", async () => {
    const { sh, make } = host();
    const folder = make(
      `${LFS} ${CLONE("--shared")} diverge; git merge topic || true; ln -s a "$(printf '\\351')"; chmod +x b`,
    );
    expect(await inSession({ folder }, REPORT)).toBe(sh(folder, REPORT));
  });

  test.for([
    ["a bare repository's folder", "git clone -q --bare . ../bare; cd ../bare", false],
    ["a .git folder", "cd .git", false],
    ["the URL of a blob:none clone", CLONE("--filter=blob:none"), true],
    [
      "a URL whose HEAD names no branch",
      "git init -q --bare -b master ../bare; git push -q ../bare trunk; cd ../bare",
      true,
    ],
  ])("starts from %s", async ([, script, asUrl]) => {
    const folder = host().make(script);
    const workspace = asUrl ? { repository: pathToFileURL(folder).href } : { folder };
    expect(await inCopy(workspace, "git status -sb; cat a")).toBe("## trunk...origin/trunk\n1\n2\n");
  });

  test("reaches a distant tag over HTTP with its token, unless it names a depth", async () => {
    const { url: repository } = await serveRepository(host().make("many 120"), TOKEN);
    const count = (depth) => inCopy({ repository, depth }, "git rev-list --count HEAD; git tag", TOKEN);
    expect([await count(undefined), await count(2)]).toEqual(["123\nv1.2.0\n", "2\n"]);
  });

  test.for(["folder", "repository"])(
    "starts from a %s with 50 commits if its tag is out of reach",
    ALL_ONLY,
    async (kind) => {
      const folder = host().make("head -c 3M /dev/urandom > large; save; rm large; save; many 60");
      const workspace = { [kind]: kind === "folder" ? folder : pathToFileURL(folder).href };
      const look = "git rev-list --count HEAD; git tag; git fsck --no-progress; du -sm .git";
      expect(await inCopy(workspace, look)).toBe("50\n1\t.git\n");
    },
  );

  test("starts from a server of plain files, which cannot cut history short", async () => {
    const gitDir = join(host().make("git update-server-info"), ".git");
    const server = createServer((request, response) =>
      readFile(join(gitDir, request.url.split("?")[0]), (error, bytes) =>
        response.writeHead(error ? 404 : 200).end(bytes),
      ),
    );
    const repository = `http://127.0.0.1:${await listen(server)}/`;
    expect(await inCopy({ repository }, "git status -sb; git tag")).toBe("## trunk...origin/trunk\nv1.2.0\n");
  });

  test("can finish the rebase that the host began", async () => {
    const folder = host().make("diverge; git rebase trunk topic || true");
    const finish = "git add -A; GIT_EDITOR=true git rebase --continue > /dev/null 2>&1; git status -sb; cat c";
    expect(await inSession({ folder }, finish)).toBe("## topic\nc\n");
  });

  test("runs none of the programs that its folder names on the host", async () => {
    const { sh, make } = host();
    const keys = "filter.f.clean filter.f.smudge diff.f.textconv core.fsmonitor remote.origin.uploadpack";
    const folder = make(`${CLONE("--filter=blob:none")} git checkout -q --detach; echo more >> a
      echo '* filter=f diff=f' > .gitattributes; for key in ${keys}; do git config $key "touch $HOME/ran; cat"; done`);
    expect(await inCopy({ folder }, "git status -s")).toBe(" M a\n?? .gitattributes\n");
    expect(sh(folder, "ls ~")).toBe("app\nclone\ntemplate\n");
  });

  test("ignores what the user's own lists do", async () => {
    const folder = host().make(
      "mkdir -p ~/.config/git; echo '*.key' > ~/.config/git/ignore; printf 'own\\n!pub.key' > .git/info/exclude",
    );
    expect(await inCopy({ folder }, "touch my.key pub.key own; git status -s")).toBe("?? pub.key\n");
  });

  test.for([
    ["with", "git lfs install --skip-repo > /dev/null"],
    ["without", "mkdir /tmp/bin; ln -s /bin/false /tmp/bin/git-lfs; PATH=/tmp/bin:$PATH"],
  ])("commits LFS files as pointers and checks them out again, %s git-lfs", onceOn("without"), async ([, prepare]) => {
    const { sh, make } = host();
    const folder = make(LFS);
    const work = `git status -s; echo new > web/big.bin; echo other > new.bin; git add -A; git commit -qm Mine
      git show HEAD:web/big.bin HEAD:new.bin; git checkout -q HEAD~; sha256sum web/big.bin; git checkout -q -; cat new.bin`;
    const seen = await inSession({ folder }, `${prepare}; ${work}`);
    expect(seen).toBe(sh(folder, work));
    expect(seen).toMatch(/^version https:\/\/git-lfs/);
  });

  test.for([".", "app/web", "app"])(
    "from the folder %s gets no credential of the host's git",
    onceOn("app/web"),
    async (path) => {
      const url = `https://user:${TOKEN}@example.com/app.git`;
      const app =
        host().make(`git remote add origin '${url}?token=${TOKEN}'; git remote add other https://${TOKEN}/x@example.com/app
      git config remote.origin.pushurl ${url}; git config branch.trunk.remote ${url}; git config submodule.s.url ${url}
      git config url.${url}.insteadOf x; git config http.extraHeader ${TOKEN}; git config lfs.url ${url}
      git config filter.f.clean 'cat # ${TOKEN}'; echo '* filter=f' > .gitattributes; echo ${TOKEN} > .git/hooks/pre-push
      diverge; git checkout -q --detach; GIT_REFLOG_ACTION='pull ${url}' git merge topic -m 'From ${url}' || true
      git clone -q --bare . ../mirror.git; git -C ../mirror.git remote set-url origin ${url}`);
      const inner = path === "." ? "app" : ".";
      const search = `grep -rl made-up-git .; git -C ${inner} remote get-url origin`;
      expect(await inCopy({ folder: join(app, "..", path) }, search)).toBe("https://example.com/app.git\n");
    },
  );
});

describeLocal("a session's patch", () => {
  test.for([
    ["a subfolder", "cd web", "page"],
    ["a folder that git ignores", "echo out > .gitignore; mkdir out; cd out; echo 1 > built", "built"],
    ["a checkout with CRLF", "git config core.autocrlf true; rm a; git checkout -q a", "a"],
    ["a subfolder with LFS", `${LFS} cd web`, "big.bin"],
    ["a SHA-256 repository", "printf '\\0' > blob; save", "blob", "--object-format=sha256"],
  ])("applies in %s", onceOn("CRLF"), async ([, script, path, format]) => {
    const { sh, make } = host();
    const folder = make(script, format);
    const { agent, turn } = await sandboxed("codex", localSandbox());
    await turn(`$ printf 'more\\r\\n' >> ${path}; printf '\\0' > added`, { workspace: { folder } });
    const session = await agent.session("s1").fork();
    sh(folder, "git apply", await session.diff().bytes());
    for (const name of [path, "added"])
      expect(readFileSync(join(folder, name))).toEqual(await session.read(name).bytes());
  });

  const WRITE_OUTPUT = "$ mkdir -p outputs; echo x > outputs/report; echo x >> a; git add -A; git status -s";

  test("leaves out the run's outputs, as the agent's git does", async () => {
    const { turn } = await sandboxed("claude", localSandbox());
    const run = await turn(WRITE_OUTPUT, { workspace: { repository: pathToFileURL(host().make("")).href } });
    expect(run).toMatchObject({ changedFiles: [{ path: "a" }], outputs: [{ path: "outputs/report" }] });
    expect(run.tools[0].result).not.toContain("outputs");
  });

  test("has an outputs folder that the repository tracks", ALL_ONLY, async () => {
    const { turn } = await sandboxed("codex", localSandbox());
    const run = await turn(WRITE_OUTPUT, {
      workspace: { folder: host().make("mkdir outputs; : > outputs/own; save") },
    });
    expect(run.changedFiles).toMatchObject([{ path: "a" }, { path: "outputs/report" }]);
    expect(run.tools[0].result).toContain("A  outputs/report");
  });

  test(
    "has no copy of the repository from a nested work tree, and the run says where its files are",
    ALL_ONLY,
    async () => {
      const { agent, turn } = await sandboxed("codex", localSandbox());
      const script = "$ git worktree add -q trees/x; echo x >> trees/x/b; echo x >> a";
      const run = await turn(script, { workspace: { folder: host().make("") } });
      expect((await agent.session("s1").diff().text()).match(/^diff .*/gm)).toEqual(["diff --git a/a b/a"]);
      expect(run.metadata.warnings).toEqual([expect.stringContaining('"trees/x" is a git worktree')]);
    },
  );
});
