import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { Agent, AgentFactory } from "../src/index.js";
import { functionAgent, gate, harnessAgent, newDb, scratchDir, startModel } from "./support/agents.js";
import { zipOf } from "./support/archives.js";
import { shows, signIn, useBrowser } from "./support/browser.js";
import { commit, git, newRepository, serveRepository, writeFiles } from "./support/git.js";
import { JWT, signedIn, startApi } from "./support/http.js";
import { png } from "./support/media.js";
import { languageModel } from "./support/providers.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const file = (name, content, mimeType = "text/plain") => ({ name, mimeType, buffer: Buffer.from(content) });
const isSubmission = (url) => /\/agents\/[^/]+\/runs$/.test(url.pathname);

async function served(options?) {
  const api = await startApi(options);
  const url = await api.listen();
  const inputs = async () =>
    (await api.db.sql("SELECT request FROM runs ORDER BY created_at")).map((it) => it.request.input);
  return { ...api, url, inputs, at: (id) => `${url}/#/session?id=${id}` };
}

const ada = (claims) => signedIn({ sub: "ada", ...claims });

const chips = ({ page }) => page.locator(".composer .chip .clip");

/** Lets the next submission reach the server, and reloads the page before its answer comes. */
async function loseAnswer({ page }, send) {
  const arrived = gate();
  await page.route(isSubmission, (route) => route.fetch().then(arrived.open), { times: 1 });
  await send();
  await arrived.opened;
  await page.reload();
  await page.getByText("This message may have arrived already.").waitFor();
}

