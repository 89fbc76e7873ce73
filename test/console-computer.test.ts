import { expect, test } from "vitest";
import { completed, HARNESSES } from "./support/agents.js";
import { shows, signIn, useBrowser } from "./support/browser.js";
import { servedSession } from "./support/console-session.js";
import { JWT, signedIn } from "./support/http.js";
import { startServe } from "./support/replicas.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);

/** Has no live reload, and logs each path that it is asked for. */
const SERVER = `require("http").createServer((request, response) => {
  console.log("\\x1b[31m<b>asked</b>", request.url);
  response.setHeader("content-type", "text/html").end(require("fs").readFileSync("page.html") + "<p>" + request.url);
}).listen(8000);`;
const WEB = { command: "node server.cjs", port: 8000 };
const site = (page) => [
  { path: "server.cjs", content: SERVER },
  { path: "page.html", content: page },
];

describeLocal("the console's preview", () => {
  const open = useBrowser();

  async function start(page, options?) {
    const made = await servedSession(options);
    completed(await made.session.upload(site(page)));
    const view = await open(`${made.url}/#/session?id=s1&tab=preview`, { previews: true });
    return { ...made, ...view, frame: view.page.frameLocator("iframe") };
  }

  test.for(HARNESSES)(
    "with no key, a suggested prompt has %s show a page that changes in mid-turn",
    onceOn("claude"),
    async (kind) => {
      const { url } = await startServe(["serve", "--sandbox", "local"]);
      const { page, button, turn } = await open(`${url}/#/?with=agent/${kind}`, { previews: true });
      await button("Build a live page").click();
      await page.keyboard.press("Enter");
      const frame = page.frameLocator("iframe");
      await frame.getByRole("heading", { name: "Harbour Coffee" }).waitFor();
      expect(await page.locator("article").getAttribute("data-status")).toBe("RUNNING");
      await frame.getByText("Flat white").waitFor();
      await shows((await turn(0)).locator(".tool code").nth(2), ["web on port 4173: node site/server.mjs"]);
    },
  );

  test("a service can be added, browsed, read, restarted and removed", ALL_ONLY, async () => {
    const { page, button, frame } = await start("<h1>One</h1>");
    await button("Add a service").click();
    await page.getByLabel("Command").fill(WEB.command);
    await page.getByLabel(/^Port/).fill("8000");
    await button("Start").click();
    await shows(frame.locator("h1"), ["One"]);
    await page.getByRole("button", { name: "Services web running" }).click();
    await button("Log of web").click();
    await page.getByLabel("Path").fill("//example.com/a?b");
    await page.keyboard.press("Enter");
    await shows(frame.locator("p"), ["/example.com/a?b"]);
    await shows(page.getByLabel("What web has written"), [has("\n<b>asked</b> /example.com/a?b")]);
    await button("Restart web").click();
    await shows(page.locator(".divider .status"), ["Completed", "Completed", "Completed"]);
    await button("Remove web").click();
    await button("Remove").click();
    await page.getByText("Nothing to preview yet").waitFor();
  });

  test("a page outlasts a change of tabs and a renewal, and cannot navigate the console", ALL_ONLY, async () => {
    const leave = "try { top.location = '/gone' } catch (error) { this.textContent = error.name }";
    const { page, tab, frame } = await start(`<input><button onclick="${leave}">Leave</button>`, {
      services: { web: WEB },
    });
    await page.clock.install();
    await page.reload();
    await frame.locator("input").fill("typed");
    await tab("Files");
    await tab("Preview");
    const [renewal] = await Promise.all([page.waitForResponse(/previews$/), page.clock.fastForward("16:00")]);
    expect(await page.locator("iframe").getAttribute("src")).toBe((await renewal.json()).url);
    await frame.getByText("Leave").click();
    await shows(frame.locator("button"), ["SecurityError"]);
    expect(await frame.locator("input").inputValue()).toBe("typed");
  });

  test("a page comes back by itself after a rollback and after a rewind", ALL_ONLY, async () => {
    const { button, frame, session, say, page } = await start("<h1>One</h1>", { services: { web: WEB } });
    const first = (await session.checkpoints()).at(-1).checkpointId;
    completed(await session.upload(site("<h1>Two</h1>")));
    await say("$ echo '<h1>Broken</h1>' > page.html; echo written\n$ sleep 600");
    await shows(page.locator(".glimpse"), ["written"]);
    await button("Reload the preview").click();
    await shows(frame.locator("h1"), ["Broken"]);
    await button("Stop and discard").click();
    await shows(frame.locator("h1"), ["Two"]);
    completed(await session.rewind(first));
    await shows(frame.locator("h1"), ["One"]);
  });

  test(
    "a caller who may only read is told what the preview, the services and the terminal need",
    ALL_ONLY,
    async () => {
      const { url, agent } = await servedSession({ services: { web: WEB } }, { jwt: JWT });
      completed(await agent.run("$ touch a", { sessionId: "s1", userId: "ada" }));
      const view = await open(`${url}/#/session?id=s1&tab=preview&path=a`);
      const { page, tab, button } = view;
      await signIn(view, await signedIn({ sub: "ada", scopes: ["agents:read", "sessions:read"] }));
      await page.getByText("the scope sessions:write").waitFor();
      await page.getByRole("button", { name: /^Services/ }).click();
      await page.getByText("You do not have permission to add, restart or remove").waitFor();
      expect(await button("Restart web").count()).toBe(0);
      await tab("Terminal");
      await page.getByText("You do not have permission to open a terminal").waitFor();
      await tab("Files");
      await page.getByText("An empty file").waitFor();
      expect(await button("Edit the file").count()).toBe(0);
    },
  );
});

