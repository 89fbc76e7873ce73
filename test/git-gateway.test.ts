import { expect, onTestFinished, test, vi } from "vitest";
import { PLANNING } from "../src/core/plan-words.js";
import { CertificateAuthority } from "../src/gateway/secrets/authority.js";
import { completed, eventually, HARNESSES, sandboxed, scratchDir } from "./support/agents.js";
import { commit, git, newRepository, serveRepository, writeFiles } from "./support/git.js";
import { TOKEN } from "./support/git-gateway.js";
import { lfsPointerOf, serveLfs } from "./support/lfs.js";
import { needsPrograms } from "./support/programs.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { savedCalls } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "git-lfs");

const EVENTS = { storeEvents: true, eventsToSkip: [] };
const prompt = (...commands) => commands.map((command) => `$ ${command}`).join("\n");
const outputsOf = (run) => run.tools.map(({ result }) => result.trim());
const refusalsOf = (run) => run.events.filter(({ type }) => type === "PushRefused");
const gitToken = () => TOKEN;
const onlyBot = (_, ref) => ref.startsWith("refs/heads/bot/");

describeLocal("git in a computer", () => {
  test.for(HARNESSES)("%s pulls, and pushes what the rule allows, with no token", onceOn("claude"), async (kind) => {
    const dir = newRepository({ "a.txt": "one\n" });
    const { url } = await serveRepository(dir, TOKEN);
    const { turn } = await sandboxed(kind, localSandbox(), { ...EVENTS, workspaces: { gitToken, allowPush: onlyBot } });
    await turn(prompt("git fetch"), { workspace: { repository: url } });
    commit(dir, { "a.txt": "two\n" });
    const run = await turn(
      prompt(
        "git pull -q --ff-only && cat a.txt && git commit -q --allow-empty -m Mine && git push -q origin HEAD:bot/fix",
        "git push 2>&1 | grep rejected",
        `(env; git config -l; GIT_TRACE_CURL=1 git fetch; cat /proc/[0-9]*/environ) 2>&1 | grep -ac -e "${TOKEN.replace("-", '""-')}" -e " Authorization"": " || :`,
      ),
    );
    expect(outputsOf(run)).toEqual([
      "two",
      expect.stringMatching(/trunk -> trunk \(.*allowPush rule does not allow/),
      "0",
    ]);
    expect(git(dir, ["log", "-1", "--format=%s", "bot/fix"])).toBe("Mine");
    expect(refusalsOf(run)).toMatchObject([{ url, ref: "refs/heads/trunk" }]);
  });

  test("reaches an https repository under its own URL, beside a secrets rule for that host", ALL_ONLY, async () => {
    const authority = await CertificateAuthority.create();
    vi.stubEnv("GIT_SSL_CAINFO", `${writeFiles(scratchDir(), { ca: authority.certificate })}/ca`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const dir = newRepository({ "a.txt": "one\n" });
    const { url } = await serveRepository(dir, TOKEN, {
      host: "127.0.0.2",
      tls: await authority.identityOf("127.0.0.2"),
    });
    const secrets = [{ host: new URL(url).host, paths: ["/api"], headers: () => ({}) }];
    const { turn } = await sandboxed("claude", localSandbox(), {
      secrets,
      workspaces: { gitToken, allowPush: onlyBot },
    });
    const push = "head -c 3000000 /dev/urandom > big; git add big; git commit -qm Big; git push -q origin HEAD:bot/a";
    const run = await turn(
      prompt(`${push}; git clone -qb bot/a ${url}.git /tmp/again; cmp big /tmp/again/big; git remote get-url origin`),
      { workspace: { repository: url } },
    );
    expect(outputsOf(run)).toEqual([url]);
  });

  test("keeps its way after a restore and beside an egress list, and no checkpoint has it", ALL_ONLY, async () => {
    const dir = newRepository({ "a.txt": "one\n" });
    const { url } = await serveRepository(dir, TOKEN);
    const sandbox = localSandbox({ network: { allow: ["packages.invalid"] } });
    const { turn } = await sandboxed("claude", sandbox, {
      ...EVENTS,
      warmComputerSeconds: 0,
      workspaces: { gitToken },
    });
    const workspace = { repository: url, setup: "git fetch -q" };
    await turn(prompt("git fetch"), { workspace });
    commit(dir, { "a.txt": "two\n" });
    const run = await turn(
      prompt(
        "git pull -q --ff-only; cat a.txt; grep -rl /git/http ~ .git/config; git config remote.origin.url",
        "git push origin HEAD:bot/a 2>&1 | grep rejected",
      ),
    );
    expect(outputsOf(run)).toEqual([`two\n${url}`, expect.stringContaining("it has no workspaces.allowPush rule")]);
    expect(run.events.filter(({ type }) => type === "EgressRefused")).toEqual([]);
  });

  test(
    "without a rule, pushes over its own list with its own credentials, and fetches with the host's while it has any",
    ALL_ONLY,
    async () => {
      const dir = newRepository({ "a.txt": "one\n" });
      const { url } = await serveRepository(dir, TOKEN, { host: "127.0.0.2" });
      const sandbox = localSandbox({ network: { allow: [new URL(url).host] }, env: { OWN: TOKEN } });
      let token = TOKEN;
      const { turn } = await sandboxed("claude", sandbox, { workspaces: { gitToken: () => token } });
      const helper = "credential.helper='!echo username=x-access-token; echo password=$OWN; :'";
      const commands = `git fetch -q && ! git push origin HEAD:no 2> /dev/null && git -c ${helper} push -q origin HEAD:own`;
      const setup = `git -c ${helper} push -q origin HEAD:setup`;
      await turn(prompt(commands), { workspace: { repository: url, setup } });
      expect(git(dir, ["branch", "--format=%(refname:short)"])).toBe("own\nsetup\ntrunk");
      token = undefined;
      const later = await turn(prompt(`git -c ${helper} pull -q --ff-only && git remote get-url origin`));
      expect(outputsOf(later)).toEqual([url]);
    },
  );

  test("pushes nothing while it plans, nor when the rule throws or gives anything but true", ALL_ONLY, async () => {
    const dir = newRepository({ "a.txt": "one\n" });
    const allowPush = (_, ref) =>
      ref.endsWith("throws") ? Promise.reject(new Error(TOKEN)) : ref.endsWith("plan") || "yes";
    const pushes = [{ shell: "git push origin HEAD:plan" }];
    const script = ({ raw }) => (raw.includes(PLANNING) ? pushes.shift() : undefined);
    const { run, turn } = await sandboxed("codex", localSandbox(), { ...EVENTS, script, workspaces: { allowPush } });
    const workspace = { repository: `file://${dir}` };
    const ruled = await turn(prompt("git push origin HEAD:throws HEAD:truthy"), { workspace });
    const planned = await run("Plan", { mode: "plan" });
    expect([ruled, planned].flatMap(refusalsOf).map(({ reason }) => reason)).toEqual(
      [/rule failed/, /does not allow/, /while planning/].map((words) => expect.stringMatching(words)),
    );
    expect(JSON.stringify(ruled)).not.toContain(TOKEN);
    expect(git(dir, ["branch", "--format=%(refname:short)"])).toBe("trunk");
  });

  test("a turn that is lost after a push goes on after that step, and does not push again", ALL_ONLY, async () => {
    const { url, requests } = await serveRepository(newRepository({ "a.txt": "one\n" }), TOKEN);
    const sandbox = localSandbox();
    let isLost = false;
    const script = async ({ toolResults }) => {
      if (isLost || toolResults.length === 0) return;
      isLost = true;
      await eventually(async () => expect(await savedCalls(db)).toBe(1));
      await sandbox.provider.destroy((await computers())[0].id);
    };
    const options = { ...EVENTS, script, savepointSeconds: 600, workspaces: { gitToken, allowPush: onlyBot } };
    const { turn, db, computers } = await sandboxed("claude", sandbox, options);
    const { events } = await turn(prompt("git push origin HEAD:bot/a"), { workspace: { repository: url } });
    expect(events.filter(({ type }) => /^RunRe/.test(type))).toMatchObject([{ type: "RunResumed" }]);
    expect(requests.filter((path) => path.includes("receive-pack"))).toHaveLength(2);
  });

  test.for([
    ["the stand-in", "git fetch"],
    ["git-lfs", "git lfs install > /dev/null"],
  ])(
    "LFS files that a pull brings come whole, and go up before their commit, with %s",
    onceOn("stand-in"),
    async ([, prepare]) => {
      const dir = newRepository({ "a.txt": "one\n" });
      const lfs = await serveLfs(["theirs"], TOKEN);
      const intercept = (request, reply) =>
        request.url.includes("/info/lfs/") && lfs.server.emit("request", request, reply);
      const { url } = await serveRepository(dir, TOKEN, { intercept });
      const { turn } = await sandboxed("claude", localSandbox(), { workspaces: { gitToken, allowPush: onlyBot } });
      await turn(prompt(prepare), { workspace: { repository: url } });
      commit(dir, { ".gitattributes": "*.bin filter=lfs -text\n", "a.bin": lfsPointerOf("theirs") });
      const add = (name) => `git add ${name}; git commit -qm ${name}`;
      const run = await turn(
        prompt(
          "git pull -q --ff-only; cat a.bin",
          `printf mine > b.bin; ${add("b.bin")}; git push -q origin HEAD:bot/a > /dev/null`,
          `printf secret > c.bin; ${add("c.bin")}; git push -q origin HEAD:trunk 2>&1 | grep -m1 -o 'rule does not allow'`,
          `git reset -q --hard HEAD~; printf '${lfsPointerOf("lost").replaceAll("\n", "\\n")}' > d.bin; ${add("d.bin")}; git push -q --no-verify origin HEAD:bot/a 2>&1 | grep rejected`,
          "git config --local -l | grep -c /git/ || :",
        ),
      );
      const [pulled, , refused, lacking, leaks] = outputsOf(run);
      expect([pulled, refused, leaks]).toEqual(["theirs", "rule does not allow", "0"]);
      expect(lacking).toContain("d.bin is a pointer to an object that neither side has");
      expect([...lfs.objects.values()].map(String)).toEqual(["theirs", "mine"]);
      expect(git(dir, ["show", "bot/a:b.bin"])).toBe(lfsPointerOf("mine").trim());
    },
  );
});

describeDocker("git in a container", () => {
  test("checks out another branch's LFS file, and reaches no submodule of its own making", ALL_ONLY, async () => {
    const dir = newRepository({ ".gitattributes": "*.bin filter=lfs -text\n" });
    const lfs = await serveLfs(["theirs"], TOKEN);
    const intercept = (request, reply) =>
      request.url.includes("/info/lfs/") && lfs.server.emit("request", request, reply);
    const { url, requests } = await serveRepository(dir, TOKEN, { intercept });
    for (const name of ["lib", "private"]) git(dir, ["clone", "-q", ".", `../${name}`]);
    git(dir, ["-c", "protocol.file.allow=always", "submodule", "add", "../lib", "lib"]);
    commit(dir, {});
    git(dir, ["checkout", "-qb", "other"]);
    commit(dir, { "a.bin": lfsPointerOf("theirs") });
    git(dir, ["checkout", "-q", "trunk"]);
    const { turn, agent } = await sandboxed("claude", dockerSandbox(), { workspaces: { gitToken } });
    const commands = [
      "git fetch -q && git checkout -q other && cat a.bin && git -C lib fetch -q && printf mine > b.bin",
      "git submodule add ../private private > /dev/null 2>&1 || echo refused",
    ];
    expect(outputsOf(await turn(prompt(...commands), { workspace: { repository: url } }))).toEqual([
      "theirs",
      "refused",
    ]);
    expect(requests.filter((path) => path.startsWith("/private"))).toEqual([]);
    completed(await agent.session("s1").push({ branch: "bot/a" }));
    expect([...lfs.objects.values()].map(String)).toEqual(["theirs", "mine"]);
  });
});
