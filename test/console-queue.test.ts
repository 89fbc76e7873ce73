import { describe, expect, test } from "vitest";
import { Workflow } from "../src/compose/workflow/workflow.js";
import { clickAndStay, refocus, shows, useBrowser } from "./support/browser.js";
import { echoAgent, runPath, startApi } from "./support/http.js";
import { ALL_ONLY } from "./support/tiers.js";

/** Whatever appears from now on has only just appeared, however slow the machine. */
const stopClock = (page) => page.evaluate(() => void Object.assign(performance, { now: () => 1e9 }));

describe("the console's queue", () => {
  const open = useBrowser();

  /** ada, bob and cy each have a run that waits. */
  async function waiting() {
    const api = await startApi();
    const runs = {};
    for (const user_id of ["ada", "bob", "cy"]) {
      await api.queue("hold", { session_id: user_id, user_id });
      runs[user_id] = (await api.queue(`From ${user_id}`, { session_id: user_id, user_id })).body;
    }
    const view = await open(`${await api.listen()}/#/queue?tab=queued`);
    const titles = view.page.locator("tbody td > a");
    await shows(titles, ["From cy", "From bob", "From ada"]);
    const cancelled = async () => (await api.get("/queue/jobs?status=cancelled")).body.data.map((it) => it.user_id);
    const row = (text) => view.page.getByRole("row").filter({ hasText: text });
    return { ...view, api, runs, titles, cancelled, row };
  }

  test("rows keep their places under the pointer, and say what became of them", async () => {
    const { page, api, runs, titles, row } = await waiting();
    await row("From bob").hover();
    await api.post(runPath(runs.cy, "/cancel"));
    await api.queue("Later", { session_id: "ada", user_id: "ada" });
    await refocus(page);
    await shows(titles, ["From cy", "From bob", "From ada", "Later"]);
    await shows(page.locator("tbody .status"), ["Cancelled", "Waiting", "Waiting", "Waiting"]);
    await page.mouse.move(0, 0);
    await shows(titles, ["Later", "From bob", "From ada"]);
  });

  test(
    "by keyboard, a cancel names the run and its user, and the focus stays in a row that stays",
    ALL_ONLY,
    async () => {
      const { page, button, titles, cancelled, row } = await waiting();
      await row("From bob").getByRole("link").focus();
      await page.keyboard.press("Tab");
      await button("Cancel", row("From bob")).and(page.locator(":not([aria-disabled])")).waitFor();
      await page.keyboard.press("Enter");
      const dialog = page.getByRole("dialog", { name: "Cancel bob's run?" });
      await shows(dialog.locator("dd"), ["From bob", "bob", "fn", "Waiting"]);
      await button("Cancel the run").and(page.locator(":not([aria-disabled])")).press("Enter");
      await shows(row("From bob").locator("button:focus"), ["Requeue"]);
      expect(await titles.allTextContents()).toEqual(["From cy", "From bob", "From ada"]);
      expect(await cancelled()).toEqual(["bob"]);
    },
  );

  test("a button that the page has moved is not ready until it could have been seen there", ALL_ONLY, async () => {
    const { page, button, row } = await waiting();
    const cancel = button("Cancel", row("From cy"));
    await cancel.click({ trial: true });
    const isHeld = await cancel.evaluate(async (it) => {
      it.closest("table").style.marginTop = "60px";
      await new Promise((resolve) => new MutationObserver(resolve).observe(it, { attributes: true }));
      return it.ariaDisabled;
    });
    expect(isHeld).toBe("true");
    await cancel.click();
    await page.getByRole("dialog", { name: "Cancel cy's run?" }).waitFor();
  });

  test(
    "a button that has only just appeared, or that a dialog has just uncovered, takes no press and says so",
    ALL_ONLY,
    async () => {
      const { page, api, runs, button, tab, cancelled, row } = await waiting();
      await api.post(runPath(runs.bob, "/cancel"));
      await tab("All");
      await button("Requeue").click({ trial: true });
      await button("Cancel", row("From cy")).click({ trial: true });
      await stopClock(page);
      await button("Cancel", row("From cy")).click();
      await button("Cancel the run").click({ force: true });
      await page.getByRole("status").getByText("“Cancel the run” had only just appeared").waitFor();
      await button("Keep it").click();
      await button("Requeue").click({ force: true });
      await page.getByRole("status").getByText("“Requeue” had only just appeared").waitFor();
      expect(await cancelled()).toEqual(["bob"]);
    },
  );

  test("the sessions keep their places under the pointer", async () => {
    const { page, api } = await waiting();
    const users = page.locator(".sessions li small .clip");
    await users.first().hover();
    await api.queue("Later", { session_id: "ada", user_id: "ada" });
    await api.queue("New", { user_id: "dee" });
    await refocus(page);
    await shows(users, ["fn · cy", "fn · bob", "fn · ada", "fn · dee"]);
    await page.mouse.move(700, 0);
    await shows(users, ["fn · dee", "fn · ada", "fn · cy", "fn · bob"]);
  });

  test(
    "Requeue shows that it is at work and runs once, through a second click and a lost answer",
    ALL_ONLY,
    async () => {
      const { page, api, runs, button, tab, row } = await waiting();
      await api.post(runPath(runs.bob, "/cancel"));
      await tab("Cancelled");
      const requests = [];
      await page.route("**/requeue*", (route) => (requests.push(route) > 1 ? route.continue() : undefined));
      const again = await clickAndStay(button("Requeue"));
      await page.locator("button[aria-busy]").waitFor();
      await again();
      await expect.poll(() => requests.length).toBe(1);
      await requests[0].fetch();
      await requests[0].abort();
      await row("From bob").getByText("Requeued").waitFor();
      expect(await button("Requeue").count()).toBe(0);
      const { data } = (await api.get("/queue/jobs")).body;
      expect([requests.length, data.filter(({ requeued_from }) => requeued_from).length]).toEqual([2, 1]);
    },
  );

  test("a step's run has no Requeue, and its session no Delete", async () => {
    const steps = [{ name: "only", run: echoAgent({ id: "member" }).agent }];
    const api = await startApi({ workflows: [new Workflow({ id: "w", steps })] });
    await api.post("/workflows/w/runs", { message: "fail", stream: false });
    const { page, button } = await open(`${await api.listen()}/#/queue?tab=failed`);
    await shows(page.locator("tbody .end"), ["", "Requeue"]);
    await page.locator("tbody a").first().click();
    await button("Rename").waitFor();
    expect(await button("Delete").count()).toBe(0);
  });
});