describeLocal("the console's terminal", () => {
  const open = useBrowser();

  async function start() {
    const made = await servedSession();
    completed(await made.session.upload([{ path: "a", content: "a" }]));
    const view = await open(`${made.url}/#/session?id=s1&tab=terminal`);
    const { page } = view;
    const sockets = [];
    page.on("websocket", (socket) => sockets.push(socket));
    const rows = page.locator(".xterm-rows");
    async function type(line) {
      await page.locator(".xterm").click();
      await page.keyboard.type(`${line}\n`);
    }
    return { ...made, ...view, sockets, rows, type };
  }

  test("a shell opens only when asked, is drawn within the policy, and is the same after a reload", async () => {
    const { page, button, sockets, rows, type } = await start();
    await button("Open a terminal").click({ trial: true });
    expect(sockets).toEqual([]);
    await button("Open a terminal").click();
    await type(String.raw`kept=42; printf '\e[48;2;1;2;3m%s\e[0m\n' "co"loured`);
    const background = () => rows.getByText("coloured").evaluate((span) => getComputedStyle(span).backgroundColor);
    await expect.poll(background, { timeout: 60_000 }).toBe("rgb(1, 2, 3)");
    expect(await rows.evaluate((all) => getComputedStyle(all).whiteSpace)).toBe("pre");
    await page.reload();
    await rows.getByText("coloured").waitFor();
    await type("echo is-$kept");
    await rows.getByText("is-42").waitFor();
  });

  test("it follows the pane's width and the theme, and the keyboard can leave it", ALL_ONLY, async () => {
    const { page, button, rows, type } = await start();
    await button("Open a terminal").click();
    async function columns(name) {
      await type(`echo ${name}=$(stty size | cut -d' ' -f2)`);
      return Number(/\d+/.exec(await rows.getByText(new RegExp(`^${name}=\\d+`)).textContent()));
    }
    const narrow = await columns("narrow");
    await page.setViewportSize({ width: 2000, height: 900 });
    expect(await columns("wide")).toBeGreaterThan(narrow + 20);
    await page.emulateMedia({ colorScheme: "dark" });
    await expect.poll(() => rows.evaluate((all) => getComputedStyle(all).color)).toBe("rgb(229, 231, 233)");
    await page.keyboard.press("Shift+Tab");
    expect(await page.locator(":focus").textContent()).toBe("End the shell");
  });

  test("its edits reach Files by themselves, and are folded in the chat and the Timeline", ALL_ONLY, async () => {
    const { page, button, type, tab } = await start();
    await button("Open a terminal").click();
    await type("touch b");
    await tab("Files");
    await shows(page.locator(".entry .clip"), ["a", "b"]);
    await button("Edited b").waitFor();
    await tab("Terminal");
    await type("touch c");
    await button("2 edits between turns, #2 to #3").click();
    await button("Edited c").click();
    await shows(page.locator(".totals > span").first(), ["1 file"]);
    await tab("Timeline");
    await button("Show 1 earlier edit").click();
    await button("#2 Edited b").waitFor();
  });

  test("it tells of a turn, says why a rollback ended it, and offers another", ALL_ONLY, async () => {
    const { page, button, type, rows, say } = await start();
    await button("Open a terminal").click();
    await type("echo fir''st");
    await rows.getByText("first").waitFor();
    await say("$ sleep 600");
    await shows(page.getByRole("log", { name: "Notices" }), [has("turn")]);
    await button("Stop and discard").click();
    await shows(page.locator(".ended p"), [expect.stringMatching(/^Run #\d did not complete/)]);
    await shows(page.getByRole("log", { name: "Notices" }), [""]);
    await button("Open another").click();
    await type("exit 3");
    await shows(page.locator(".ended p"), ["The shell has ended, with exit code 3."]);
  });

  test("a command that the API runs is shown with its output and its exit code", ALL_ONLY, async () => {
    const { page, session } = await start();
    await session.exec("echo out; echo err >&2; exit 4");
    await shows(page.locator("article").last().locator(".glimpse, > small"), ["out\nerr", "Exit code 4"]);
  });
});
