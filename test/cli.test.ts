import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { guestBundlePath } from "../src/core/folders.js";
import { versionLabels } from "../src/sandbox/docker/image.js";
import { KEY, newDb, scratchDir, startModel } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { listen } from "./support/listen.js";
import { folderForPostgres } from "./support/memory-folder.js";
import { startNode } from "./support/processes.js";
import { describeDocker, describeLocal, testEngine } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

/** A user with a data folder of their own, and no Docker engine unless the test gives one. */
function user(env = {}) {
  const HOME = scratchDir();
  const XDG_DATA_HOME = scratchDir(folderForPostgres(2 ** 30));
  const all = { HOME, XDG_DATA_HOME, DOCKER_HOST: `unix://${HOME}/no-engine.sock`, ...env };
  const start = (...args) => startNode("dist/cli/main.js", args, all, HOME);
  return { HOME, start, turnhold: (...args) => start(...args).exited };
}

const withKeys = (model) => ({
  ANTHROPIC_API_KEY: KEY,
  ANTHROPIC_BASE_URL: model.anthropicUrl,
  OPENAI_API_KEY: KEY,
  OPENAI_BASE_URL: model.openaiUrl,
});

function expectDemoPassed({ code, stdout }) {
  expect(stdout).toMatch(/Claude Code.*Codex.*Every check passed/s);
  expect(stdout.match(/(cold|warm|cancelled)(?= +[\d.]+ m?s)/g)).toEqual(
    Array(2).fill(["cold", "warm", "cold", "cancelled", "cold"]).flat(),
  );
  expect(code).toBe(0);
}

describeDocker("with an engine", () => {
  test("the demo takes Docker, and passes with both harnesses", async () => {
    const { host, image } = testEngine();
    const result = await user({ DOCKER_HOST: host }).turnhold("demo", "--image", image);
    expect(result.stderr).toContain("Sandbox: Docker");
    expectDemoPassed(result);
  });
});

describeLocal("with an engine that answers, but cannot create a container", () => {
  async function brokenEngine() {
    const info = { ID: "", Name: "", DockerRootDir: "", OSType: "linux", Architecture: "x86_64", NCPU: 1, MemTotal: 1 };
    const Labels = versionLabels(readFileSync(guestBundlePath()));
    const answers = {
      version: { Version: "20.10", ApiVersion: "1.41" },
      info,
      "local/json": { Id: "a", Architecture: "amd64", Config: { Labels } },
    };
    const server = createServer(({ url }, reply) => {
      const answer = Object.entries(answers).find(([ending]) => url.endsWith(ending))?.[1];
      reply.writeHead(answer ? 200 : 500, { "content-type": "application/json" });
      reply.end(JSON.stringify(answer ?? { message: "no cgroups" }));
    });
    return user({ DOCKER_HOST: `tcp://127.0.0.1:${await listen(server)}` });
  }

  test("run takes the local sandbox, and says why", async () => {
    const { code, stderr } = await (await brokenEngine()).turnhold("run", "$ true");
    expect(stderr).toMatch(/Docker cannot run computers.*create a computer: no cgroups.*Sandbox: local/s);
    expect(code).toBe(0);
  });

  test("--sandbox docker fails, and takes no other", ALL_ONLY, async () => {
    const { code, stderr } = await (await brokenEngine()).turnhold("run", "$ true", "--sandbox", "docker");
    expect([code === 0, stderr.includes("Sandbox: local")]).toEqual([false, false]);
  });
});

