import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sandboxed } from "./support/agents.js";
import { fetched, repositories, shellWith } from "./support/checkouts.js";
import { serveRepository } from "./support/git.js";
import { listen } from "./support/listen.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

needsPrograms("git");

const TOKEN = "made-up-submodule-token-canary";
const gitToken = () => TOKEN;

/** `app` has `lib` at a commit that no ref names, and that has `inner`. */
const NESTED = `repo inner; repo lib; git tag -am Release v1; git submodule -q add ../inner deep/inner; save
  repo app; git submodule -q add --name 'the/lib é' ../lib 'vendor/a lib'; save; cd ../lib; echo later > later; save; cd ../app`;

const served = (root, options?) => serveRepository(join(root, "app"), TOKEN, options);

test("nested submodules are as git's own recursive clone has them", async () => {
  const root =
    repositories(`${NESTED}; link unwanted ../lib; git config -f .gitmodules submodule.unwanted.update none; save
    git clone -q --recurse-submodules ~/app ../clone`);
  const { url } = await served(root);
  const asked = [];
  const allowRepository = (submodule) => asked.push(submodule) > 0;
  const { sh, warnings, checkout, progress } = await fetched(url, { gitToken, allowRepository });
  const report = `git status -s; git submodule status --recursive | sed 's/ ([^v].*//'; find . -name .git -prune -o -print | sort
    git submodule -q foreach --recursive 'cat .git; git config core.worktree; git status -s; git fsck --no-progress --no-dangling'`;
  expect(sh(report)).toBe(shellWith(root)(join(root, "clone"), report));
  const urls = ["lib", "inner"].map((name) => new URL(name, url).href);
  expect({ warnings, asked, submodules: checkout.submodules }).toEqual({ warnings: [], asked: urls, submodules: urls });
  expect(
    sh(`grep -rlE '${TOKEN}|turnhold-source' .; git submodule -q foreach --recursive git remote get-url origin`),
  ).toBe(`${urls.join("\n")}\n`);
  expect(progress).toContainEqual({
    stage: "fetch",
    message: expect.stringMatching(/^Submodule "vendor\/a lib": Receiving objects: 100% \(\d+\/\d+\)/),
    fraction: 1,
  });
});

test("a submodule that is refused or cannot be fetched is left empty, and the warning says why", async () => {
  const other = await serveRepository(join(repositories("repo lib"), "lib"));
  const root =
    repositories(`repo lib; repo app; link a-far ${other.url}; link b-file "file://$HOME/lib"; link c-path "$HOME/lib"
    link d-ssh git@127.0.0.2:lib; link e-gone ../gone; link f-secret http://me:hush@127.0.0.1/lib; link g-name ../lib ../../up
    link h-good git@127.0.0.1:lib; link i-hooks ../lib H-good/hooks; link j-option --upload-pack=true; link k-none ../lib
    git config -f .gitmodules submodule.k-none.path ../outside; link "$(printf 'l\\r')" ../lib l; save`);
  const { url } = await served(root);
  const { sh, warnings } = await fetched(url, { gitToken });
  const causes = [
    /"a-far".*another origin/,
    /"b-file".*file URLs/,
    /"c-path".*file URLs/,
    /"d-ssh".*ssh URLs/,
    /"e-gone".*could not be read.*not found/,
    /"f-secret" is left empty: its URL must hold no user/,
    /"g-name".*not a plain relative path/,
    /"i-hooks".*overlaps/,
    /"j-option".*must be a plain/,
    /"k-none".*gives no URL/,
    /"l".*(path|gives no URL)/,
  ];
  expect(warnings).toEqual(causes.map((cause) => expect.stringMatching(cause)));
  expect(
    sh("git status -s; find * -mindepth 1; ls .git/modules; git config --get-regexp '^submodule.*url'")
      .split("\n")
      .sort(),
  ).toEqual(["", "h-good", "h-good/.git", "h-good/lib.txt", `submodule.h-good.url ${new URL("lib", url)}`]);
  expect(other.requests).toEqual([]);
});

test("an allowed submodule on another origin is not sent the one token that gitToken always gives", async () => {
  const headers = [];
  const root = repositories("repo lib");
  const intercept = (request) => void headers.push(request.headers.authorization);
  const other = await serveRepository(join(root, "lib"), undefined, { intercept });
  const { url } = await served(repositories(`ln -s ${root}/lib lib; repo app; link far ${other.url}; save`));
  const { sh } = await fetched(url, { gitToken, allowRepository: () => true });
  expect([sh("cat far/lib.txt"), new Set(headers)]).toEqual(["lib\n", new Set([undefined])]);
});

test("the warning for a submodule does not quote the error of gitToken", ALL_ONLY, async () => {
  const { url } = await served(repositories("repo lib; repo app; link lib ../lib; save"));
  const failing = (asked) => (asked === url ? gitToken() : Promise.reject(new Error("canary")));
  const { warnings } = await fetched(url, { gitToken: failing });
  expect(warnings).toEqual([expect.stringMatching(/could not be read \(workspaces.gitToken failed\)\.$/)]);
});

test("a submodule from a server cannot name a folder, though the session's repository is one", ALL_ONLY, async () => {
  const root = repositories('repo lib; repo middle; link disk "file://$HOME/lib"; save');
  const { url } = await serveRepository(join(root, "middle"));
  const app = repositories(`ln -s ${root}/middle lib; repo app; link middle ${url}; save`);
  const { warnings } = await fetched(`file://${app}/app`, { allowRepository: () => true });
  expect(warnings).toEqual([expect.stringMatching(/"middle\/disk".*file URLs/)]);
});

