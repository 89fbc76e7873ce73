import { expect, test } from "vitest";
import { Agent, Team } from "../src/index.js";
import { expireJobs } from "../src/queue/jobs.js";
import { LocalSandbox } from "../src/sandbox/local/index.js";
import { functionAgent, gate, harnessAgent, startModel } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { startApi } from "./support/http.js";
import { languageModel, notingTool } from "./support/providers.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const MARKUP = `<img src="x" onerror="violated('ran')">`;

describeLocal("working with a running agent in the console", () => {
  const open = useBrowser();

  /** Opens the session "s", in which the component has been sent the message. */
  async function begin(component, message, fields = {}) {
    const path = `/${component.type}s/${component.id}/runs`;
    const api = await startApi({ [`${component.type}s`]: [component] });
    const request = { message, session_id: "s", stream: false, background: true, ...fields };
    const { body: run } = await api.post(path, request);
    const view = await open(`${await api.listen()}/#/session?id=s`);
    /** From the events as they came, after a reload, and once the events are gone. */
    async function alwaysShows(selector, texts) {
      const parts = view.page.locator("article").first().locator(selector);
      await shows(parts, texts);
      await view.page.reload();
      await view.page.locator("article[data-from=events]").first().waitFor();
      await shows(parts, texts);
      await expireJobs(await api.db.open(), 0, new AbortController().signal);
      await Promise.all([view.page.waitForResponse(/\/events$/), view.page.reload()]);
      await shows(parts, texts);
    }
    const runs = async () => (await api.get("/sessions/s/runs")).body;
    return { ...view, api, run, path, alwaysShows, runs };
  }

  /** A model agent, whose first call lasts until `release`. */
  async function working() {
    const held = gate();
    const execute = (_, { signal }) => {
      signal.addEventListener("abort", held.open);
      return held.opened.then(() => "built");
    };
    const model = await startModel();
    const tools = [notingTool("build", [], { execute }), notingTool("lint", [])];
    const agent = new Agent({ id: "helper", model: languageModel("anthropic", model), tools });
    const view = await begin(agent, '@ build {"n":1}');
    await shows(view.page.locator(".outcome"), ["Running"]);
    return { ...view, model, release: held.open };
  }

  const coderOf = async (script, options = {}) =>
    harnessAgent("claude", { model: await startModel(script), sandbox: new LocalSandbox(), ...options });

  test("a message waits, and then stays where it was read, while Queue makes a turn of its own", async () => {
    const { page, say, attach, message, button, release, turn, alwaysShows } = await working();
    await attach({ name: "rules.txt", mimeType: "text/plain", buffer: Buffer.from("No tabs") });
    await shows(page.locator(".composer .chip .clip"), ["rules.txt"]);
    await say('@ lint {"n":2}');
    await shows(page.locator(".steer > small"), [has("Waits for the agent's next step")]);
    await message.fill("Afterwards");
    await button("Queue").click();
    await turn(1, "PENDING");
    release();
    await turn(1);
    await alwaysShows(".tool strong, .steer p, .steer > small", ["build", '@ lint {"n":2}', has("Read"), "lint"]);
    await page.getByTitle("rules.txt").click();
    await shows(page.locator(".attachment pre"), ["No tabs"]);
  });

  test("messages that a stopped turn never read are shown once, as the next turn", ALL_ONLY, async () => {
    const { page, say, button, turn } = await working();
    for (const [at, text] of ["First", "Second"].entries()) {
      await say(text);
      await page.locator(".steer").nth(at).waitFor();
    }
    await button("Stop").click();
    await shows((await turn(1)).locator(".message p"), ["First", "Second"]);
    expect(await page.locator(".message").count()).toBe(3);
  });

  test("a message that comes too late is the next turn", ALL_ONLY, async () => {
    const { page, say, release, turn } = await working();
    const ended = gate();
    await page.route(/\/steer$/, (route) => ended.opened.then(() => route.continue()));
    await say("Late");
    release();
    await turn(0).then(ended.open);
    await shows((await turn(1)).locator(".message p, .prose"), ["Late", has("You said: Late")]);
  });

  test("a message whose answer was lost is read once, although it is sent again after its turn", ALL_ONLY, async () => {
    const { page, say, message, release, turn, runs } = await working();
    const arrived = gate();
    await page.route(/\/steer$/, (route) => route.fetch().then(arrived.open), { times: 1 });
    await say("Once");
    await arrived.opened;
    await page.reload();
    release();
    await turn(0);
    await page.getByText("This message may have arrived already.").waitFor();
    await message.press("Enter");
    await expect.poll(() => message.inputValue(), { timeout: 60_000 }).toBe("");
    expect(await runs()).toMatchObject([{ steers: [{ message: "Once" }] }]);
  });

  test("a member's questions are a form that sends nothing by itself, and outlasts a reload", ALL_ONLY, async () => {
    const ask = [
      { text: `Which database? ${MARKUP}`, options: ["Postgres", "SQLite"] },
      { text: "Which checks?", options: ["Lint", "Types", "Tests"], multiple: true },
    ];
    const coder = await coderOf(({ toolResults }) => (toolResults.length === 0 ? { ask } : { text: "Noted" }), {
      questions: true,
    });
    const team = new Team({ id: "dev", members: [coder], model: languageModel("google", await startModel()) });
    const { page, button, turn, alwaysShows } = await begin(
      team,
      '@ delegate_task_to_member {"member_id":"coder","task":"Set it up"}',
    );
    const own = page.getByLabel("Your own answer");
    await shows(page.locator(".asks legend"), [has(MARKUP), has("Which checks?")]);
    expect(await page.locator(".asks :checked").count()).toBe(0);
    await page.getByRole("radio", { name: "Postgres" }).check();
    await own.first().fill("DuckDB");
    await own.first().press("Enter");
    expect(await button("Answer").isEnabled()).toBe(false);
    for (const name of ["Lint", "Tests"]) await page.getByRole("checkbox", { name }).check();
    await own.last().fill("Spelling");
    await page.reload();
    await button("Answer").click();
    await turn(0);
    await alwaysShows(".group .answered :is(dt, dd)", [
      ...[has("Which database?"), "DuckDB"],
      ...["Which checks?", "Lint", "Tests", "Spelling"],
    ]);
  });

  test("a question can be declined, and an answer that came to nothing is offered back", ALL_ONLY, async () => {
    const coder = await coderOf(undefined, { questions: true });
    const { page, button, message, turn } = await begin(coder, "? First | a | b\n? Second | c | d");
    await page.getByLabel("Note").fill("You choose");
    await button("Decline").click();
    await shows(page.locator(".answered dd, .asks legend"), ["Declined", "You choose", has("Second")]);
    await page.getByLabel("Your own answer").fill("Neither of them");
    await button("Stop and discard").click();
    await turn(0, "CANCELLED");
    await button("Put it in the message").click();
    expect(await message.inputValue()).toBe("Neither of them");
  });

  test("a rejected plan ends its turn, and the next keeps its model and effort", ALL_ONLY, async () => {
    const choices = { mode: ["plan"], model: ["claude-haiku-4-5"], effort: ["low", "high"] };
    const coder = await coderOf(undefined, { choices });
    const fields = { mode: "plan", model: "claude-haiku-4-5", effort: "low" };
    const { page, button, say, turn, alwaysShows, runs } = await begin(coder, "$ touch a", fields);
    await page.getByLabel("Note").fill("Shorter");
    await button("Revise").click();
    await page.locator(".approval").getByText("Shorter").waitFor();
    await button("Reject").click();
    await turn(0, "PLAN_DENIED");
    await alwaysShows(".steer p, .prose", ["Shorter", has("The plan:")]);
    await page.getByLabel("Effort").selectOption("high");
    await say("Hello");
    await turn(1);
    expect((await runs())[1].choices).toEqual({ model: "claude-haiku-4-5", effort: "high" });
  });

  test("reasoning is folded, a subagent nested, output live and the to-do list pinned", ALL_ONLY, async () => {
    const [seen, inner] = [gate(), { parentCallId: "task" }];
    const usage = { inputTokens: 1500, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
    const agent = functionAgent({ id: "busy" }, async ({ emit }) => {
      await emit({ type: "todos", todos: [{ text: MARKUP, status: "in_progress" }] });
      for (let n = 1; n <= 3000; n++) await emit({ type: "reasoning", text: `thought ${n} ` });
      for (const stage of ["started", "completed"]) await emit({ type: "compaction", stage });
      await emit({ type: "toolStarted", id: "task", name: "Agent", args: {} });
      await emit({ type: "subagentText", text: "Looking\n\n".repeat(60), ...inner });
      await emit({ type: "toolStarted", id: "make", name: "Bash", args: { command: "make" }, ...inner });
      for (let n = 1; n <= 3000; n++) await emit({ type: "toolOutput", id: "make", output: `0%\rline ${n}\n` });
      await emit({ type: "usage", usage });
      await seen.opened;
      await emit({ type: "toolCompleted", id: "make", result: "Made", isError: false });
      await emit({ type: "toolCompleted", id: "task", result: "Found", isError: false });
      return { content: "Done" };
    });
    const { page, button, turn, alwaysShows } = await begin(agent, "go");
    await shows(page.locator(".subagent .glimpse"), [expect.stringMatching(/^line 2995\n[^%]*line 3000$/)]);
    await shows(page.locator("article :is(.note, .working small)"), [has("summarised"), has("Working"), has("1.5K")]);
    expect(await page.getByText("thought 1 ").count()).toBe(0);
    await button("Reasoning").click();
    await page.getByText(/^thought 1 .*thought 3000/).waitFor();
    const todo = page.getByRole("list", { name: "To-do list" }).getByText(MARKUP);
    await page.locator(".thread .scroll").evaluate((it) => it.scrollTo({ top: 0 }));
    expect((await todo.boundingBox()).y).toBeLessThan((await page.locator(".composer").boundingBox()).y);
    await page.getByPlaceholder("Queue another message").waitFor();
    seen.open();
    await turn(0);
    await alwaysShows(".subagent .glimpse, .todos small", ["Made", "0 of 1 done"]);
  });

  test("Files and Changes follow a turn's savepoints, and leave an unchanged file as it is", ALL_ONLY, async () => {
    const steps = ["seq 500 > long.txt", "echo one > next.txt", "echo two > next.txt", "echo 501 >> long.txt"];
    const gates = [...steps, "the answer"].map(() => gate());
    const script = ({ toolResults: { length } }) =>
      gates[length].opened.then(() => (steps[length] ? { shell: steps[length] } : { text: "Done" }));
    const { page, tab, turn } = await begin(await coderOf(script, { savepointSeconds: 0 }), "Write");
    const loads = [];
    page.on("request", (it) => /\/(diff|content)\?(?!.*limit=4\b).*long/.test(it.url()) && loads.push(it.url()));
    const [content, names] = [page.getByLabel("Content"), page.locator(".entry .clip")];
    gates[0].open();
    await page.getByRole("button", { name: /^long.txt/ }).click();
    await page.getByText("Work in progress.").waitFor();
    await content.evaluate((it) => it.scrollTo({ top: 2000 }));
    gates[1].open();
    await shows(names, ["long.txt", "next.txt"]);
    expect([await content.evaluate((it) => it.scrollTop), loads.length]).toEqual([2000, 1]);

    await tab("Changes");
    await page.getByRole("button", { name: /^long.txt/ }).click();
    await shows(page.locator(".added-line code"), ["one"]);
    gates[2].open();
    await shows(page.locator(".added-line code"), ["two"]);

    await tab("Files");
    await content.evaluate((it) => it.scrollTo({ top: 9000 }));
    for (const each of gates) each.open();
    await turn(0);
    await page.getByText("Work in progress.").waitFor({ state: "detached" });
    await shows(content.locator("code").last(), ["501"]);
    expect(await content.evaluate((it) => it.scrollTop)).toBe(9000);
  });
});
