import { join } from "node:path";
import { expect, test } from "vitest";
import { sandboxed } from "./support/agents.js";
import { fetched, repositories, shellWith } from "./support/checkouts.js";
import { serveRepository } from "./support/git.js";
import { lfsObjectOf, lfsPointerOf, serveLfs } from "./support/lfs.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "git-lfs");

const TOKEN = "made-up-lfs-token-canary";
const gitToken = () => TOKEN;
const TRACK = "echo '*.bin filter=lfs -text' > .gitattributes";
const WITH_GIT_LFS = `git lfs install --skip-repo > /dev/null; repo lib; ${TRACK}; echo inner > in.bin; save
  repo app; git submodule -q add ../lib; ${TRACK}; echo outer | tee a.bin > "$(printf '\\351 .bin')"; chmod +x a.bin; : > empty.bin; save`;

/** A git server that also answers for LFS, with a repository of pointers to these files. */
async function served(files, script = ":") {
  const lfs = await serveLfs(Object.values(files), TOKEN);
  const pointers = Object.entries(files).map(([path, content]) => `printf '${lfsPointerOf(content)}' > ${path}`);
  const root = repositories(`repo app; ${TRACK}; ${pointers.join("; ")}; ${script}; save`);
  const intercept = (request, response) =>
    request.url.includes("/lfs/") && lfs.server.emit("request", request, response);
  return { lfs, ...(await serveRepository(join(root, "app"), TOKEN, { intercept })) };
}

test.for(["sha1", "sha256"])(
  "a %s repository on disk, and its submodule, have their LFS files, which git takes for unchanged without reading them",
  onceOn("sha1"),
  async (format) => {
    const root = repositories(`FORMAT=--object-format=${format}; export GIT_DEFAULT_HASH=${format}; ${WITH_GIT_LFS}`);
    const { sh, warnings } = await fetched(`file://${root}/app`);
    const status = "git -c core.checkStat=minimal -c core.trustctime=false -c filter.lfs.clean=false status -s";
    expect([warnings, sh(`${status}; cat *.bin lib/in.bin; find *.bin -perm -100`)]).toEqual([
      [],
      "outer\nouter\ninner\na.bin\n",
    ]);
    expect(sh("touch *.bin lib/*.bin; git status -s; rm lib/in.bin; git -C lib checkout -q .; cat lib/in.bin")).toBe(
      "inner\n",
    );
  },
);

test("a server's objects are held once, and a missing or a wrong one stays a pointer, with a warning", async () => {
  const { lfs, url } = await served({ "a.bin": "first", "b.bin": "first", "gone.bin": "gone", "wrong.bin": "wrong" });
  lfs.objects.delete(lfsObjectOf("gone").oid);
  lfs.objects.set(lfsObjectOf("wrong").oid, Buffer.from("right"));
  const { sh, warnings, progress } = await fetched(url, { gitToken });
  expect(sh(`git status -s; cat *.bin; grep -rlE 'first|${TOKEN}' .git; true`)).toBe(
    `firstfirst${lfsPointerOf("gone")}${lfsPointerOf("wrong")}`,
  );
  expect(warnings).toEqual([
    expect.stringMatching(/^"gone.bin" is left as its LFS pointer.*404/),
    expect.stringMatching(/^"wrong.bin".*hash/),
  ]);
  expect(lfs.requests.map(({ method }) => method)).toEqual(["POST", "GET", "GET"]);
  expect(progress.at(-1)).toMatchObject({ message: expect.stringMatching(/^Downloading LFS objects: \d+%/) });
});

test.for([
  ["checkpoints.maxBytes", { limits: { maxBytes: 1 << 20 } }],
  ["workspaceBytes", { room: async () => ({ bytes: 1 << 20, remedy: "Raise workspaceBytes" }) }],
])("objects that do not fit %s are not asked for", onceOn("workspaceBytes"), async ([option, options]) => {
  const large = "x".repeat(600_000);
  const { lfs, url } = await served({ "large.bin": large, "small.bin": "small" });
  const { sh, warnings } = await fetched(url, { gitToken, ...options });
  expect(sh("git status -s; cat *.bin")).toBe(`${lfsPointerOf(large)}small`);
  expect(warnings).toEqual([expect.stringMatching(new RegExp(`^"large.bin".*${option}`))]);
  expect(lfs.requests).toHaveLength(2);
});

