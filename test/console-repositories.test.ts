import { dirname } from "node:path";
import { onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { gate, sandboxed } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { commit, git, gitBackend, newRepository, serveRepository } from "./support/git.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

describeLocal("the console on a repository", () => {
  const open = useBrowser();

  test("starts from the cache, shows a refused push, pushes, syncs, and drops the environment", ALL_ONLY, async () => {
    const dir = newRepository({ "a.txt": "one\n" });
    const seen = gate();
    // The build's fetch waits until its progress has been seen.
    function intercept(request, response) {
      const isBuilding = agent.environments().then((all) => all.some(({ status }) => status === "building"));
      return isBuilding.then((is) => is && seen.opened).then(() => gitBackend(dirname(dir), request, response));
    }
    const { url: repository } = await serveRepository(dir, undefined, { intercept });
    const workspaces = { allowRepository: () => true, allowPush: (_url, ref) => ref === "refs/heads/bot" };
    const { agent } = await sandboxed("claude", localSandbox(), { workspaces });
    const server = new AgentServer({ agents: [agent], logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    const { page, button, say, turn, tab } = await open(`${url}/#/?with=agent/coder`);
    const dialog = page.getByRole("dialog");

    await page.getByLabel("A repository").check();
    await page.getByLabel("Repository URL").fill(repository);
    await page.getByLabel("Set-up command").fill("echo installed");
    await page.getByLabel("Cache the fetch").check();
    await say("$ echo mine > a.txt; git commit -qam Mine; git push origin HEAD:trunk");
    await page.locator(".progress").waitFor();
    seen.open();
    await (await turn(0)).getByText("A push to trunk was refused.").waitFor();

    await button("Push a branch").click();
    await dialog.getByLabel("Branch").fill("other");
    await button("Push", dialog).click();
    await dialog.getByText("does not allow a push to “other”").waitFor();
    await dialog.getByLabel("Branch").fill("bot");
    await button("Push", dialog).click();
    const operations = page.locator(".operation");
    await operations.getByText("bot is now at").waitFor();
    const pushed = `bot is now at ${git(dir, ["rev-parse", "bot"]).slice(0, 8)}`;

    const upstream = commit(dir, { "a.txt": "theirs\n" }).slice(0, 8);
    for (const [at, keeps] of [false, true].entries()) {
      await button("Sync with upstream").click();
      await dialog.getByLabel("Keep conflicts").setChecked(keeps);
      await button("Sync", dialog).click();
      await shows(operations.nth(at + 1).getByRole("listitem"), ["a.txt"]);
    }
    await tab("Timeline");
    await shows(page.locator(".timeline .outcome"), [
      `Up to date with trunk at ${upstream}, with conflicts left in 1 file`,
      pushed,
    ]);

    await page.getByRole("link", { name: "Environments" }).click();
    await button("Drop", page.getByRole("row").filter({ hasText: "Ready" })).click();
    await button("Drop", dialog).click();
    await page.getByText("No environments yet").waitFor();
  });
});