describe("the composer", () => {
  const open = useBrowser();

  test(
    "keeps a draft's files, and after a lost answer runs a first message once, even past the key's retention",
    ALL_ONLY,
    async () => {
      const { url, inputs, db } = await served();
      const tab = await open(url);
      await tab.attach(file("a.csv", "a,b"));
      await shows(chips(tab), ["a.csv"]);
      await tab.page.goto(`${url}/#/queue`);
      await tab.page.goBack();
      await loseAnswer(tab, () => tab.say("once"));
      await shows(chips(tab), ["a.csv"]);
      await db.sql("UPDATE runs SET idempotency = NULL");
      await tab.message.press("Enter");
      await shows((await tab.turn(0)).locator(".chip .clip"), ["a.csv"]);
      expect(await inputs()).toEqual(["once"]);
    },
  );

  test("does not send a changed message unasked when its first form had arrived", ALL_ONLY, async () => {
    const { run, at, inputs } = await served();
    await run("first", { session_id: "s" });
    const tab = await open(at("s"));
    await loseAnswer(tab, () => tab.say("deploy"));
    await tab.say("deploy!");
    await tab.page.getByText("had arrived before you changed it").waitFor();
    expect(await inputs()).toEqual(["first", "deploy"]);
    await tab.message.press("Enter");
    await tab.turn(2);
    expect(await inputs()).toEqual(["first", "deploy", "deploy!"]);
  });

  test("keeps what another tab has written while a message was on its way", ALL_ONLY, async () => {
    const { run, at, inputs } = await served();
    await run("first", { session_id: "s" });
    const tab = await open(at("s"));
    const other = await open(at("s"), { beside: tab.page });
    const written = gate();
    await tab.page.route(isSubmission, (route) => written.opened.then(() => route.continue()), { times: 1 });
    await tab.say("slow");
    await other.page.getByText("This message may have arrived already.").waitFor();
    await other.message.fill("next");
    await shows(tab.message, ["next"]);
    written.open();
    await tab.page.locator("textarea:not([readonly])").waitFor();
    expect(await tab.message.inputValue()).toBe("next");
    await tab.message.press("Enter");
    await tab.turn(2);
    expect(await inputs()).toEqual(["first", "slow", "next"]);
  });

  test(
    "on a small screen, a long draft leaves Send in reach, and a long file name stays within its message",
    ALL_ONLY,
    async () => {
      const { url } = await served();
      const viewport = { width: 390, height: 320 };
      const tab = await open(url, { viewport });
      const isWithin = async (locator) => {
        const { x, y, width, height } = await locator.boundingBox();
        return x >= 0 && x + width <= viewport.width && y + height <= viewport.height;
      };
      const names = ["a", "b", "c"].map((name) => `${name.repeat(80)}.txt`);
      await tab.attach(file("empty.txt", ""), ...names.map((name) => file(name, "x")));
      await shows(chips(tab), names);
      await tab.message.fill("line\n".repeat(12));
      expect(await isWithin(tab.button("Send"))).toBe(true);
      await tab.button("Send").click();
      expect(await isWithin((await tab.turn(0)).locator(".chip").first())).toBe(true);
    },
  );

  test("keeps a message to a deleted session, and starts a new one with it", ALL_ONLY, async () => {
    const { run, call, at, db } = await served();
    await run("first", { session_id: "s" });
    const tab = await open(at("s"));
    await tab.attach(file("a.csv", "a,b"));
    await shows(chips(tab), ["a.csv"]);
    await tab.page.route(isSubmission, (route) => call("DELETE", "/sessions/s").then(() => route.continue()), {
      times: 1,
    });
    await tab.say("second");
    await shows(tab.page.locator("blockquote"), ["seconda.csv"]);
    expect(await db.sql("SELECT FROM sessions")).toEqual([]);
    await tab.button("Start a new session with it").click();
    await tab.button("Send").click();
    await shows((await tab.turn(0)).locator(".message :is(p, .clip)"), ["second", "a.csv"]);
  });

  test("runs each session with its own factory input, and shows a change in another tab", ALL_ONLY, async () => {
    const factory = ({ input }) => functionAgent({}, async () => ({ content: `tone ${input.tone}` }));
    const { url, call, at } = await served({ agents: [new AgentFactory({ id: "f", factory })] });
    const form = { message: "hi", stream: false, session_id: "a", factory_input: '{"tone":"dry"}' };
    await call("POST", "/agents/f/runs", { form });
    const tab = await open(`${url}/#/?with=agent/f`);
    const input = ({ page }) => page.getByLabel("Factory input");
    await input(tab).fill('{"tone":"warm"}');
    await tab.say("hi");
    await (await tab.turn(0)).getByText("tone warm").waitFor();
    await tab.page.goto(at("a"));
    await expect.poll(() => input(tab).inputValue()).toBe('{"tone":"dry"}');
    await tab.say("again");
    await (await tab.turn(1)).getByText("tone dry").waitFor();

    const other = await open(at("a"));
    await other.button("Change").click();
    await input(other).fill('{"tone":"loud"}');
    await other.say("changed");
    await other.turn(2);
    await tab.say("and again");
    await (await tab.turn(3)).getByText("tone loud").waitFor();
    await expect.poll(() => input(tab).inputValue(), { timeout: 10_000 }).toBe('{"tone":"loud"}');
  });

  test("leaves the queued message running when Stop is clicked twice", ALL_ONLY, async () => {
    const { queue, held, at, release } = await served();
    await queue("hold one", { session_id: "s" });
    await queue("hold two", { session_id: "s" });
    await held;
    const tab = await open(at("s"));
    const stop = tab.button("Stop");
    await stop.click();
    // The second click comes as the button passes to the queued message, however slow the machine is.
    await stop.evaluate(async (button) => {
      while (!document.querySelector("article[data-status=CANCELLED]")) await new Promise(requestAnimationFrame);
      button.click();
    });
    release();
    await tab.turn(1);
  });

  test("refuses files by name and by the agent's own limits, before anything is sent", async () => {
    const model = languageModel("anthropic", await startModel());
    const agents = [
      new Agent({ id: "reader", model, attachments: { maxCount: 2, maxBytes: 1024 } }),
      functionAgent({ id: "deaf", attachments: { maxCount: 0 } }, async () => ({ content: "" })),
    ];
    const { url, inputs } = await served({ agents });
    const tab = await open(`${url}/#/?with=agent/reader`);
    const refusals = tab.page.locator(".refusals p");
    await tab.attach(file("empty.txt", ""), file("big.txt", "x".repeat(2048)), file("a.bin", "\0"));
    await shows(refusals, [
      has("“empty.txt” is empty"),
      has("“big.txt” is 2.0 KiB. Attachments can be up to 1.0 KiB."),
      has("reader cannot read “a.bin”"),
    ]);
    await tab.attach(
      file("a.mp3", "\0", "audio/mpeg"),
      file("a.ts", "x".repeat(600), "video/mp2t"),
      file("b.txt", "x".repeat(600)),
      file("c.txt", "c"),
      file("d.txt", "d"),
    );
    await shows(refusals, [has("“a.mp3” is audio"), has("“b.txt” does not fit"), has("“d.txt” is one too many")]);
    await shows(chips(tab), ["a.ts", "c.txt"]);

    const folder = join(writeFiles(scratchDir(), { "photos/a.txt": "a" }), "photos");
    const browser = await tab.page.context().newCDPSession(tab.page);
    for (const type of ["dragEnter", "dragOver", "drop"])
      await browser.send("Input.dispatchDragEvent", {
        type,
        x: 700,
        y: 300,
        data: { items: [], files: [folder], dragOperationsMask: 1 },
      });
    await shows(refusals, [has("“photos” is a folder")]);

    await tab.page.locator(".card", { hasText: "deaf" }).click();
    await tab.say("hi");
    await tab.page.getByText("“a.ts” cannot be attached: deaf takes no attachments.").waitFor();
    expect([await tab.button("Attach files").count(), await tab.page.getByText("Start from").count()]).toEqual([0, 0]);
    expect(await inputs()).toEqual([]);
  });

  test("shows a sent picture, shows HTML as text, and downloads either", async () => {
    const { url, at } = await served();
    const html = "<img src=x onerror=alert(1)>";
    const files = [new File([png()], "shot.png"), new File([html], "page.html", { type: "text/html" })];
    await new TurnholdClient({ url }).agent("fn").run({ message: "hi", session_id: "s", files });
    const { page, button } = await open(at("s"));
    await page.getByRole("button", { name: /^shot\.png/ }).click();
    await expect.poll(() => page.getByAltText("shot.png").evaluate((image) => image.naturalWidth)).toBeGreaterThan(0);
    await page.keyboard.press("Escape");
    await page.getByRole("button", { name: /^page\.html/ }).click();
    await shows(page.locator("dialog pre"), [html]);
    const [saved] = await Promise.all([page.waitForEvent("download"), button("Download").click()]);
    expect([saved.suggestedFilename(), readFileSync(await saved.path(), "utf8")]).toEqual(["page.html", html]);
  });

  test("has the draft and its files again after its token has expired", ALL_ONLY, async () => {
    const { url } = await served({ jwt: JWT });
    const tab = await open(url);
    const scopes = ["agents:read", "agents:run", "sessions:read"];
    await signIn(tab, await ada({ scopes }));
    await tab.attach(file("a.csv", "a,b"));
    await shows(chips(tab), ["a.csv"]);
    const expired = await ada({ scopes, exp: 1 });
    await tab.page.route("**", (route) => route.continue({ headers: { ...route.request().headers(), ...expired } }));
    await tab.say("late");
    await tab.page.locator("[name=token]").waitFor();
    await tab.page.unrouteAll();
    await signIn(tab, await ada({ scopes }));
    await tab.button("Send").click();
    await shows((await tab.turn(0)).locator(".message :is(p, .clip)"), ["late", "a.csv"]);
  });

  describeLocal("of an agent with a workspace", () => {
    async function withCoder(workspaces?) {
      const [db, model] = [newDb(), await startModel()];
      const coder = harnessAgent("claude", { id: "coder", model, db, sandbox: localSandbox(), workspaces });
      const api = await served({ db, agents: [coder] });
      return { ...api, tab: await open(`${api.url}/#/?with=agent/coder`) };
    }

    test("starts from a repository that the rule allows, and lets a wrong ref be mended", async () => {
      const dir = newRepository({ "a.txt": "on trunk" });
      git(dir, ["checkout", "-qb", "next"]);
      commit(dir, { "a.txt": "on next" });
      git(dir, ["checkout", "-q", "trunk"]);
      const { url } = await serveRepository(dir, "made-up");
      const { tab } = await withCoder({ allowRepository: (given) => given.startsWith(url), gitToken: () => "made-up" });
      const { page } = tab;
      async function startFrom(repository, ref) {
        await page.getByLabel("A repository").check();
        await page.getByLabel("Repository URL").fill(repository);
        await page.getByLabel("Branch, tag or commit").fill(ref);
        await tab.say("$ cat a.txt");
      }
      await startFrom(`${new URL(url).origin}/other.git`, "");
      await page.getByText("This server does not allow sessions to start from").waitFor();
      await startFrom(url, "nope");
      await (await tab.turn(0, "ERROR")).getByText("has no branch, tag or commit “nope”").waitFor();
      await startFrom(url, "next");
      await (await tab.turn(1)).getByText("on next").first().waitFor();
      expect(await page.getByText("Start from").count()).toBe(0);
    });

    test(
      "starts from an archive, and holds messages behind an upload, through a failure and a reload too",
      ALL_ONLY,
      async () => {
        const { tab, inputs } = await withCoder();
        const { page, button } = tab;
        await page.getByLabel("An archive").check();
        expect(await page.getByLabel("A repository").count()).toBe(0);
        await page.locator(".source [type=file]").setInputFiles(file("notes.txt", "hello"));
        await page.getByText("“notes.txt” is not a zip, tar or tar.gz file.").waitFor();
        await page
          .locator(".source [type=file]")
          .setInputFiles(file("app.zip", zipOf([{ name: "a.txt", content: "zipped" }])));
        await button("Choose another").waitFor();
        await tab.say("$ cat a.txt");
        await (await tab.turn(0)).getByText("zipped").first().waitFor();

        async function slowUpload(name) {
          const [begun, released] = [gate(), gate()];
          const pass = async (route) => {
            begun.open();
            const status = await released.opened;
            await (status ? route.fulfill({ status }) : route.continue());
          };
          await page.route(/\/uploads/, pass, { times: 1 });
          await page.locator(".workspace [type=file]").first().setInputFiles(file(name, "b"));
          await begun.opened;
          return released.open;
        }
        const finish = await slowUpload("b.txt");
        await tab.say("one");
        await tab.say("two");
        await shows(page.locator(".held [role=status]"), ["Waits for the upload", "Waits for the upload"]);
        finish();
        await shows(page.locator(".held li"), []);
        expect((await inputs()).slice(1)).toEqual([has("b.txt"), "one", "two"]);

        const refuse = await slowUpload("c.txt");
        await tab.say("about c");
        await tab.say("more about c");
        await shows(page.locator(".held [role=status]"), ["Waits for the upload", "Waits for the upload"]);
        refuse(413);
        await shows(page.locator(".held [role=alert]"), Array(2).fill(has("because the upload did not go through")));
        await button("Discard").last().click();
        await button("Edit").and(page.locator("li:only-child *")).click();
        await shows(tab.message, ["about c"]);

        await slowUpload("c.txt");
        await tab.say("three");
        await shows(page.locator(".held [role=status]"), ["Waits for the upload"]);
        page.on("dialog", (dialog) => dialog.accept());
        await page.reload();
        await button("Send now").click();
        await shows(page.locator(".held li"), []);
        expect((await inputs()).slice(4)).toEqual(["three"]);
      },
    );
  });
});
