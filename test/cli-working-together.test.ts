import { describe, expect, onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { eventually, functionAgent, gate, KEY, newDb, sandboxed, scratchDir, startModel } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { startApi } from "./support/http.js";
import { startNode } from "./support/processes.js";
import { startServe } from "./support/replicas.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { CTRL_C, CTRL_D, terminal } from "./support/terminal.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const ASK = "? Which one | red | blue";
const HANGS = { hang: true, text: "Thinking" };

const WAYS = {
  async locally(script) {
    const model = await startModel(script);
    const access = { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl };
    return { model, env: { ...access, DATABASE_URL: await newDatabaseUrl() }, where: "--sandbox local" };
  },
  async remotely(script) {
    const options = { script, questions: true, choices: { mode: ["plan"], effort: ["low"], model: ["big", "small"] } };
    const { agent, model } = await sandboxed("claude", localSandbox(), options);
    const server = new AgentServer({ agents: [agent], logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    return { model, env: {}, where: `--url ${url}` };
  },
};

async function user(way, script?) {
  const { model, env, where } = await WAYS[way](script);
  const start = (...args) => startNode("dist/cli/main.js", args, { ...env, HOME: scratchDir() });
  const anywhere = (...args) => start(...args, ...where.split(" "));
  return {
    model,
    anywhere,
    turnhold: (...args) => anywhere(...args, "--session", "s1"),
    atTerminal: (args) => terminal(`${args} ${where} --session s1`, env),
    /** Runs the `turnhold continue` line that was printed, with another answer. */
    goOn: ({ stderr }, ...answer) =>
      start(.../: turnhold (continue .*?) --a(?:pprove|nswer)/.exec(stderr)[1].split(" "), ...answer).exited,
  };
}

/** The reply to this prompt waits for the test, and is by default that of the default script. */
function holding(held, reply?) {
  const [asked, release] = [gate(), gate()];
  const script = ({ prompt, toolResults }) => {
    if (prompt !== held || toolResults.length > 0) return undefined;
    asked.open();
    return release.opened.then(() => reply);
  };
  return { script, asked: asked.opened, release: release.open };
}

test.runIf(process.platform === "linux")(
  "output never garbles a line that is being typed, and a message that cannot steer is the next turn",
  async () => {
    const db = newDb();
    const [typed, shown] = [gate(), gate()];
    const agent = functionAgent({ id: "talker", db }, async ({ prompt, emit }) => {
      if (prompt !== "go") return { content: `Heard ${prompt.length}` };
      await emit({ type: "text", text: "Half" });
      await typed.opened;
      for (const text of ["One ", "line\nAnother", " line\nHeld"]) await emit({ type: "text", text });
      await shown.opened;
      return { content: "" };
    });
    const url = await (await startApi({ db, agents: [agent] })).listen();
    const { shows, answer, type, rows, exited } = terminal(`chat --agent talker --url ${url}`, {}, 20);
    await answer("you> ", "go\r");
    await answer("Half", "this line wraps round");
    await shows("round");
    typed.open();
    const expected = ["you> go", "Half", "One line", "Another line", "steer> this line wra", "ps round"];
    await eventually(() => expect(rows().slice(-6)).toEqual(expected));
    type("\r");
    await shows("a turn of its own");
    shown.open();
    await shows("Heard 21");
    await answer("you> ", CTRL_D);
    expect([await exited, rows()]).toEqual([0, expect.arrayContaining([...expected, "Held"])]);
  },
);

describeLocal("working with a running agent", () => {
  describe.each(Object.keys(WAYS))("%s", (way) => {
    test("chat steers a turn, queues the next, and has a plan revised and approved", onceOn("locally"), async () => {
      const { script, asked, release } = holding("$ true");
      const { atTerminal, model } = await user(way, script);
      const { shows, answer, type, rows, exited } = atTerminal("chat");
      await answer("you> ", "$ true\r");
      await asked;
      type("use pnpm\r/effort low\r/model small\r/plan $ touch made\r");
      await eventually(() => expect(rows().join()).toMatch(/Queued.*Sent|Sent.*Queued/));
      release();
      await shows("The agent has read: use pnpm");
      await answer("Carry out this plan?", "\r");
      await answer("Carry out this plan?", "be brief\r");
      await answer("Carry out this plan?", "y: go on\r");
      await shows("A made");
      await answer("you> ", CTRL_D);
      expect(await exited).toBe(0);
      expect(rows().filter((row) => row.startsWith("[session"))).toHaveLength(2);
      expect(model.requests.at(-1).body).toMatchObject({ model: "small" });
      expect(model.requests.at(-1).raw).toMatch(/use pnpm.*be brief.*go on/s);
    });

    test("chat follows a message that an interrupted turn never read", ALL_ONLY, async () => {
      const { atTerminal } = await user(way, ({ prompt }) => (prompt === "hang" ? HANGS : undefined));
      const { shows, answer, exited } = atTerminal("chat");
      await answer("you> ", "hang\r");
      await answer("Thinking", "$ touch late\r");
      await answer("Sent.", CTRL_C);
      await shows("came too late: $ touch late");
      await shows("A late");
      await answer("you> ", CTRL_D);
      expect(await exited).toBe(0);
    });

    test("another terminal steers a turn, cancels one, and is shown a late message's", ALL_ONLY, async () => {
      const { script, asked, release } = holding("$ true");
      const { turnhold, anywhere } = await user(way, (request) =>
        request.prompt === "hang" ? HANGS : script(request),
      );
      const first = turnhold("run", "$ true", "--json");
      await asked;
      expect(await turnhold("steer", "current", "use", "pnpm").exited).toMatchObject({ code: 0, stdout: "" });
      release();
      const { run_id, events } = JSON.parse((await first.exited).stdout);
      expect(events).toContainEqual(expect.objectContaining({ name: "RunSteered" }));
      const [late, ended] = await Promise.all([
        anywhere("steer", run_id, "one more").exited,
        turnhold("interrupt", "1").exited,
      ]);
      expect(late).toMatchObject({ code: 0, stdout: expect.stringContaining("one more") });
      expect(ended).toMatchObject({ code: 1, stderr: expect.stringContaining("had ended as COMPLETED") });
      const [command, code] = way === "locally" ? ["interrupt", 4] : ["cancel", 130];
      const hanging = turnhold("run", "hang");
      await hanging.printed(/Thinking/);
      expect([(await turnhold(command, "current").exited).code, (await hanging.exited).code]).toEqual([0, code]);
    });
  });

  test.for(["chat", `run '${ASK}'`])(
    "in %s, neither what was typed ahead nor an empty line answers a question",
    ALL_ONLY,
    async (command) => {
      const { script, asked, release } = holding(ASK);
      const { atTerminal, model } = await user("remotely", script);
      const { shows, answer, type, exited } = atTerminal(command);
      if (command === "chat") await answer("you> ", `${ASK}\r`);
      await asked;
      type("1111");
      await shows("1111");
      release();
      await shows("2. blue");
      if (command === "chat") await answer("First finish or clear", "\x15");
      await answer("Answer (", "\r");
      await answer("Answer (", "3\r");
      await shows("There is no option 3");
      await answer("Answer (", "2\r");
      if (command === "chat") await shows("[session").then(() => answer("you> ", CTRL_D));
      expect(await exited).toBe(0);
      expect(model.requests.at(-1).toolResults).toEqual([expect.stringMatching(/^(?!.*(1111|\bred\b)).*blue/s)]);
    },
  );

  test("a pipe's next line is no answer to a server's question, and neither is --approve", ALL_ONLY, async () => {
    const { turnhold, goOn } = await user("remotely");
    const chat = turnhold("chat");
    chat.child.stdin.end(`${ASK}\n1\n`);
    const paused = await chat.exited;
    expect(paused).toMatchObject({ code: 1, stderr: expect.stringMatching(/2\. blue.*--answer <answer>/s) });
    expect(await goOn(paused, "--approve")).toMatchObject({ code: 1, stderr: expect.stringContaining("one --answer") });
    expect(await goOn(paused, "--answer", "2")).toMatchObject({ code: 0, stdout: expect.stringContaining("blue") });
  });

  test("a question that Ctrl-D leaves is answered later, with or without a terminal", ALL_ONLY, async () => {
    const { atTerminal, turnhold } = await user("locally");
    for (const command of [`run '${ASK}'`, "continue"]) {
      const { answer, exited } = atTerminal(command);
      await answer("Answer (", CTRL_D);
      expect(await exited).toBe(3);
    }
    expect(await turnhold("continue", "--answer", "green").exited).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("green"),
    });
  });

  test("with no terminal, the CLI's own agent cannot ask, and takes the run's choices", ALL_ONLY, async () => {
    const { turnhold, model } = await user("locally");
    expect((await turnhold("run", "hi", "--instructions", "Speak French.", "--effort", "low").exited).code).toBe(0);
    const { body, raw } = model.requests[0];
    expect(body.tools.map(({ name }) => name)).not.toContain("AskUserQuestion");
    expect(raw).toMatch(/Speak French\..*"effort":"low"/s);
  });

  test("with no terminal, the printed line has a plan revised, and carries it out unasked", ALL_ONLY, async () => {
    const { turnhold, goOn } = await user("locally");
    const planned = await turnhold("run", "$ touch made", "--plan").exited;
    expect([planned.code, planned.stdout.match(/touch made/g).length]).toEqual([3, 1]);
    const revised = await goOn(planned, "--deny", "be brief");
    expect(revised).toMatchObject({ code: 3, stdout: expect.stringContaining("be brief") });
    expect(await goOn(revised, "--approve")).toMatchObject({ code: 0, stderr: expect.stringContaining("A made") });
  });

  test(
    "turnhold serve offers plans and the models that it names, and a rejected plan exits with 5",
    ALL_ONLY,
    async () => {
      const env = { DATABASE_URL: await newDatabaseUrl() };
      const { url } = await startServe(
        ["serve", "--sandbox", "local", "--model", "codex=a", "--model", "codex=b"],
        env,
      );
      const turnhold = (...args) => startNode("dist/cli/main.js", args, env).exited;
      const [agents, planned, refused] = await Promise.all([
        fetch(`${url}/agents`).then((response) => response.json()),
        turnhold(..."run hi --session s1 --agent codex --plan --model b --max-tokens 900000 --json".split(" ")),
        turnhold("run", "hi", "--agent", "codex", "--model", "c", "--url", url),
      ]);
      expect(agents.map(({ choices }) => choices.model)).toEqual([undefined, ["a", "b"]]);
      expect(JSON.parse(planned.stdout).choices).toEqual({ mode: "plan", model: "b", max_tokens: 900_000 });
      expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/^invalid_request.*model/) });
      expect(await turnhold("continue", "--session", "s1", "--deny")).toMatchObject({
        code: 5,
        stdout: "",
        stderr: expect.stringContaining("The plan was rejected"),
      });
    },
  );
});
