import { expect, test } from "vitest";
import { eventually } from "./support/agents.js";
import { useBrowser } from "./support/browser.js";
import { startApi } from "./support/http.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

describeLocal("a long session in the console", () => {
  const open = useBrowser();

  test("no finished run is read twice, by a poll or for the earlier turns", ALL_ONLY, async () => {
    const api = await startApi();
    for (let turn = 1; turn <= 52; turn++) await api.run(`Turn ${turn}`, { session_id: "s" });
    const { page } = await open(`${await api.listen()}/#/session?id=s`);
    const asked = page.locator(".asked");
    await eventually(async () => expect(await asked.count()).toBe(50));
    const answers = [];
    page.on("response", (response) => {
      if (new URL(response.url()).pathname === "/sessions/s/runs") answers.push(response.json().catch(() => []));
    });
    await page.getByRole("button", { name: "Show earlier turns" }).click();
    await eventually(async () => expect(await asked.count()).toBe(52));
    expect((await Promise.all(answers)).flat().map(({ run_index }) => run_index)).toEqual([1, 2]);
    await api.run("Turn 53", { session_id: "s" });
    await eventually(async () => expect(await asked.last().textContent()).toContain("Turn 53"));
    const finished = (await Promise.all(answers)).flat().filter(({ status }) => status === "COMPLETED");
    expect(finished.filter(({ run_index }) => run_index <= 52)).toHaveLength(2);
  });
});
