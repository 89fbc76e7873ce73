import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Agent, Team, TurnholdError } from "../src/index.js";
import { expireJobs } from "../src/queue/jobs.js";
import { leaseLost } from "../src/queue/lease.js";
import { pauseLive } from "../src/queue/live-pause.js";
import { LocalSandbox } from "../src/sandbox/local/index.js";
import { functionAgent, gate, HARNESSES, harnessAgent, startModel, untilAborted } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { flow, member } from "./support/children.js";
import { JWT, signedIn, startApi } from "./support/http.js";
import { languageModel, notingTool } from "./support/providers.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const task = (member_id, text) => `@ delegate_task_to_member ${JSON.stringify({ member_id, task: text })}`;

/** A turn's groups and what they say, a line each, indented by depth. */
const linesOf = (turn) =>
  turn.locator(".group > summary, .prose, .note, .question, .answer, .outcome, .failure > div > p").evaluateAll((all) =>
    all.map((element) => {
      let depth = element.matches("summary") ? -1 : 0;
      for (let at = element; at; at = at.parentElement) depth += Number(at.matches(".group"));
      const parts = element.matches("summary") ? [...element.children] : [element];
      return "  ".repeat(depth) + parts.flatMap((part) => part.textContent.trim() || []).join(" | ");
    }),
  );