describeLocal("with no engine", () => {
  test("the demo takes the local sandbox, says so, and passes with both harnesses", ALL_ONLY, async () => {
    const result = await user().turnhold("demo");
    expect(result.stderr).toContain("Sandbox: local");
    expectDemoPassed(result);
  });

  test("without a key, run says how to set one and labels its answers, in JSON too", ALL_ONLY, async () => {
    const { turnhold, start } = user();
    const first = await turnhold("run", "$ echo one > a.txt", "--session", "s1", "--agent", "codex");
    expect(first).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\[scripted\]/),
      stderr: expect.stringContaining("set OPENAI_API_KEY"),
    });

    const piped = start("run", "--session", "s1", "--json");
    piped.child.stdin.end("$ cat a.txt");
    expect(JSON.parse((await piped.exited).stdout)).toMatchObject({
      agent_id: "codex",
      session_id: "s1",
      status: "COMPLETED",
      input: { input_content: "$ cat a.txt" },
      content: expect.stringContaining("one"),
      tools: [{ tool_call_error: false, result: "one\n" }],
      messages: ["user", "assistant", "tool", "assistant"].map((role) => ({ role })),
      metadata: { scripted: true, sandbox: { resumed: false, generation: 2 } },
    });
    expect((await turnhold("sessions")).stdout).toMatch(/s1 +codex +- +2 /);
    expect(await turnhold("check")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/2 checkpoints of 1 session.*no problems/),
    });
    expect(await turnhold("run", "hi", "--session", "s1", "--agent", "claude")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('belongs to the agent "codex"'),
    });
  });

  test("with a key, run streams text and tool calls, and Ctrl-C keeps the work so far", async () => {
    const model = await startModel(({ prompt, toolResults }) =>
      prompt.endsWith("rm a.txt") && toolResults.length > 0
        ? { hang: true, text: "Thinking\x1b]0;title\x07 hard" }
        : undefined,
    );
    const { turnhold, start } = user(withKeys(model));
    await turnhold("run", "$ echo kept > a.txt", "--session", "s1");
    const { child, printed, exited } = start("run", "$ rm a.txt", "--session", "s1");
    await printed(/hard/);
    // As a terminal does it, to the whole group, and as npm then does again.
    process.kill(-child.pid, "SIGINT");
    child.kill("SIGINT");
    const result = await exited;
    expect(result).toMatchObject({
      code: 4,
      stdout: "Thinking]0;title hard\n",
      stderr: expect.stringMatching(/> Bash: rm a\.txt.*again to discard.*D a\.txt.*Interrupted/s),
    });
    expect(result.stderr).not.toContain("No key");
    expect((await turnhold("sessions", "files", "s1")).stdout).toBe("");
    await turnhold(.../To discard it: turnhold (.*)/.exec(result.stderr)[1].split(" "));
    expect((await turnhold("run", "$ cat a.txt", "--session", "s1")).stdout).toContain("kept");
  });

  test("chat runs a turn for each line, warm after the first", async () => {
    const { child, exited } = user().start("chat", "--session", "c");
    child.stdin.end("$ echo hi > a\n\n$ cat a\n");
    expect(await exited).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/\nhi\n$/),
      stderr: expect.stringMatching(/c, cold.*c, warm/s),
    });
  });

  test("a refused key ends run with the cause, and check finds a damaged pack", ALL_ONLY, async () => {
    const model = await startModel(({ prompt }) => (prompt === "refuse" ? { status: 401 } : undefined));
    const url = await newDatabaseUrl();
    const { turnhold } = user({ ...withKeys(model), DATABASE_URL: url });
    expect(await turnhold("run", "refuse")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/model_unauthorized.*401/),
    });
    await turnhold("run", "hello", "--session", "s1");
    await newDb({ url, schema: "turnhold" }).sql("DELETE FROM pack_bytes");
    expect(await turnhold("check")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Session s1, recovery point"),
    });
  });
});

test("--sandbox none works in the current folder, and says that nothing is rolled back", async () => {
  const model = await startModel(({ toolResults }) =>
    toolResults.length === 0 ? { tool: "Write", args: { file_path: join(HOME, "a.txt"), content: "here" } } : undefined,
  );
  const { turnhold, HOME } = user(withKeys(model));
  expect(await turnhold("run", "write it", "--sandbox", "none")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("nothing is rolled back"),
  });
  expect(readFileSync(join(HOME, "a.txt"), "utf8")).toBe("here");
});

test("a piped message that is not UTF-8 is refused, not garbled", async () => {
  const { child, exited } = user().start("run");
  child.stdin.end(Buffer.from("café", "latin1"));
  expect(await exited).toMatchObject({ code: 1, stderr: expect.stringContaining("not UTF-8") });
});

test.each([
  [["run", "hi", "--sandbox", "docker"], /sandbox_unavailable.*no-engine\.sock/],
  [["run", "hi", "--sandbox", "chroot"], /docker, local, none/],
  [["run", " "], /no message/],
  [["run", "hi", "--attach", "nope.png"], /nope\.png does not exist/],
  [["continue", "--session", "s1"], /--approve, or --deny/],
  [["chat", "--warm-seconds", "soon"], /whole number/],
  [["demo", "--sandbox", "none"], /docker, local/],
  [["check", "--session", "nope"], /no session "nope"/],
  [["image", "build", "--apt", "jq;reboot"], /not a Debian package/],
  [["migrate", "--data-dir", "/etc/passwd"], /ENOTDIR.*data folder/],
  [["migrate", "--data-dir", "/proc/x"], /ENOENT.*data folder/],
  [["check", "--data-dir", "mistyped"], /no database in \S+mistyped/],
  [["sessions", "s1"], /unexpected 's1'.*list, show/],
  [["sessions", "export", "s1", "out.zip"], /Name a \.tar\.gz, or a folder/],
  [["frobnicate"], /unknown command/],
])(
  "turnhold %j is refused with the reason and no stack trace",
  onceOn("chroot", "nope png", "frobnicate"),
  async (args, reason) => {
    const { code, stdout, stderr } = await user().turnhold(...args);
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(reason) });
    expect(stderr).not.toMatch(/^\s+at /m);
  },
);
