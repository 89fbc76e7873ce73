import { expect, test } from "vitest";
import { LocalSandbox } from "../src/sandbox/local/index.js";
import { gate, harnessAgent, startModel } from "./support/agents.js";
import { refocus, shows, signIn, useBrowser } from "./support/browser.js";
import { flow } from "./support/children.js";
import { JWT, signedIn, startApi } from "./support/http.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const SLOW = "Write it slowly\n$ echo half > half.txt\n$ sleep 600";
const FAILING = "Write the report\n$ echo half > half.txt";

describeLocal("unfinished work in the console", () => {
  const open = useBrowser();

  /** The session "s". The model refuses once after the first command of FAILING, and then has one more to run. */
  async function begin({ script = undefined, listing = (coder) => ({ agents: [coder] }), ...options } = {}) {
    let stage = "working";
    const failOnce = ({ prompt, toolResults }) => {
      if (stage === "working" && prompt.startsWith("Write the report") && toolResults.length === 1) {
        stage = "failed";
        return { error: "quota" };
      }
      if (stage !== "failed" || /^(Hello|\$)/.test(prompt)) return undefined;
      stage = "finishing";
      return { shell: "cat half.txt > whole.txt" };
    };
    const model = await startModel(script ?? failOnce);
    const sandbox = new LocalSandbox();
    const coder = harnessAgent("claude", { model, sandbox, ...options });
    // For the length of a lease, a run counts as having only just failed.
    const queue = { maxAttempts: 3, retryDelaySeconds: 0, leaseSeconds: 600 };
    const api = await startApi({ ...listing(coder), queue });
    const url = await api.listen();
    const send = async (message, { path = "/agents/coder/runs", headers = undefined, ...more } = {}) =>
      (await api.post(path, { message, session_id: "s", stream: false, ...more }, headers)).body;
    async function show(place = "session?id=s") {
      const view = await open(`${url}/#/${place}`);
      const panel = view.page.getByRole("region", { name: "Unfinished work" });
      const confirm = (name) => view.button(name, view.page.getByRole("dialog")).click();
      const files = view.page.locator(".entry .clip");
      return { ...view, panel, confirm, files, choices: panel.locator("> footer > button") };
    }
    return { api, sandbox, send, show };
  }

  async function failed() {
    const session = await begin();
    const run = await session.send(FAILING);
    return { ...session, run, ...(await session.show()) };
  }

  async function running(options, path) {
    const session = await begin(options);
    await session.send(SLOW, { background: true, path });
    const view = await session.show();
    await shows(view.page.locator(".outcome"), ["Done", "Running"]);
    return { ...session, ...view };
  }

  test("Stop keeps a turn's work, which can then be discarded", ALL_ONLY, async () => {
    const { page, button, turn, files, confirm } = await running();
    await button("Stop").click();
    const stopped = await turn(0, "INTERRUPTED");
    await shows(stopped.locator(".interrupted span"), ["Stopped before it finished. Its work so far is kept."]);
    await shows(files, ["half.txt"]);
    await button("Discard").click();
    await confirm("Discard");
    await shows(stopped.locator(".note"), [has("Undone by a rewind"), "Stopped before it finished."]);
    await page.getByText("No files yet").waitFor();
  });

  test("a stopped turn offers no Discard once another has followed it", ALL_ONLY, async () => {
    const { button, turn, say, tab, page } = await running();
    await button("Stop").click();
    await button("Discard").waitFor();
    await say("Hello");
    await turn(1);
    await tab("Timeline");
    await shows(page.locator(".timeline .tag"), ["current", "unfinished"]);
    expect(await button("Discard").count()).toBe(0);
  });

  test("Stop and discard leaves the session as it was, and Keep still brings the work in", ALL_ONLY, async () => {
    const { page, button, turn, tab, files } = await running();
    await button("Stop and discard").click();
    const cancelled = await turn(0, "CANCELLED");
    await page.getByText("No files yet").waitFor();
    await button("Keep").click();
    await shows(files, ["half.txt"]);
    await shows(cancelled.locator(".note, .unfinished"), [has("Stopped"), has("Kept in #2")]);
    await shows(page.locator(".operation .clip"), ["Keep the unfinished work of #1"]);
    await tab("Timeline");
    await shows(page.locator(".timeline li > button"), ["#2 Keep the unfinished work of #1"]);
  });

  test("a failed turn shows its changes, and Continue goes on from them with no second message", async () => {
    const { page, button, turn, tab, panel, files } = await failed();
    await shows(panel.locator("li"), ["half.txt+1"]);
    await button("1 file changed", panel).click();
    await shows(page.locator(".added-line code"), ["half"]);
    await tab("Files");
    await shows(files, ["half.txt"]);
    await button("Continue").click();
    await shows((await turn(1)).locator(".divider .clip"), ["Continues #1: Write the report"]);
    await shows(files, ["half.txt", "whole.txt"]);
    await shows(page.locator(".message p"), [FAILING]);
    await shows((await turn(0, "ERROR")).locator(".note, .unfinished"), [has("Continued in #2")]);
  });

  test("a Continue that was cancelled before it began leaves the work on offer", ALL_ONLY, async () => {
    const { api, send, show } = await begin();
    const path = ({ run_id }, action) => `/agents/coder/runs/${run_id}/${action}`;
    const run = await send(FAILING);
    const ahead = await send("$ sleep 600", { background: true });
    const { body: retry } = await api.post(path(run, "retry"), { background: true, stream: false });
    for (const each of [retry, ahead]) await api.post(path(each, "cancel"));
    const { button, turn, files } = await show();
    await button("Continue", await turn(0, "ERROR")).click();
    await shows(files, ["half.txt", "whole.txt"]);
  });

  test("Discard asks first, and another tab sees that the work is gone", ALL_ONLY, async () => {
    const { api, run, button, confirm, show } = await failed();
    const other = await show();
    await other.panel.waitFor();
    await button("Discard").click();
    expect((await api.get(`/sessions/s/runs/${run.run_id}`)).body.draft).toBeDefined();
    await confirm("Discard");
    await refocus(other.page);
    await shows(other.page.locator("article :is(.note, .unfinished)"), [has("were undone")]);
  });

  test("work that the session has left behind goes on in a fork", ALL_ONLY, async () => {
    const { page, button, say, turn, panel, choices, confirm, files } = await failed();
    await shows(choices, ["Continue", "Keep", "Discard"]);
    await say("$ touch other.txt");
    await turn(1);
    await panel.getByText("The session has moved on").waitFor();
    await shows(choices, ["Fork", "Discard"]);
    await button("Fork").click();
    await confirm("Fork");
    await page.getByRole("heading", { name: /^Fork of/ }).waitFor();
    await page.getByText(/Its work so far is/).waitFor();
    await shows(files, ["half.txt"]);
  });

  test("the queue says why a run whose session has moved on cannot be requeued", ALL_ONLY, async () => {
    const { send, show } = await begin();
    await send(FAILING);
    await send("$ touch other.txt");
    const { page, button, choices } = await show("queue?tab=failed");
    await button("Requeue").click();
    await page.getByRole("dialog", { name: "This run cannot be requeued" }).getByRole("link").click();
    await shows(choices, ["Fork", "Discard"]);
  });

  test("someone who may only read sees the work, and no choice", ALL_ONLY, async () => {
    const { send, show } = await begin({ listing: (coder) => ({ agents: [coder], jwt: JWT }) });
    await send(FAILING, { headers: await signedIn({ sub: "ada", scopes: ["agents:run"] }) });
    const view = await show();
    await signIn(view, await signedIn({ sub: "ada", scopes: ["sessions:read"] }));
    await shows(view.panel.locator("li"), ["half.txt+1"]);
    expect(await view.choices.count()).toBe(0);
  });

  test("a stopped workflow shows its step as stopped, with its work kept", ALL_ONLY, async () => {
    const listing = (coder) => ({ workflows: [flow([{ name: "write", run: coder }])] });
    const { button, turn } = await running({ listing }, "/workflows/flow/runs");
    expect(await button("Stop and discard").count()).toBe(0);
    await button("Stop").click();
    const step = (await turn(0, "CANCELLED")).locator(".group");
    await shows(step.locator("summary .status, .note"), ["Stopped", "Its work so far is kept in its own session."]);
  });

  test("a turn that loses its computer drops the call that no longer holds, and says so", ALL_ONLY, async () => {
    const replies = [{ shell: "echo saved" }, { shell: "sleep 600" }, { text: "Finished" }];
    const { api, sandbox, turn } = await running({ script: () => replies.shift(), savepointSeconds: 0 });
    const { namespace } = await api.db.open();
    for (const { id } of await sandbox.list(namespace)) await sandbox.destroy(id);
    await shows((await turn(0)).locator(".tool code, .note, .prose"), [
      "echo saved",
      has("The agent's computer stopped unexpectedly. The turn went on from its last saved step."),
      "Finished",
    ]);
  });

  test("one line tells of a model's outage, until the turn moves again", ALL_ONLY, async () => {
    const [second, over] = [gate(), gate()];
    const overloaded = { error: "overloaded", headers: { "retry-after": "0" } };
    const replies = [
      overloaded,
      second.opened.then(() => overloaded),
      over.opened.then(() => ({ shell: "sleep 600" })),
    ];
    const { send, show } = await begin({ script: () => replies.shift() });
    await send("Hello", { background: true });
    const { page } = await show();
    const notes = page.locator("article .note");
    await shows(notes, [expect.stringMatching(/The model's provider had a fault.*retry 1/)]);
    second.open();
    await shows(notes, [has("retry 2")]);
    over.open();
    await shows(notes, [has("Working…")]);
  });
});