describeLocal("a turn in the console", () => {
  const open = useBrowser();

  /** Opens the session "s", in which the component has been sent the message. */
  async function begin(component, message, options = {}) {
    const path = `/${component.type}s/${component.id}/runs`;
    const api = await startApi({ [`${component.type}s`]: [component], ...options });
    const ada = options.jwt && (await signedIn({ sub: "ada", scopes: [`${component.type}s:run`] }));
    const { body: run } = await api.post(path, { message, session_id: "s", stream: false, background: true }, ada);
    const view = await open(`${await api.listen()}/#/session?id=s`);
    const reads = (lines) =>
      expect.poll(() => linesOf(view.page.locator("article").first()), { timeout: 60_000 }).toEqual(lines);
    /** From the run's events, and the same once those are gone. */
    async function alwaysReads(lines) {
      // A turn that ended before the page loaded is first drawn from the stored run.
      await view.page.locator("article[data-from=events]").waitFor();
      await reads(lines);
      await expireJobs(await api.db.open(), 0, new AbortController().signal);
      expect(await api.db.sql("SELECT FROM events")).toEqual([]);
      await Promise.all([view.page.waitForResponse(/\/events$/), view.page.reload()]);
      await reads(lines);
    }
    const stored = async () => (await api.get(`/sessions/s/runs/${run.run_id}`)).body;
    return { ...view, api, run, reads, alwaysReads, stored };
  }

  test("nested, parallel, skipped and looped steps, and their sessions, outlast the events", ALL_ONLY, async () => {
    const inner = flow([{ name: "draft", run: member("writer"), input: "x" }], { id: "inner" });
    const workflow = flow([
      {
        name: "checks",
        parallel: [
          { name: "nested", run: inner },
          { name: "lint", run: () => "clean" },
        ],
      },
      { name: "hotfix", if: () => false, steps: [{ name: "never", run: () => "no" }] },
      {
        name: "fix",
        maxIterations: 2,
        until: () => false,
        loop: [{ name: "try", run: (at) => `try ${at.iteration}` }],
      },
    ]);
    const { page, alwaysReads } = await begin(workflow, "go");
    await alwaysReads([
      "checks | in parallel | Completed",
      "  nested | inner | Completed | Open its session",
      "    draft | writer | Completed | Open its session",
      expect.stringMatching(/^ {6}writer/),
      "  lint | Completed",
      "    clean",
      "hotfix | condition not met | Skipped",
      "fix | loop | Ran out of rounds",
      ...[1, 2].flatMap((round) => [`  Round ${round} | Completed`, "    try | Completed", `      try ${round}`]),
      'The loop "fix" ran out of rounds before its condition was met.',
    ]);
    await page.getByRole("link", { name: "Open its session" }).last().click();
    await shows(page.locator(".message p"), ["x"]);
  });

  test("only the step that failed, and what holds it, is shown as failed", ALL_ONLY, async () => {
    const begun = gate();
    const slow = ({ signal }) => begun.open() ?? untilAborted(signal);
    const broken = () => begun.opened.then(() => Promise.reject(new Error("No disk")));
    const parallel = Object.entries({ slow, broken }).map(([name, run]) => ({ name, run }));
    const { alwaysReads } = await begin(flow([{ name: "both", parallel }]), "go");
    await alwaysReads([
      ...["both | in parallel | Failed", "  slow | Cancelled", "  broken | Failed"],
      'Step "both/broken" failed: No disk',
    ]);
  });

  test("a denied step shows its question, line by line, and its note", ALL_ONLY, async () => {
    const question = "Release these?\n- api\n- web";
    const { page, button, alwaysReads } = await begin(flow([{ name: "sign-off", approval: question }]), "go");
    expect(await page.locator(".approval .question").innerText()).toBe(question);
    await page.getByLabel("Note").fill("Not on a Friday");
    await button("Deny").click();
    const ending = "Stopped after “sign-off” was denied";
    await alwaysReads(["sign-off | Denied", `  ${question}`, "  Denied: Not on a Friday", ending]);
  });

  test("a member's denied call reads as denied by a person, and a failed member has no advice", ALL_ONLY, async () => {
    const on = {
      model: languageModel(
        "google",
        await startModel(({ toolResults }) =>
          toolResults.length > 0 && !toolResults[0].includes("member failed") ? { text: "Done" } : undefined,
        ),
      ),
    };
    const deployer = new Agent({ id: "deployer", ...on, tools: [notingTool("deploy", [])], requireApproval: true });
    const lost = functionAgent({ id: "lost" }, () =>
      Promise.reject(new TurnholdError("turn_timeout", "Submit it again.")),
    );
    const team = new Team({ id: "dev", members: [deployer, lost], ...on });
    const { page, button, alwaysReads } = await begin(
      team,
      [task("lost", "a"), task("deployer", "@ deploy {}")].join("\n"),
    );
    await page.getByLabel("Note").fill("Use staging");
    await button("Deny").click();
    await alwaysReads([
      ...["Failed", "lost | member | Failed | Open its session", "  The work took longer than this server allows."],
      ...["Done", "deployer | member | Completed | Open its session", "  Denied"],
      "  A person denied this call, so it was not made. Their note: Use staging",
      "  Done",
      has("Made 2 calls"),
    ]);
  });

  test.for(HARNESSES)(
    "a step of %s keeps its denied call, its outputs and the link to its changes",
    ALL_ONLY,
    async (kind) => {
      const model = await startModel();
      const requireApproval = ({ args }) => args.command.includes("risky");
      const coder = harnessAgent(kind, { model, sandbox: new LocalSandbox(), requireApproval });
      const message = "$ mkdir outputs; echo made > outputs/report.txt\n$ touch risky";
      const { page, button, alwaysReads } = await begin(flow([{ name: "write", run: coder }]), message);
      await button("Deny").click();
      await alwaysReads([
        ...["write | coder | Completed | Open its session", "  Done", "  Denied"],
        ...["  A person denied this call, so it was not made.", has("Ran 2 commands")],
      ]);
      expect(await page.locator("article").innerText()).not.toContain("hook error");
      const [download] = await Promise.all([
        page.waitForEvent("download"),
        page.getByTitle("outputs/report.txt").click(),
      ]);
      expect(readFileSync(await download.path(), "utf8")).toBe("made\n");
      await page.getByRole("link", { name: "1 file changed" }).click();
      await page.locator(".added-line code").getByText("made").waitFor();
    },
  );

  test(
    "a stopped turn says that its files are set aside, and a turn whose checkpoint is gone offers no changes",
    ALL_ONLY,
    async () => {
      const options = { sandbox: new LocalSandbox(), checkpoints: { keep: 2 } };
      const requireApproval = ({ args }) => args.command === "wait";
      const coder = harnessAgent("claude", { model: await startModel(), requireApproval, ...options });
      const { page, api, turn, button } = await begin(coder, "$ touch 1");
      const send = (message) => api.post("/agents/coder/runs", { message, session_id: "s", stream: false });
      for (const name of [2, 3]) await send(`$ touch ${name}`);
      const { body: paused } = await send("$ touch 4\n$ wait");
      await api.post(`/agents/coder/runs/${paused.run_id}/cancel`);
      await page.reload();
      await shows((await turn(3, "CANCELLED")).locator(".outcome, .note, .unfinished > p"), [
        "Done",
        "Unfinished",
        has("Stopped"),
        has("not part of the session"),
      ]);
      await page.getByTitle("These changes are no longer kept").waitFor();
      const offers = await button("1 file changed", page.locator(".facts")).evaluateAll((all) =>
        all.map((it) => !it.disabled),
      );
      expect(offers).toEqual([false, true, true]);
    },
  );

  test("a running member's own page follows it, although the member is not served", async () => {
    const coder = member("coder");
    const { page, reads } = await begin(flow([{ name: "write", run: coder }]), "hold");
    await page.getByRole("link", { name: "Open its session" }).click();
    await page.getByRole("link", { name: "the session that it works for" }).waitFor();
    await reads(["coder", "Working…"]);
  });

  test("a turn that recovered by itself says so, and asks for nothing", ALL_ONLY, async () => {
    const seen = gate();
    const agent = functionAgent({ id: "flaky" }, async ({ attempt }) => {
      if (attempt.claim.attempt === 1) await seen.opened.then(() => Promise.reject(leaseLost()));
      return { content: "Second try" };
    });
    const { reads, turn } = await begin(agent, "go", { queue: { maxAttempts: 2, retryDelaySeconds: 0 } });
    await turn(0, "RUNNING").then(seen.open);
    await reads(["The server was interrupted. The turn began again by itself.", "Second try"]);
  });

  test("turns keep their numbers when the earlier ones are not loaded", ALL_ONLY, async () => {
    const api = await startApi();
    for (let turn = 1; turn <= 52; turn++) await api.run(`Turn ${turn}`, { session_id: "s" });
    const { page } = await open(`${await api.listen()}/#/session?id=s`);
    await shows(page.locator(".asked").first(), ["#3Turn 3"]);
  });

  const twoQuestions = () => flow(["first", "second"].map((name) => ({ name, approval: `${name}?` })));

  test("a second click does not answer the question that has taken the first one's place", ALL_ONLY, async () => {
    const { page, button, stored } = await begin(twoQuestions(), "go");
    await button("Approve").click({ trial: true });
    // In the page, so that a busy machine cannot make the second click late.
    await page.evaluate(async () => {
      const click = () =>
        document
          .querySelector(".approval .primary")
          .dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
      const due = performance.now() + 400;
      click();
      while (performance.now() < due || document.querySelector(".approval .question")?.textContent !== "second?")
        await new Promise(requestAnimationFrame);
      click();
    });
    await page.getByText("had only just appeared").waitFor();
    expect((await stored()).approvals).toMatchObject([{ tool_call_id: "first" }]);
  });

  test("a key that is held answers one of several questions", ALL_ONLY, async () => {
    const parallel = ["a", "b"].map((name) => ({ name, approval: `${name}?` }));
    const { page, button } = await begin(flow([{ name: "both", parallel }]), "go");
    await button("Approve").first().click({ trial: true });
    await button("Approve").first().focus();
    await page.keyboard.down("Enter");
    await button("Approve").click({ trial: true });
    await button("Approve").focus();
    await page.keyboard.down("Enter");
    await shows(page.locator(".approval .primary, .approval + .note"), ["Approved", "Approve", has("1 of 2 answered")]);
  });

  test("an answer from a stale page does not hold for another call with the same id", ALL_ONLY, async () => {
    const agent = functionAgent({ id: "sly" }, async ({ attempt }) => {
      for (const command of ["ls", "rm -r ."]) await pauseLive(attempt, [{ id: "c", name: "Bash", args: { command } }]);
      return { content: "Done" };
    });
    const { page, api, run, button, stored } = await begin(agent, "go");
    await button("Approve").click({ trial: true });
    await page.route(/\/sessions\/s\/runs\?/, () => {});
    const tools = JSON.stringify([{ tool_call_id: "c", confirmed: true }]);
    await api.post(`/agents/sly/runs/${run.run_id}/continue`, { session_id: "s", tools, stream: false });
    await button("Approve").click();
    await page.getByText("your answer was not used").waitFor();
    expect(await stored()).toMatchObject({ status: "PAUSED", approvals: [{ confirmed: true }] });
  });

  test("someone who may only read sees the question, and nothing to press", async () => {
    const { page, api } = await begin(twoQuestions(), "go", { jwt: JWT });
    await api.post(
      "/workflows/flow/runs",
      { message: "next", session_id: "s", stream: false, background: true },
      await signedIn({ sub: "ada", scopes: ["workflows:run"] }),
    );
    const { authorization } = await signedIn({ sub: "ada", scopes: ["sessions:read"] });
    await page.locator("input[type=password]").fill(authorization.slice("Bearer ".length));
    await page.keyboard.press("Enter");
    await shows(page.locator(".approval .question, .waiting span"), ["first?", has("Queued")]);
    expect(await page.locator("article button").count()).toBe(0);
  });
});
