import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { CHART_TYPES } from "../src/core/chart.js";
import { packageDir } from "../src/core/folders.js";
import { KEY, startModel } from "./support/agents.js";
import { clickAndStay, shows, signIn, useBrowser } from "./support/browser.js";
import { databaseUrl, newSchemaName } from "./support/database.js";
import { listen } from "./support/listen.js";
import { startNode } from "./support/processes.js";
import { startServe } from "./support/replicas.js";
import { describeLocal } from "./support/sandboxes.js";
import { sparePort } from "./support/spare-port.js";
import { ALL_ONLY } from "./support/tiers.js";

const SECRET = "made-up-security-key";
const has = (text) => expect.stringContaining(text);
const CONFIG = ["serve", join(packageDir(), "test/support/console-config.mjs")];

async function configured(script?) {
  const model = await startModel(script);
  const db = { url: databaseUrl(), schema: newSchemaName(), poolSize: 4 };
  const env = { PLAN: JSON.stringify({ db, apiKey: KEY, baseUrl: model.anthropicUrl, securityKey: SECRET }) };
  const served = await startServe(CONFIG, env, undefined, await sparePort());
  return { ...served, model, env, client: new TurnholdClient({ url: served.url, token: SECRET }) };
}

async function saved(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  return readFileSync(await download.path());
}

