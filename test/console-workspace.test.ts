import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { collect, completed, eventually, gate, scratchDir } from "./support/agents.js";
import { tarOf, zipOf } from "./support/archives.js";
import { shows, signIn, useBrowser } from "./support/browser.js";
import { servedSession } from "./support/console-session.js";
import { writeFiles } from "./support/git.js";
import { JWT, signedIn } from "./support/http.js";
import { png } from "./support/media.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const picked = (name, content = "mine") => ({ name, mimeType: "text/plain", buffer: Buffer.from(content) });

describeLocal("the console's workspace", () => {
  const open = useBrowser();

  async function start(options?, serving?) {
    const made = await servedSession(options, serving);
    const { url, session } = made;
    const write = async (files) =>
      completed(await session.upload(Object.entries(files).map(([path, content]) => ({ path, content }))));
    async function show(tab = "files") {
      const view = await open(`${url}/#/session?id=s1&tab=${tab}`);
      const { page } = view;
      const pane = page.getByRole("complementary", { name: "Workspace" });
      /** Keeps these requests from the server until the gate is opened. */
      async function hold(pattern) {
        const held = gate();
        await page.route(pattern, (route) => held.opened.then(() => route.continue()).catch(() => {}));
        return held;
      }
      async function pick(files, button = "Upload files") {
        const [chooser] = await Promise.all([page.waitForEvent("filechooser"), view.button(button, pane).click()]);
        await chooser.setFiles(files);
      }
      return { ...view, pane, hold, pick, dialog: page.getByRole("dialog"), names: pane.locator(".entry > span") };
    }
    const runs = async () => (await made.db.sql("SELECT status FROM runs ORDER BY seq")).map(({ status }) => status);
    return { ...made, session, write, show, runs, text: (path) => session.read(path).text() };
  }

  test(
    "one pick is one run, which asks before it replaces, guards a reload and keeps a message behind it",
    ALL_ONLY,
    async () => {
      const { write, show, runs, text } = await start();
      await write({ f0: "old" });
      const { page, pick, dialog, button, hold, say } = await show();
      const sending = await hold(/uploads\?/);
      await pick(Array.from({ length: 55 }, (_, n) => picked(`f${n}`)));
      await dialog.getByRole("heading", { name: "Replace f0?" }).waitFor();
      await dialog.getByLabel("Upload only the 54 other files").check();
      await button("Upload", dialog).click();
      await page.getByRole("progressbar", { name: "Upload" }).waitFor();
      await button("Close the workspace").click();
      await say("$ ls | wc -l > count");
      const warned = page.waitForEvent("dialog").then((it) => it.dismiss().then(() => it.type()));
      await page.evaluate("location.reload()");
      expect(await warned).toBe("beforeunload");
      expect(await runs()).toHaveLength(1);
      sending.open();
      await page
        .locator("article")
        .last()
        .and(page.locator("[data-status=COMPLETED]"))
        .getByText("wc -l")
        .first()
        .waitFor();
      expect(await runs()).toEqual(["COMPLETED", "COMPLETED", "COMPLETED"]);
      expect([await text("f0"), Number(await text("count")) >= 55]).toEqual(["old", true]);
    },
  );

  test("an upload can be a folder, unpacked or cancelled, and one that cannot work is not sent", ALL_ONLY, async () => {
    const { write, show, runs, session, db, agent } = await start({ checkpoints: { maxBytes: 100_000 } });
    await write({ "src/a": "old" });
    const { page, pick, dialog, button, hold, names } = await show();
    const problem = page.locator(".chat .upload.problem p");
    await pick(picked("big.csv", "x".repeat(200_000)));
    await shows(problem, [has("“big.csv” is 195 KiB. A workspace holds up to 97.7 KiB.")]);
    await pick(picked("src"));
    await shows(problem, [has("“src” is a folder in the workspace")]);

    await pick(join(writeFiles(scratchDir(), { "docs/a/b": "1" }), "docs"), "Upload a folder");
    await shows(names, ["docs", "src"]);
    await pick({ ...picked("lib.zip"), buffer: zipOf([{ name: "z", content: "zipped" }]) });
    await button("Upload", dialog).click();
    await shows(names, ["docs", "lib", "src"]);
    const paths = (await collect(session.list("", { recursive: true }))).map(({ path }) => path);
    expect(paths).toEqual(["docs", "docs/a", "docs/a/b", "lib", "lib/z", "src", "src/a"]);

    const sending = await hold(/uploads\?/);
    await pick(picked("unwanted"));
    await page.locator(".chat").getByText("Uploading “unwanted”").waitFor();
    await Promise.all([
      page.waitForEvent("requestfailed", (it) => it.method() === "POST"),
      button("Cancel the upload").click(),
    ]);
    expect(await runs()).toHaveLength(3);

    await Promise.all([page.waitForRequest(/uploads\?/), pick(picked("late"))]);
    await agent.deleteSessions({ sessionId: "s1" });
    const [answer] = await Promise.all([page.waitForResponse(/uploads\?/), sending.open()]);
    expect([answer.status(), await db.sql("SELECT FROM sessions")]).toEqual([404, []]);
  });

  test(
    "unpacking names the files that a zip would replace, and asks again if more appear meanwhile",
    ALL_ONLY,
    async () => {
      const { write, show, text } = await start();
      await write({ "lib/é": "old", "lib/sub/b": "old", "lib/own": "old" });
      const { pick, dialog, button, names, pane } = await show();
      const unpack = async (name, buffer) => {
        await pick({ ...picked(name), buffer });
        await button("Upload", dialog).click();
      };
      const zipped = (...paths) => zipOf(paths.map((name) => ({ name, content: "new" })));
      await unpack("lib.tgz", await tarOf([{ name: "é" }]));
      await shows(dialog.locator("li"), ["Any file in lib that lib.tgz has too"]);
      await button("Cancel", dialog).click();

      await unpack("lib.zip", zipped("./é", "sub/", "sub\\b", "late"));
      await shows(dialog.locator("li"), ["lib/é", "lib/sub/b"]);
      await write({ "lib/late": "old" });
      await button("Replace", dialog).click();
      await shows(dialog.locator("li"), ["lib/é", "lib/sub/b", "lib/late"]);
      await button("Replace", dialog).click();
      await eventually(async () => expect(await text("lib/late")).toBe("new"));

      await unpack("lib.zip", zipped("fresh"));
      await button("lib", pane).click();
      await shows(names, ["lib", "sub", "fresh", "late", "own", "é"]);
    },
  );

  test("a picture of one turn is not shown while another turn's loads", ALL_ONLY, async () => {
    const { write, show } = await start();
    for (const size of [1, 2]) await write({ "p.png": png(size) });
    const { pane, hold } = await show("files&path=p.png");
    const width = () => pane.locator("img").evaluate((it) => it.naturalWidth);
    await expect.poll(width).toBe(2);
    await pane.getByRole("combobox").selectOption({ label: "#1 Upload p.png" });
    await expect.poll(width).toBe(1);
    const loading = await hold(/filesystem\/download/);
    await pane.getByRole("combobox").selectOption({ label: "Latest" });
    await pane.getByText("Back to the latest").waitFor({ state: "detached" });
    expect(await pane.locator("img").count()).toBe(0);
    loading.open();
  });

  test("uploads, Rewind and Fork are offered only where the server would allow them", ALL_ONLY, async () => {
    const { write, show, db } = await start({}, { jwt: JWT });
    await write({ first: "1" });
    await db.sql("UPDATE sessions SET user_id = 'ada'");
    async function offered(...scopes) {
      const view = await show("timeline");
      await signIn(view, await signedIn({ sub: "ada", scopes: ["agents:read", "sessions:read", ...scopes] }));
      await view.pane.getByText("Before the first turn").waitFor();
      const actions = ["Upload files", "Rewind", "Fork"];
      const counts = await Promise.all(actions.map((name) => view.button(name, view.pane).count()));
      return actions.filter((_, at) => counts[at] > 0);
    }
    expect(await offered()).toEqual([]);
    expect(await offered("agents:run", "sessions:s1:write")).toEqual(["Upload files", "Rewind"]);
    expect(await offered("agents:run", "sessions:write")).toEqual(["Upload files", "Rewind", "Fork"]);
    await db.sql("INSERT INTO sessions (id, component_type, user_id) VALUES ('lead', 'team', 'ada')");
    await db.sql("UPDATE sessions SET parent_id = 'lead' WHERE id = 's1'");
    expect(await offered("agents:run", "sessions:write")).toEqual([]);
  });

  test("a token that fixes a session is offered nothing that the server would put in another", ALL_ONLY, async () => {
    const { write, show, db } = await start({}, { jwt: { ...JWT, sessionIdClaim: "sid" } });
    await write({ first: "1" });
    await db.sql("UPDATE sessions SET user_id = 'ada'");
    async function offered(sid) {
      const view = await show("timeline");
      const scopes = ["agents:read", "agents:run", "sessions:read", "sessions:write"];
      await signIn(view, await signedIn({ sub: "ada", sid, scopes }));
      await view.pane.getByText("Before the first turn").waitFor();
      const actions = ["Upload files", "Fork", "Send"];
      const counts = await Promise.all(actions.map((name) => view.button(name).count()));
      return actions.filter((_, at) => counts[at] > 0);
    }
    expect(await offered(undefined)).toEqual(["Upload files", "Fork", "Send"]);
    expect(await offered("s1")).toEqual(["Upload files", "Send"]);
    expect(await offered("other")).toEqual([]);
  });

  test("an upload that a running turn gets in ahead of asks then", ALL_ONLY, async () => {
    const held = gate();
    const { write, show, run, runs, text, model } = await start({ script: () => held.opened });
    await write({ other: "" });
    const running = run("$ echo agent > notes");
    await eventually(() => expect(model.requests).toHaveLength(1));
    const { page, pick, dialog, button, tab } = await show();
    await pick(picked("notes"));
    await eventually(async () => expect(await runs()).toHaveLength(3));
    await tab("Timeline");
    await page.getByText("You can rewind once").waitFor();
    expect(await button("Rewind").count()).toBe(0);
    held.open();
    await running;
    await dialog.getByRole("heading", { name: "Replace notes?" }).waitFor();
    expect(await text("notes")).toBe("agent\n");
    await button("Replace", dialog).click();
    await eventually(async () => expect(await text("notes")).toBe("mine"));
  });

  test("each turn's files are shown and downloaded under its own number, and the first can be undone", async () => {
    const { write, show, db } = await start();
    await write({ first: "1" });
    await write({ second: "2" });
    const { page, pane, button, tab, hold, names, dialog } = await show();
    await shows(names, ["first", "second"]);
    const loading = await hold(/filesystem\/entries/);
    await pane.getByRole("combobox").selectOption({ label: "#1 Upload first" });
    await pane.getByRole("status", { name: "Loading" }).waitFor({ state: "attached" });
    expect(await names.count()).toBe(0);
    loading.open();
    await shows(names, ["first"]);

    await tab("Timeline");
    const points = pane.locator(".timeline li");
    await shows(points.locator("> :first-child"), ["#2 Upload second", "#1 Upload first", "Before the first turn"]);
    const [download] = await Promise.all([page.waitForEvent("download"), button("Download the workspace").click()]);
    expect(`${gunzipSync(readFileSync(await download.path()))}`).toContain("second");

    expect(await button("Rewind", points.first()).count()).toBe(0);
    await button("Rewind", points.last()).click();
    await button("Rewind", dialog).click();
    await shows(points.locator(".tag"), ["undone", "undone", "current"]);
    const forking = await hold(/\/fork/);
    await button("Fork", points.first()).click();
    await button("Fork", dialog).click();
    await button("Forking…", dialog).click({ force: true });
    forking.open();
    await page.getByRole("heading", { name: /^Fork of/ }).waitFor();
    expect(await db.sql("SELECT FROM sessions")).toHaveLength(2);
  });

  test(
    "Changes has true totals and every file, past a large binary one, and loads only the diffs that are opened",
    ALL_ONLY,
    async () => {
      const { turn, write, show } = await start();
      await turn("Hello", {
        workspace: { archive: zipOf([{ name: "given", content: "x" }]), setup: "echo made > made" },
      });
      const many = Object.fromEntries(Array.from({ length: 1100 }, (_, n) => [`m/${n}`, "1\n2\n"]));
      await write({ "a.bin": randomBytes(30 << 20), ...many, z: "the last\n" });
      const { page, pane } = await show("changes");
      const diffs = [];
      page.on("request", (it) => it.url().includes("/diff?") && diffs.push(new URL(it.url()).searchParams.get("path")));
      await shows(pane.locator(".totals > span"), ["1,103 files", "+2,202"]);
      await pane.getByRole("button", { name: /^a.bin/ }).click();
      await pane.getByText("A binary file").waitFor();
      await pane.getByLabel("Diff").press("End");
      await pane.getByRole("button", { name: /^z / }).click();
      await shows(pane.locator(".added-line code"), ["the last"]);
      expect(diffs).toEqual(["z"]);

      await pane.getByRole("combobox").selectOption({ label: "Before the first turn" });
      await shows(pane.locator(".added-line code"), ["made"]);
      await pane.getByRole("combobox").selectOption({ label: "The first files" });
      await pane.getByText("The session began with these files").waitFor();
    },
  );

  test("Find says what it has not searched, and a hit opens at its line", ALL_ONLY, async () => {
    const { write, show } = await start();
    const lines = Array.from({ length: 200_000 }, (_, n) => (n === 149_999 ? "a needle" : `é line ${n + 1}`));
    await write({ ".gitignore": "built", built: "hidden", "long.txt": lines.join("\n") });
    const { pane, button, hold, names } = await show();
    const find = pane.getByLabel("Find files");
    await find.fill("needle");
    await pane.getByRole("button", { name: /150000: a needle/ }).click();
    const marked = pane.locator(".line[aria-current]");
    await shows(marked, ["150000a needle"]);
    const isInView = () =>
      marked.evaluate(
        (it) =>
          document
            .elementFromPoint(it.getBoundingClientRect().x + 5, it.getBoundingClientRect().y + 5)
            .closest(".line") === it,
      );
    await expect.poll(isInView).toBe(true);
    const from = await pane.getByText("From line").textContent();
    await button("Load earlier lines").click();
    await pane.getByText(from).waitFor({ state: "detached" });
    const joint = Number(from.replace(/\D/g, ""));
    await pane
      .locator(".line")
      .getByText(`é line ${joint - 1}`)
      .waitFor();
    for (const row of await pane.locator(".line").allTextContents()) expect(row).toMatch(/^(\d+)é line \1$/);

    const searching = await hold(/filesystem\/search/);
    await find.fill("hidden");
    await pane.getByText("Searching…").waitFor();
    expect(await names.count()).toBe(0);
    searching.open();
    await button("Search ignored files too").click();
    await shows(names, ["built"]);

    // For the search alone, each look at the clock finds eleven seconds gone.
    const now = performance.now.bind(performance);
    let skipped = 0;
    const clock = vi.spyOn(performance, "now").mockImplementation(() => {
      if (!new Error().stack.split("\n").slice(0, 6).join().includes("FileView.search")) return now();
      skipped += 11_000;
      return now() + skipped;
    });
    onTestFinished(() => clock.mockRestore());
    await find.fill("a needle");
    await pane.getByText("The search ran out of time").waitFor();
  });
});
