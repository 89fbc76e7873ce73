import { expect, test } from "vitest";
import { completed } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { servedSession } from "./support/console-session.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const LINES = "1\n2\n3\n4\n5\n6\n7\n";

describeLocal("the console's editor", () => {
  const open = useBrowser();

  async function start(files, options?) {
    const made = await servedSession(options);
    completed(await made.session.upload(files));
    const view = await open(`${made.url}/#/session?id=s1&path=${files[0].path}`);
    const field = view.page.getByRole("textbox", { name: /^The text of/ });
    const text = (path = files[0].path) => made.session.read(path).text();
    await view.button("Edit the file").click();
    return { ...made, ...view, field, text, state: view.page.locator(".editor > header [role=status]") };
  }

  test("Ctrl-S saves what was typed before a reload, with the file's line endings, mark and mode", async () => {
    const files = [
      { path: "run.sh", content: "\uFEFFone\r\ntwo\r\n", executable: true },
      { path: "other", content: "x" },
    ];
    const { page, field, state, session, button, tab } = await start(files);
    await field.press("Control+End");
    await page.keyboard.type("three\n");
    await page.getByRole("button", { name: /^other/ }).click();
    await tab("Changes");
    await page.reload();
    await button("run.sh", page.locator(".unsaved")).click();
    await shows(state, ["Not saved"]);
    await field.press("Control+s");
    await shows(state, ["Saved"]);
    expect(Buffer.from(await session.read("run.sh").bytes()).toString()).toBe("\uFEFFone\r\ntwo\r\nthree\r\n");
    expect((await session.stat("run.sh")).mode).toBe(0o755);
  });

  test("a save that waits behind a turn that changes the file is kept, and can be merged", ALL_ONLY, async () => {
    const { page, field, state, button, say, turn, text } = await start([{ path: "a", content: LINES }], {
      requireApproval: () => true,
    });
    await say("$ sed -i s/7/seven/ a");
    await turn(1, "PAUSED");
    await field.fill(LINES.replace("1", "one"));
    await button("Save").click();
    await page.getByText("It will be saved when #2 has ended").waitFor();
    await page.reload();
    await button("Approve").click();
    await button("What changed").click();
    await shows(page.locator(".conflict pre"), [has("-7\n+seven")]);
    await button("Merge both").click();
    await button("Save").click();
    await shows(state, ["Saved"]);
    expect(await text()).toBe("one\n2\n3\n4\n5\n6\nseven\n");
  });

  test("what is typed while a save waits is saved by the next press", ALL_ONLY, async () => {
    const { page, field, state, button, say, turn, text } = await start([{ path: "a", content: "0" }], {
      requireApproval: () => true,
    });
    await say("$ true");
    await turn(1, "PAUSED");
    for (const typed of ["1", "2"]) {
      await field.fill(typed);
      await field.press("Control+s");
      await page.getByText("It will be saved when").waitFor();
    }
    await button("Approve").click();
    await expect.poll(() => text(), { timeout: 60_000 }).toBe("2");
    await shows(state, ["Saved"]);
  });

  test("an edit of a file that is changed in the same place, or deleted, can replace it", ALL_ONLY, async () => {
    const { page, field, state, button, agent, text } = await start([{ path: "a", content: "old" }]);
    await field.fill("mine");
    completed(await agent.run("$ echo theirs > a", { sessionId: "s1" }));
    await shows(page.locator(".conflict .button"), ["Overwrite with mine", "Discard mine"]);
    await button("Overwrite with mine").click();
    await shows(state, ["Saved"]);
    await field.fill("mine again");
    completed(await agent.run("$ rm a", { sessionId: "s1" }));
    await button("Save it again").click();
    await shows(state, ["Saved"]);
    expect(await text()).toBe("mine again");
  });

  test("a file that is not UTF-8, too large or binary cannot be edited", ALL_ONLY, async () => {
    const { page, button, field } = await start([
      { path: "latin", content: Buffer.from("café", "latin1") },
      { path: "large", content: "x\n".repeat(300_000) },
      { path: "binary", content: "\0" },
    ]);
    await page.getByRole("alert").getByText("This file is not UTF-8 text").waitFor();
    await page.getByRole("button", { name: /^large/ }).click();
    await button("Edit the file").click();
    await page.getByRole("alert").getByText("A file over 512 KiB cannot be edited here").waitFor();
    await page.getByRole("button", { name: /^binary/ }).click();
    await page.getByText("A binary file").waitFor();
    expect([await button("Edit the file").count(), await field.count()]).toEqual([0, 0]);
  });
});
