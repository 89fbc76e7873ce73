import { expect, test } from "vitest";
import { HARNESSES, sandboxed } from "./support/agents.js";
import { commit, git, newRepository, serveRepository } from "./support/git.js";
import { TOKEN } from "./support/git-gateway.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

needsPrograms("git");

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
        `(env; git config -l; GIT_TRACE_CURL=1 git fetch; cat /proc/[0-9]*/environ) 2>&1 | grep -ac -e "${TOKEN.replace("-", '""-')}" -e Basic || :`,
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
});
