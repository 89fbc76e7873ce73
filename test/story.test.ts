// One user's day, through each of the three ways in: a repository, a screenshot, packages, an approval, the diff, and
// another way from two turns back.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { HARNESSES, harnessAgent, KEY, newDb, scratchDir, startModel } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { git, newRepository, serveRepository } from "./support/git.js";
import { mediaIn, png } from "./support/media.js";
import { startPackageSite } from "./support/package-site.js";
import { startNode } from "./support/processes.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

needsPrograms("git", "openssl");

const TOKEN = "made-up-git-token";

const APP = {
  ".gitignore": "node_modules\n",
  "package.json": JSON.stringify({ scripts: { test: "cmp node_modules/greeting/hello greeting.txt && echo passed" } }),
  "greeting.txt": "helo\n",
  "legacy.txt": "old\n",
};

function coder({ kind, model, allow }) {
  return harnessAgent(kind, {
    model,
    db: newDb(),
    sandbox: localSandbox({ network: { allow } }),
    workspaces: { allowRepository: () => true, gitToken: () => TOKEN },
    requireApproval: ({ args }) => String(args.command).includes("unlink"),
  });
}

function library(setting) {
  const agent = coder(setting);
  const told = ({ status, runId, content }) => ({ status, runId, content });
  return {
    begin: async (message, repository, image) =>
      told(await agent.run(message, { sessionId: "s1", workspace: { repository }, images: [image] })),
    async approve(message) {
      const { runId, pendingApprovals } = await agent.run(message, { sessionId: "s1" });
      return told(await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: true }]));
    },
    turn: async (message, sessionId) => told(await agent.run(message, { sessionId })),
    diff: () => agent.session("s1").diff().bytes(),
    fork: (at) => agent.session("s1").fork({ at, sessionId: "s2" }),
    rewind: (to) => agent.session("s1").rewind(to),
  };
}

async function http(setting) {
  const server = new AgentServer({ agents: [coder(setting)], logger: false });
  const { url } = await server.listen({ port: 0 });
  onTestFinished(() => server.close());
  const post = (path, body) =>
    fetch(url + path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
  const form = async (path, fields) => {
    const body = new FormData();
    for (const [name, value] of Object.entries({ stream: false, session_id: "s1", ...fields })) body.set(name, value);
    const run = await (await fetch(`${url}/agents/coder/runs${path}`, { method: "POST", body })).json();
    return { ...run, runId: run.run_id };
  };
  return {
    begin: (message, repository, image) =>
      form("", { message, workspace: JSON.stringify({ repository }), files: new File([image], "Screen Shot.png") }),
    async approve(message) {
      const { runId, tools } = await form("", { message });
      return form(`/${runId}/continue`, { tools: JSON.stringify(tools.map((tool) => ({ ...tool, confirmed: true }))) });
    },
    turn: (message, session_id) => form("", { message, session_id }),
    diff: async () => Buffer.from(await (await fetch(`${url}/filesystem/diff?session_id=s1`)).arrayBuffer()),
    fork: (at) => post("/sessions/s1/fork", { at, session_id: "s2" }),
    rewind: (to) => post("/sessions/s1/rewind", { to }),
  };
}

async function cli({ kind, model, allow, url }) {
  const HOME = scratchDir();
  const env = {
    ...{
      HOME,
      DATABASE_URL: await newDatabaseUrl(),
      DOCKER_HOST: `unix://${HOME}/no-engine.sock`,
      TURNHOLD_GIT_TOKEN: TOKEN,
      TURNHOLD_GIT_TOKEN_URL: url,
    },
    ...{
      ANTHROPIC_API_KEY: KEY,
      ANTHROPIC_BASE_URL: model.anthropicUrl,
      OPENAI_API_KEY: KEY,
      OPENAI_BASE_URL: model.openaiUrl,
    },
  };
  const turnhold = (args, input = "") => {
    const { child, exited } = startNode("dist/cli/main.js", args, env, HOME);
    child.stdin.end(input);
    return exited;
  };
  const json = async (...args) => {
    const { stdout, stderr } = await turnhold([...args, "--json"]);
    expect(stdout, stderr).not.toBe("");
    const run = JSON.parse(stdout);
    return { ...run, runId: run.run_id };
  };
  const s1 = ["--session", "s1"];
  return {
    begin(message, repository, image) {
      writeFileSync(join(HOME, "shot.png"), image);
      return json(
        "run",
        message,
        ...s1,
        "--agent",
        kind,
        "--repo",
        repository,
        "--attach",
        "shot.png",
        "--allow-host",
        allow[0],
      );
    },
    async approve(message) {
      if (kind === "claude") {
        expect(await turnhold(["run", message, ...s1, "--require-approval", "Bash"])).toMatchObject({ code: 3 });
        return json("continue", ...s1, "--approve");
      }
      const { code, stdout, stderr } = await turnhold(
        ["chat", ...s1, "--require-approval", "exec_*"],
        `${message}\ny\n`,
      );
      expect(stderr).toMatch(/wants to call "exec_command".*unlink.*D legacy\.txt/s);
      return { status: code === 0 ? "COMPLETED" : stderr, content: stdout };
    },
    turn: (message, session) => json("run", message, "--session", session),
    diff: async () => (await turnhold(["sessions", "diff", "s1"])).stdout,
    fork: (at) => turnhold(["sessions", "fork", "s1", "s2", "--at", at]),
    rewind: (to) => turnhold(["sessions", "rewind", "s1", to]),
  };
}

describeLocal("a user's story", () => {
  describe.for(HARNESSES)("with %s", (kind) => {
    // The CLI's commands are the same for each harness, and its story takes as long as the other two together.
    const ways = kind === "claude" ? { library, http, cli } : { library, http };
    test.for(Object.entries(ways))("holds through %s", ALL_ONLY, async ([, open]) => {
      const repository = newRepository(APP);
      const [{ url }, site, model] = await Promise.all([
        serveRepository(repository, TOKEN),
        startPackageSite(),
        startModel(),
      ]);
      const user = await open({ kind, model, allow: site.allow, url });
      const ok = (text) => ({ status: "COMPLETED", content: expect.stringContaining(text) });

      const screenshot = png();
      const install = `$ npm install greeting --no-save --no-audit --no-update-notifier --registry ${site.plain} > /dev/null; npm test -s || true`;
      const first = await user.begin(install, url, screenshot);
      expect(first).toMatchObject(ok("differ"));
      expect(mediaIn(model.requests[0])).toEqual([{ type: "image/png", bytes: screenshot }]);
      expect(await user.approve("$ unlink legacy.txt && echo removed")).toMatchObject(ok("removed"));
      expect(await user.turn("$ echo hello > greeting.txt; npm test -s", "s1")).toMatchObject(ok("passed"));

      const clone = scratchDir();
      git(clone, ["clone", "-q", repository, "."]);
      git(clone, ["apply"], await user.diff());
      expect(readdirSync(clone).sort()).toEqual([".git", ".gitignore", "greeting.txt", "package.json"]);
      expect(readFileSync(join(clone, "greeting.txt"), "utf8")).toBe("hello\n");

      await user.fork(first.runId);
      await user.rewind(first.runId);
      const another = "$ cat legacy.txt greeting.txt node_modules/greeting/hello; ls .turnhold/uploads/*/*.png | wc -l";
      for (const session of ["s2", "s1"]) {
        expect(await user.turn(another, session)).toMatchObject(ok("old\nhelo\nhello\n1"));
        expect(model.requests.at(-1).prompts).toEqual([expect.stringContaining(install), another]);
      }
    });
  });
});