test("a submodule is not written through a link of the same name", ALL_ONLY, async () => {
  const root = repositories(`mkdir -p outside/lib; repo lib; repo app; link a/lib ../lib; save
    target=$(printf %s "$HOME/outside" | git hash-object -w --stdin)
    tree=$( (git ls-tree HEAD; printf '120000 blob %s\\ta\\n' $target) | git mktree); git update-ref HEAD $(git commit-tree -m Both $tree)`);
  await fetched(`file://${root}/app`).catch((error) => expect(error).toMatchObject({ code: "source_unavailable" }));
  expect(shellWith(root)(root, "find outside")).toBe("outside\noutside/lib\n");
});

test("a server that gives only what its refs name still gives a submodule's commit", ALL_ONLY, async () => {
  const intercept = (request) => void delete request.headers["git-protocol"];
  const { url } = await served(repositories(NESTED), { intercept });
  const { sh, warnings } = await fetched(url, { gitToken });
  expect([warnings, sh("git status -s; cd vendor/*; ls . deep/inner")]).toEqual([
    [],
    ".:\ndeep\nlib.txt\n\ndeep/inner:\ninner.txt\n",
  ]);
});

test.for([
  ["bytes", "head -c 600K /dev/zero > large", { maxBytes: 1 << 20 }, /maxBytes is 1048576/],
  ["files", "touch $(seq 150)", { maxEntries: 300 }, /maxEntries 300/],
])("submodules count together against the limit on %s", ALL_ONLY, async ([, script, limits, message]) => {
  const root = repositories(`repo lib; ${script}; save; repo app; link one ../lib; link two ../lib; save`);
  const error = await fetched(`file://${root}/app`, { limits }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "checkpoint_too_large", message: expect.stringMatching(message) });
  expect(error.message).toContain('submodule "two"');
});

test("the rule is asked about 256 submodules at most, and their warnings are bounded", ALL_ONLY, async () => {
  const root = repositories(`repo app; id=$(git rev-parse HEAD); mkdir $(seq 300)
    for n in $(seq 300); do printf '[submodule "%s"]\\npath = %s\\nurl = ../%s\\n' $n $n $n >> .gitmodules
    printf '160000 %s\\t%s\\n' $id $n; done | git update-index --index-info; save`);
  let asked = 0;
  const { warnings } = await fetched(`file://${root}/app`, { allowRepository: () => ++asked < 0 });
  expect([asked, warnings.length, warnings.at(-1)]).toEqual([256, 21, expect.stringContaining("237")]);
});

test("submodules are fetched eight levels deep", ALL_ONLY, async () => {
  const root = repositories("repo lib; for n in $(seq 9); do link s ../lib; save; done");
  const { warnings } = await fetched(`file://${root}/lib`);
  expect(warnings).toEqual([expect.stringMatching(/"(s\/){8}s" is left empty.*8 levels/)]);
});

test("a .gitmodules that git cannot read leaves a warning", ALL_ONLY, async () => {
  const root = repositories("repo lib; repo app; link one ../lib; save; echo '[' >> .gitmodules; save");
  expect((await fetched(`file://${root}/app`)).warnings).toEqual([expect.stringContaining("cannot be read")]);
});

test("what a server says reaches neither progress nor an error with the token in it", async () => {
  const packet = (text) => `${(text.length + 4).toString(16).padStart(4, "0")}${text}`;
  const server = createServer(({ method, headers }, response) => {
    const refs = `${packet("# service=git-upload-pack\n")}0000${packet(`${"1".repeat(40)} HEAD\0side-band-64k shallow\n`)}0000`;
    if (method === "GET")
      return response.setHeader("content-type", "application/x-git-upload-pack-advertisement").end(refs);
    const said = [
      `\x02Counting objects: 50% (1/2) ${TOKEN}\r`,
      `\x02${"x".repeat(9000)}\n`,
      `\x03\x1b[2J${TOKEN} ${headers.authorization}\n`,
    ];
    response.end(`${server.hasCut ? `0000${packet("NAK\n")}${said.map(packet).join("")}` : ""}0000`);
    server.hasCut = true;
  });
  const progress = [];
  const url = `http://127.0.0.1:${await listen(server)}/app`;
  const { message } = await fetched(url, { gitToken, onProgress: (it) => progress.push(it) }).catch((error) => error);
  expect(progress).toEqual([{ stage: "fetch", message: "Counting objects: 50% (1/2)", fraction: 0.5 }]);
  expect(message).toMatch(/^[ -~]{0,200}\[token\] Basic \[token\][ -~]{0,400}$/);
});

describeLocal("a session with submodules", () => {
  test(
    "has them clean, warns of one that is missing, and has a patch that applies in a recursive clone",
    ALL_ONLY,
    async () => {
      const root = repositories(`${NESTED}; git clone -q --recurse-submodules ~/app ../clone; link gone ../gone; save`);
      const { url: repository } = await served(root);
      const { agent, turn } = await sandboxed("codex", localSandbox(), { workspaces: { gitToken } });
      const script =
        "$ git status -s; cd vendor/*/deep/inner; echo more >> inner.txt; git commit -qam More; cd /workspace; git status -s";
      const run = await turn(script, { workspace: { repository } });
      expect(run.tools[0].result.trim()).toBe('m "vendor/a lib"');
      expect(run.metadata.warnings).toEqual([expect.stringContaining('"gone" is left empty')]);
      expect(run.changedFiles).toMatchObject([{ path: "vendor/a lib/deep/inner/inner.txt" }]);
      const patch = await agent.session("s1").diff().bytes();
      expect(shellWith(root)(join(root, "clone"), "git apply; cat vendor/*/deep/inner/*", patch)).toBe("inner\nmore\n");
    },
  );
});