describeLocal("the console", () => {
  const open = useBrowser();

  test("with no key, its own prompts show files, a diff, a chart, an approval, a queue, a stop, a rewind and a fork", async () => {
    const { url, child, exited } = await startServe(["serve", "--sandbox", "local"]);
    const { page, button, tab, say, turn } = await open(url);
    const suggest = async (name) => {
      await button(name).click();
      await page.keyboard.press("Enter");
    };
    const files = page.locator(".entry .clip");
    await page.getByText("claude has no key, so a scripted model answers.").waitFor();
    await suggest("Write files");
    await shows((await turn(0)).locator(".glimpse, .cold"), ["Wrote 2 files", "Hello, world", "cold"]);
    await button("src").click();
    await page.getByRole("button", { name: /^greet.mjs/ }).click();
    await page.locator(".viewer .hljs-keyword").getByText("export").waitFor();

    await suggest("Change one");
    const second = await turn(1);
    await page.locator(".viewer").getByText("Good morning").waitFor();
    expect(`${await saved(page, button("Download the file"))}`).toContain("Good morning");
    await second.getByRole("button", { name: /^warm.*K tokens/ }).click();
    expect(await second.getByLabel("Where the time went").textContent()).toMatch(/The agent's work[\d.]+ m?s/);
    await button("2 files changed", second).click();
    await shows(page.locator(".deleted-line code"), ['  return "Hello, " + name;']);
    await button("Close the workspace").click();

    await suggest("Draw a chart");
    await shows((await turn(2)).locator("[data-chart] .legend li"), [" Passed", " Failed"]);
    await suggest("Ask me first");
    await turn(3, "PAUSED");
    await button("Take a while").click();
    await button("Queue").click();
    await shows(page.locator(".waiting span"), [has("Waits on an approval in “Run a command")]);
    await page.getByRole("navigation").getByTitle("Needs an answer").waitFor();
    await button("Approve").click();
    await shows((await turn(3)).locator(".glimpse"), ["Released"]);

    await page.getByText("Half done", { exact: true }).waitFor();
    await page.reload();
    await shows((await turn(4, "RUNNING")).locator(".outcome"), ["Done", "Running"]);
    await button("Stop").click();
    await (await turn(4, "INTERRUPTED")).getByText("Its work so far is kept.").waitFor();
    await suggest("Take a while");
    await shows((await turn(5, "RUNNING")).locator(".outcome"), ["Done", "Running"]);

    await page.keyboard.press("Escape");
    await page.keyboard.press("q");
    await tab("Running");
    await button("Cancel").click();
    await button("Cancel the run").click();
    await page.getByText("Nothing is running").waitFor();
    await tab("Cancelled");
    await button("Requeue").click();
    await page.getByText("Requeued", { exact: true }).waitFor();
    await page.keyboard.press("Control+k");
    await page.keyboard.type("no such");
    await page.getByText("No session matches").waitFor();
    await page.keyboard.press("Control+k");
    await page.keyboard.type("SMALL PROJECT");
    await page.getByRole("link", { name: /^Start a small/ }).waitFor();
    for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
    await button("Workspace").click();
    await shows(files, ["src", "CHANGES.txt", "README.md", "RELEASE.txt", "slow.txt"]);

    const checkpoint = (text) => page.locator(".timeline li").filter({ hasText: text });
    await tab("Timeline");
    await button("Rewind", checkpoint("Start a small")).click();
    await button("Rewind", page.getByRole("dialog")).click();
    await second.getByText("Undone by a rewind").waitFor();
    await tab("Files");
    await shows(files, ["src", "README.md"]);
    await tab("Timeline");
    await button("Fork", checkpoint("Change the greeting")).click();
    await button("Fork", page.getByRole("dialog")).click();
    await page.getByRole("heading", { name: /^Fork of/ }).waitFor();
    await shows(files, ["src", "CHANGES.txt", "README.md"]);
    expect(`${gunzipSync(await saved(page, button("Download the workspace")))}`).toContain("Good morning");
    await say("Hello");
    await shows((await turn(2)).locator(".prose"), [has("This is turn 3")]);
    child.kill("SIGTERM");
    await exited;
  });

  test(
    "Fork shows that it is at work and makes one session, through a second click and a lost answer",
    ALL_ONLY,
    async () => {
      const { url, client } = await configured();
      const view = await open(url);
      const { page, button, say, turn, tab } = view;
      await signIn(view, SECRET);
      await say("$ touch notes");
      await turn(0);
      await tab("Timeline");
      const requests = [];
      await page.route("**/fork", (route) => (requests.push(route) > 1 ? route.continue() : undefined));
      await button("Fork").first().click();
      const again = await clickAndStay(button("Fork", page.getByRole("dialog")));
      await button("Forking…").waitFor();
      await again();
      await expect.poll(() => requests.length).toBe(1);
      await requests[0].fetch();
      await requests[0].abort();
      await page.getByRole("dialog").getByText("The server did not answer.").waitFor();
      await button("Fork", page.getByRole("dialog")).click();
      await page.getByRole("heading", { name: /^Fork of/ }).waitFor();
      expect((await client.sessions.list()).data).toHaveLength(2);
    },
  );

  test(
    "behind a key and a base path, what a model writes stays text, and a restart in mid-turn repeats nothing",
    ALL_ONLY,
    async () => {
      const fetched = [];
      const elsewhere = `http://127.0.0.1:${await listen(createServer((request, response) => fetched.push(request.url) && response.end()))}`;
      const markup = `<img src="${elsewhere}/html" onerror="violated('ran')">`;
      const data = [1, 2, 3].map((n) => ({ "x.y": `n${n}`, "a.b": n, c: `${n * 2}` }));
      const chart = {
        data,
        config: { c: { label: markup } },
        xKey: "x.y",
        yKeys: ["a.b", "c"],
        nameKey: "x.y",
        valueKey: "c",
      };
      const text = [
        `**Bold** &copy; ${markup} ![picture](${elsewhere}/markdown) [script](javascript:violated('ran'))`,
        ...[...CHART_TYPES, "radar"].map((type) => `\`\`\`chart\n${JSON.stringify({ ...chart, type })}\n\`\`\``),
      ].join("\n\n");
      let isRestarted = false;
      const served = await configured(({ prompt, toolResults }) => {
        if (prompt.startsWith("Show")) {
          const shell = `cat <<'END' | tee page.html\n${markup}\nEND\nseq 50000 > 'é long.txt'`;
          return toolResults.length === 0 ? { shell } : { text };
        }
        if (prompt === "Think") return isRestarted ? { text: "Second try" } : { hang: true, text: "First try" };
      });
      expect(await (await fetch(served.url)).json()).toMatchObject({ docs: "/api/v1/docs" });
      expect((await fetch(`${served.url}/console/..%2F..%2Fguest.js`)).status).toBe(404);

      const view = await open(served.url);
      const { page, message, say, turn, tab, problems } = view;
      await signIn(view, "wrong");
      await page.getByRole("alert").waitFor();
      await signIn(view, SECRET);
      await message.evaluate((field) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File(["x"], "pasted.txt"));
        field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
      });
      await page.evaluate(() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["y"], "dropped.txt"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
      });
      await say("Show everything");
      const first = await turn(0);
      await shows(first.locator(".message .chip .clip"), ["pasted.txt", "dropped.txt"]);
      expect(served.model.requests.at(-1).raw).toMatch(/pasted.txt.*dropped.txt/s);
      await shows(first.locator(".prose > p, .glimpse"), [markup, `Bold © ${markup}  picture script`]);
      await shows(first.locator(".prose a, .prose > p strong"), ["Bold", " picture"]);
      const marks = {
        pie: [".recharts-sector", 3],
        line: [".recharts-line-curve", 2],
        area: [".recharts-area-area", 2],
        bar: [".recharts-rectangle", 6],
      };
      for (const type of CHART_TYPES) {
        const [mark, count] = marks[type.split("-")[0]];
        await shows(first.locator(`[data-chart=${type}] ${mark}`), Array(count).fill(""));
      }
      await shows(first.locator(".code header"), ["chart, which cannot be drawn"]);
      await page.getByRole("button", { name: /^page.html/ }).click();
      await shows(page.locator(".viewer code"), [markup]);

      await tab("Changes");
      await shows(page.locator(".file strong"), ["page.html", "é long.txt"]);
      await page.getByRole("button", { name: /^é long.txt/ }).click();
      await page.locator(".added-line code").getByText("2", { exact: true }).waitFor();
      await page.getByLabel("Diff").press("End");
      await page.locator(".added-line code").getByText("50000").waitFor();
      expect(await page.locator(".line").count()).toBeLessThan(200);

      await say("Think");
      await shows((await turn(1, "RUNNING")).locator(".prose"), ["First try"]);
      await message.fill("A draft");
      await page.reload();
      await shows((await turn(1, "RUNNING")).locator(".prose"), ["First try"]);
      expect(await message.inputValue()).toBe("A draft");
      served.child.kill("SIGTERM");
      await served.exited;
      await page.getByText("Reconnecting…").waitFor();
      isRestarted = true;
      const again = startNode("dist/cli/main.js", [...CONFIG, "--port", new URL(served.url).port], served.env);
      await shows((await turn(1)).locator(".prose, .note"), ["Second try"]);
      await page.getByText("Reconnecting…").waitFor({ state: "detached" });

      // The policy is a second line: it stops markup that reaches the page some other way.
      expect(problems).toEqual([]);
      await expect(
        page.evaluate((html) => document.body.insertAdjacentHTML("beforeend", html), markup),
      ).rejects.toThrow();
      await page.evaluate(
        (src) =>
          Object.assign(new Image(), { src })
            .decode()
            .catch(() => {}),
        elsewhere,
      );
      await expect
        .poll(() => problems, { timeout: 60_000 })
        .toEqual(expect.arrayContaining(["require-trusted-types-for", "img-src"]));
      problems.length = 0;
      expect(fetched).toEqual([]);
      again.child.kill("SIGTERM");
      await again.exited;
    },
  );

  test(
    "on a phone, a workflow and a team show their steps and members, and a long session opens at its end",
    ALL_ONLY,
    async () => {
      const { url, client, child, exited } = await configured();
      const view = await open(`${url}/`, { viewport: { width: 380, height: 740 }, colorScheme: "dark" });
      const { page, button, say, turn } = view;
      await signIn(view, SECRET);
      await page.getByRole("main").getByText("ship", { exact: true }).click();
      await say("1.2");
      await page.getByText("Release 1.2?").last().waitFor();
      await button("Approve").click();
      await shows((await turn(0)).locator("summary strong"), ["checks", "lint", "test", "sign-off", "release"]);
      await shows(page.locator(".prose, .note"), ["lint passed", "test passed", has("Approved"), "Released 1.2"]);

      await button("Open the menu").click();
      await page.getByRole("link", { name: "New session" }).click();
      await page.getByRole("main").getByText("dev", { exact: true }).click();
      await say('@ delegate_task_to_member {"member_id":"coder","task":"$ touch made.txt; echo from the member"}');
      await shows((await turn(0)).locator(".group .glimpse"), ["from the member"]);
      expect(await page.locator(".thread .scroll").evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
      await page.getByRole("link", { name: "Open its session" }).click();
      await page.getByRole("link", { name: "the session that it works for" }).waitFor();
      await button("Workspace").click();
      await shows(page.locator(".entry .clip"), ["made.txt"]);

      // They wait behind the first, which waits for its approval.
      for (let n = 0; n < 53; n++)
        await client.workflow("ship").submit({ message: `v${n}`, session_id: "long", user_id: "ada" });
      await page.goto(`${url}/#/session?id=long`);
      await page.getByText("v52", { exact: true }).waitFor();
      await expect
        .poll(
          () => page.locator(".thread .scroll").evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight),
          {
            timeout: 60_000,
          },
        )
        .toBeLessThan(2);
      await shows(page.locator(".waiting span").last(), [has("Waits on an approval in “v0”")]);
      await say("For ada");
      await page.locator(".message").getByText("For ada").waitFor();
      await button("Delete").click();
      await button("Delete", page.getByRole("dialog")).click();
      await page.getByRole("heading", { name: "New session" }).waitFor();
      await page.goBack();
      await page.getByText("There is no such session").waitFor();
      child.kill("SIGTERM");
      await exited;
    },
  );
});