test("the server that .lfsconfig names needs the rule, and does not get the repository's token", ALL_ONLY, async () => {
  const other = await serveLfs(["one", "two"]);
  const script = `git config -f .lfsconfig lfs.url ${other.origin}/store; git config -f .lfsconfig lfs.fetchexclude 'x, b.*'`;
  const { url } = await served({ "a.bin": "one", "b.bin": "two" }, script);
  expect((await fetched(url, { gitToken })).warnings).toEqual([expect.stringMatching(/\.lfsconfig names, is refused/)]);
  expect(other.requests).toEqual([]);
  const { sh, warnings } = await fetched(url, {
    gitToken,
    allowRepository: (asked) => asked === `${other.origin}/store`,
  });
  expect([warnings, sh("rm a.bin; git checkout -q a.bin; cat *.bin")]).toEqual([[], `one${lfsPointerOf("two")}`]);
  expect(other.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
});

test(
  "more objects than one batch holds arrive, though a link has expired and a download is cut",
  ALL_ONLY,
  async () => {
    const { lfs, url } = await served(
      Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`${n}.bin`, `file ${n}\n`])),
    );
    const faults = [
      (response) => response.writeHead(403).end(),
      (response) => response.write("fi", () => response.destroy()) || true,
    ];
    lfs.answer = ({ method }, response) => method === "GET" && faults.pop()?.(response);
    const { sh, warnings } = await fetched(url, { gitToken });
    expect([warnings, sh("cat *.bin | sort -u | grep -c ^file")]).toEqual([[], "120\n"]);
  },
);

test("the warning for a pointer does not quote the error of gitToken", ALL_ONLY, async () => {
  const { url } = await served({ "a.bin": "one" });
  const tokens = [TOKEN];
  const { warnings } = await fetched(url, { gitToken: () => tokens.pop() ?? Promise.reject(new Error("canary")) });
  expect(warnings).toEqual([expect.stringMatching(/pointer: workspaces.gitToken failed\.$/)]);
});

test("an abort ends a download that hangs", ALL_ONLY, async () => {
  const { lfs, url } = await served({ "a.bin": "one" });
  const stop = new AbortController();
  lfs.answer = ({ method }, response) => method === "GET" && response.write("o", () => stop.abort(new Error("Stop")));
  await expect(fetched(url, { gitToken, signal: stop.signal })).rejects.toThrow("Stop");
});

describeLocal("a session with LFS files", () => {
  test("has them clean, and a patch that applies in a clone with git-lfs", ALL_ONLY, async () => {
    const root = repositories(`${WITH_GIT_LFS}; git clone -q --recurse-submodules ~/app ../clone`);
    const { agent, turn } = await sandboxed("claude", localSandbox());
    const script = "$ git status -s; cat a.bin; echo more | tee -a a.bin >> lib/in.bin";
    const run = await turn(script, { workspace: { repository: `file://${root}/app` } });
    expect(run.tools[0].result.trim()).toBe("outer");
    const patch = await agent.session("s1").diff().bytes();
    expect(shellWith(root)(join(root, "clone"), "git apply; cat a.bin lib/in.bin", patch)).toBe(
      "outer\nmore\ninner\nmore\n",
    );
  });

  test("starts, with pointers, if they would not fit its workspace", ALL_ONLY, async () => {
    const root = repositories(`${WITH_GIT_LFS}; head -c 9M /dev/zero > large.bin; save`);
    const { turn } = await sandboxed("codex", localSandbox({ workspaceBytes: 8 << 20 }));
    const run = await turn("$ git status -s; cat a.bin; tail -1 large.bin", {
      workspace: { repository: `file://${root}/app` },
    });
    expect(run.tools[0].result.trim()).toBe("outer\nsize 9437184");
    expect(run.metadata.warnings).toEqual([expect.stringMatching(/^"large.bin".*workspaceBytes/)]);
  });
});
