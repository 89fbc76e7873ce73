import { chmodSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { readStream } from "../src/checkpoint/format/stream.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { collect, completed, HARNESSES, KEY, sandboxed, scratchDir } from "./support/agents.js";
import { replies } from "./support/harness-rig.js";
import { approveAll } from "./support/providers.js";
import { describeAllSandboxes, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const MiB = 2 ** 20;
const COLD = { warmComputerSeconds: 0 };
const printed = (run) => completed(run).tools.at(-1).result.trim().split(/\s+/).join(" ");
const risky = ({ args }) => String(args.command).includes("risky");
const NPM_CACHE = "mkdir -p ~/.npm/_cacache; cd ~/.npm/_cacache";

/** The names and data of all the session's checkpoints, as text. */
async function storedText(db) {
  const checkpoints = new Checkpoints(await db.open(), {});
  const { signal } = new AbortController();
  let text = "";
  for (const { id } of await db.sql("SELECT id FROM checkpoints")) {
    const checkpoint = await checkpoints.open(id, { sessionId: "s1" }, signal);
    for await (const record of readStream(checkpoints.read(checkpoint, signal))) text += record.objects?.join("") ?? "";
  }
  return text;
}

describeAllSandboxes("a new computer", (makeSandbox) => {
  test("has the HOME that the set-up left, and the /tmp of the turn that paused", onceOn("local"), async () => {
    const go = [{ shell: "echo draft > /tmp/note" }, { shell: "cat /tmp/note ~/.cache/tool # risky" }];
    const { agent, run } = await sandboxed("claude", makeSandbox(), {
      script: replies({ go }),
      requireApproval: risky,
    });
    const paused = await run("go", {
      workspace: { setup: "mkdir -p ~/.cache; echo x > ~/.cache/tool; rm -rf /tmp/*" },
    });
    expect(paused.status).toBe("PAUSED");
    expect(printed(await agent.continue(paused.runId, approveAll(paused)))).toBe("draft x");
  });
});

describeLocal("HOME", () => {
  test.each(HARNESSES)("lasts over a cold turn of %s, and is in no diff or listing", onceOn("codex"), async (kind) => {
    const { agent, turn } = await sandboxed(kind, localSandbox(), COLD);
    const first = await turn("$ echo kept > ~/note; touch a /tmp/scratch");
    expect(printed(await turn("$ cat ~/note; test -e /tmp/scratch || echo gone"))).toBe("kept gone");
    const session = agent.session("s1");
    const paths = (files) => files.map(({ path }) => path);
    expect([first.changedFiles, await collect(session.list("", { recursive: true }))].map(paths)).toEqual([
      ["a"],
      ["a"],
    ]);
    expect(await session.diff().text()).not.toContain("note");
  });

  test.each(HARNESSES)("that was left shut or littered does not keep %s from its next turn", ALL_ONLY, async (kind) => {
    const { turn } = await sandboxed(kind, localSandbox(), COLD);
    await turn("$ cd; echo kept > note; touch .claude .codex .cache .config; mkdir .claude.json; chmod 000 .");
    expect(printed(await turn("$ chmod 755 ~; cat ~/note"))).toContain("kept");
  });

  test(
    "follows an upload, a failed turn, a fork and a rewind, and outlasts retention and collection",
    ALL_ONLY,
    async () => {
      const script = ({ prompt, toolResults }) =>
        prompt.includes("lost") && toolResults.length > 0 ? { status: 400 } : undefined;
      const { agent, db, run, turn } = await sandboxed("claude", localSandbox(), { script, checkpoints: { keep: 3 } });
      const session = agent.session("s1");
      await turn("$ echo one >> ~/log", { workspace: { setup: "echo setup > ~/log" } });
      const two = await turn("$ echo two >> ~/log");
      await agent.coordinator.retireComputer("s1");
      completed(await session.upload([{ path: "u", content: "u" }]));
      expect((await run("$ echo lost >> ~/log")).status).toBe("ERROR");
      expect(printed(await turn("$ echo three >> ~/log; cat ~/log"))).toBe("setup one two three");

      await session.fork({ sessionId: "fork", at: two.runId });
      completed(await session.rewind("start"));
      expect(printed(await turn("$ cat ~/log"))).toBe("setup");
      await agent.deleteSessions({ sessionId: "s1" });
      expect(await checkCheckpoints(new Checkpoints(await db.open(), {}))).toMatchObject({ sessions: 1, problems: [] });
      expect(printed(await turn("$ cat ~/log", { sessionId: "fork" }))).toBe("setup one two");
    },
  );

  test("and /tmp use none of the workspace's limits", ALL_ONLY, async () => {
    const fill = (dir) => `head -c 3M /dev/urandom > ${dir}/big; mkdir ${dir}/d; (cd ${dir}/d; touch $(seq 200))`;
    const go = [{ shell: `${fill("~")}; ${fill("/tmp")}` }, { shell: "cat ~/big /tmp/big | wc -c # risky" }];
    const { agent, run } = await sandboxed("claude", localSandbox(), {
      script: replies({ go }),
      requireApproval: risky,
      checkpoints: { maxBytes: 2 * MiB, maxEntries: 100 },
    });
    const paused = await run("go");
    expect(printed(await agent.continue(paused.runId, approveAll(paused)))).toBe(`${6 * MiB}`);
  });

  test.each([
    ["homeBytes", { homeBytes: 2 * MiB }, {}, "workspace_full"],
    ["checkpoints.maxHomeBytes", {}, { maxHomeBytes: 2 * MiB }, "checkpoint_too_large"],
    ["checkpoints.maxHomeEntries", {}, { maxHomeEntries: 100 }, "checkpoint_too_large"],
  ])(
    "past %s gives up a package cache and keeps the turn, but fails over other files",
    ALL_ONLY,
    async (option, size, checkpoints, code) => {
      const { run, turn } = await sandboxed("claude", localSandbox(size), { checkpoints });
      const fill = "touch $(seq 200); head -c 3M /dev/urandom > big";
      const { metadata } = await turn(`$ echo work > report; echo tool > ~/tool; ${NPM_CACHE}; ${fill}`);
      expect(metadata.warnings).toEqual([expect.stringMatching(`emptied \\(~/.npm/_cacache\\).*${option}`)]);
      expect((await run(`$ (${NPM_CACHE}; echo small > f); cd; ${fill}`)).error).toMatchObject({
        code,
        message: expect.stringContaining(option),
      });
      expect(printed(await turn("$ cat report ~/tool; ls ~/.npm/_cacache"))).toBe("work tool");
    },
  );

  test("keeps a package cache that fits, and never empties one through a link", ALL_ONLY, async () => {
    const { turn } = await sandboxed("claude", localSandbox({ homeBytes: 2 * MiB }), COLD);
    await turn(`$ mkdir -p pip; echo mine > pip/f; ln -s /workspace ~/.cache; ${NPM_CACHE}; echo cached > f`);
    expect(printed(await turn("$ cat ~/.npm/_cacache/f; head -c 1900K /dev/urandom > ~/big"))).toBe("cached");
    expect(printed(await turn("$ cat pip/f; ls ~/.npm/_cacache"))).toBe("mine");
  });

  test("that a set-up fills is named if that fails, and loses its cache if it does not", ALL_ONLY, async () => {
    const { run, turn } = await sandboxed("claude", localSandbox({ homeBytes: 2 * MiB }));
    const setup = `${NPM_CACHE}; head -c 3M /dev/urandom > big`;
    expect((await run("hello", { workspace: { setup } })).error).toMatchObject({
      code: "setup_failed",
      message: expect.stringMatching(/homeBytes.*No space left/s),
    });
    const done = await turn("$ ls ~/.npm/_cacache | wc -l", { workspace: { setup: `${setup}; true` } });
    expect([printed(done), done.metadata.warnings]).toEqual(["0", [expect.stringContaining("homeBytes")]]);
  });

  test("passes from one computer to another, and names its option if it does not fit", async () => {
    const create = (options) => localSandbox(options).create({ sessionId: crypto.randomUUID() });
    await using from = await create({});
    await using to = await create({});
    await using small = await create({ homeBytes: MiB });
    await from.exec("echo kept > ~/note; head -c 2M /dev/urandom > ~/big; touch /tmp/theirs");
    await to.exec("touch ~/old /tmp/mine");
    const checkpoint = await buffer(from.capture());
    await to.restore(checkpoint);
    expect((await to.exec("cat ~/note; ls ~ /tmp")).stdout).toBe("kept\n/home/agent:\nbig\nnote\n\n/tmp:\nmine\n");
    await expect(small.restore(checkpoint)).rejects.toMatchObject({
      code: "workspace_full",
      message: expect.stringContaining("homeBytes"),
    });
  });
});

describeLocal("a pause", () => {
  test("holds no key, and leaves alone what the sandbox has mounted in /tmp", async () => {
    const shown = scratchDir();
    chmodSync(shown, 0o755);
    writeFileSync(`${shown}/f`, "of-the-host");
    const go = [{ shell: "echo mine > /tmp/note" }, { shell: `cat /tmp/note ${shown}/f # risky` }];
    const { agent, db, run } = await sandboxed("claude", localSandbox({ readOnlyPaths: [shown] }), {
      script: replies({ go }),
      requireApproval: risky,
    });
    const paused = await run("go");
    expect(await storedText(db)).not.toMatch(new RegExp(`of-the-host|${KEY}`));
    expect(printed(await agent.continue(paused.runId, approveAll(paused)))).toBe("mine of-the-host");
  });
});

describeLocal("on a cold turn", () => {
  test("Claude has its plan", async () => {
    const script = ({ prompt, raw, toolResults }) => {
      const [file_path] = /\/runtime\/claude\/plans\/[\w-]+\.md/.exec(raw) ?? [];
      if (toolResults.length > 0) return undefined;
      return prompt === "plan"
        ? { tool: "Write", args: { file_path, content: "First, measure." } }
        : { tool: "Read", args: { file_path } };
    };
    const { turn, model } = await sandboxed("claude", localSandbox(), { ...COLD, script, permissionMode: "plan" });
    await turn("plan");
    expect(printed(await turn("read"))).toContain("First, measure.");
    expect(new Set(model.requests.at(-1).raw.match(/claude\/plans\/[\w-]+\.md/g)).size).toBe(1);
  });

  test("Claude has what a hook exported when the conversation began", ALL_ONLY, async () => {
    const hooks = [{ type: "command", command: "echo export TOOLCHAIN=nightly >> $CLAUDE_ENV_FILE" }];
    const settings = JSON.stringify({ hooks: { SessionStart: [{ matcher: "startup", hooks }] } });
    const { turn } = await sandboxed("claude", localSandbox(), COLD);
    const setup = `mkdir ~/.claude; echo '${settings}' > ~/.claude/settings.json`;
    expect(printed(await turn("$ echo $TOOLCHAIN", { workspace: { setup } }))).toBe("nightly");
    expect(printed(await turn("$ echo $TOOLCHAIN"))).toBe("nightly");
  });

  test("a subagent of Claude's has its memory", ALL_ONLY, async () => {
    const file_path = "/runtime/claude/agent-memory/scribe/MEMORY.md";
    const ask = (prompt) => [
      { tool: "Agent", args: { subagent_type: "scribe", description: "Scribe", prompt, run_in_background: false } },
    ];
    const script = replies({
      one: ask("learn"),
      learn: [{ tool: "Write", args: { file_path, content: "Tabs, not spaces." } }],
      two: ask("recall"),
    });
    const sandbox = localSandbox({ env: { CLAUDE_CODE_DISABLE_AUTO_MEMORY: "0" } });
    const { turn, model } = await sandboxed("claude", sandbox, { ...COLD, script });
    const definition = "---\nname: scribe\ndescription: Remembers\nmemory: user\n---\nRemember.";
    await turn("one", {
      workspace: { setup: `mkdir -p ~/.claude/agents; echo '${definition}' > ~/.claude/agents/scribe.md` },
    });
    await turn("two");
    expect(model.requests.find(({ prompt }) => prompt === "recall").raw).toContain("Tabs, not spaces.");
  });

  test("Claude has its tasks", ALL_ONLY, async () => {
    const script = replies({
      add: [{ tool: "TaskCreate", args: { subject: "Mend the fence", description: "Soon" } }],
      list: [{ tool: "TaskList", args: {} }],
    });
    const { turn } = await sandboxed("claude", localSandbox(), { ...COLD, script, tools: ["TaskCreate", "TaskList"] });
    await turn("add");
    expect(printed(await turn("list"))).toContain("Mend the fence");
  });
});
