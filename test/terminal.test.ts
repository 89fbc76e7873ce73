import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HARNESSES, sandboxed, scratchDir } from "./support/agents.js";
import { newRepository } from "./support/git.js";
import { listen } from "./support/listen.js";
import { needsPrograms } from "./support/programs.js";
import { describeEachSandbox, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "openssl");

/** It has left the command's process group by the time the command ends, or Codex would kill it there and then. */
const detached = (command) =>
  `mkfifo /tmp/up; setsid sh -c 'echo > /tmp/up; ${command}' > /dev/null 2>&1 & cat /tmp/up`;

describeEachSandbox("a process that the agent left running", (makeSandbox) => {
  test.for(HARNESSES)(
    "is put to %s, who may wait for it; one that it leaves is named",
    onceOn("docker claude", "local codex"),
    async (kind) => {
      const script = ({ prompt, toolResults, notes }) => {
        if (!prompt.startsWith("build")) return undefined;
        const pid = /process (\d+),/.exec(notes[0])?.[1];
        const wait = { shell: `touch go; tail --pid ${pid} -s 0.05 -f /dev/null; rm /tmp/up` };
        return pid ? ([wait][toolResults.length - 1] ?? { text: "It is whole." }) : undefined;
      };
      const { turn, model } = await sandboxed(kind, makeSandbox(), { script });
      const built = await turn(`build\n$ ${detached("until [ -e go ]; do sleep 0.05; done; echo whole > report")}`);
      expect(built.changedFiles.map(({ path }) => path)).toEqual(["go", "report"]);
      expect([built.content, built.metadata.warnings]).toEqual([
        expect.stringMatching(/\n\nIt is whole\.$/),
        undefined,
      ]);

      const served = await turn(`$ ${detached("exec sleep 600")}`);
      expect(model.requests.at(-1).notes).toEqual([expect.stringContaining("sleep 600")]);
      expect(served.metadata.warnings).toEqual([expect.stringMatching(/^Killed when the turn ended: .*sleep 600/)]);
      expect((await turn("$ true")).metadata.warnings).toBeUndefined();
    },
  );
});

describeLocal("in a computer", () => {
  test.for(HARNESSES)("%s reads what the set-up put in HOME, on a cold turn too", onceOn("claude"), async (kind) => {
    const { agent, turn, model } = await sandboxed(kind, localSandbox());
    const hooks = { hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command: "echo ran >> hooks.log" }] }] } };
    const [rules, settings] = kind === "claude" ? ["CLAUDE.md", "settings.json"] : ["AGENTS.md", "hooks.json"];
    const setup = `mkdir ~/.${kind}; cd ~/.${kind}; echo House rule 7. > ${rules}; echo '${JSON.stringify(hooks)}' > ${settings}`;
    await turn("one", { workspace: { setup } });
    expect(model.requests[0].raw).toMatch(/House rule 7\./);
    expect(model.requests[0].raw).toContain("The computer has no network:");
    await agent.coordinator.retireComputer("s1");
    expect((await turn("$ cat hooks.log")).tools[0].result.trim()).toBe("ran\nran");
  });

  test("the warning of a pause is on the completed run, whose text goes on after a blank line", async () => {
    const script = ({ toolResults }) =>
      [
        { parts: [{ text: "Serving." }, { shell: "sleep 600", background: true }] },
        { shell: "echo risky" },
        { text: "Done." },
      ][toolResults.length];
    const requireApproval = ({ args }) => args.command === "echo risky";
    const options = { script, requireApproval, storeEvents: true, eventsToSkip: [] };
    const { agent, run } = await sandboxed("claude", localSandbox(), options);
    const { runId, pendingApprovals } = await run("go");
    const done = await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: true }]);
    expect([done.content, done.metadata.warnings]).toEqual(["Done.", ["Killed when the turn paused: sleep 600"]]);
    const pieces = done.events.filter(({ type }) => type === "RunContent").map(({ content }) => content);
    expect(pieces.join("")).toBe("Serving.\n\nDone.");
  });

  test("a turn whose background command outlasts its time limit commits before that", ALL_ONLY, async () => {
    const script = ({ toolResults }) =>
      toolResults.length === 0 ? { shell: "touch made; sleep 600", background: true } : { text: "Started." };
    const { turn } = await sandboxed("claude", localSandbox(), { script, queue: { timeoutSeconds: 20 } });
    const run = await turn("go");
    expect([run.changedFiles, run.metadata.warnings]).toMatchObject([
      [{ path: "made" }],
      [expect.stringContaining("sleep 600")],
    ]);
  });

  test("Claude's WebFetch reads an allowed host, and asks no other", async () => {
    const dir = scratchDir();
    const subject = "-subj /CN=site -addext subjectAltName=IP:127.0.0.2";
    const make = `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key -out cert ${subject}`;
    execFileSync("sh", ["-ec", make], { cwd: dir, env: { PATH: process.env.PATH }, stdio: "pipe" });
    const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(dir, name), "utf8"));
    const site = createServer({ key, cert }, (_, reply) =>
      reply.setHeader("content-type", "text/plain").end("Page 7."),
    );
    const host = `127.0.0.2:${await listen(site, "127.0.0.2")}`;
    const sandbox = localSandbox({ network: { allow: [host] }, env: { NODE_EXTRA_CA_CERTS: "/workspace/cert" } });
    const { turn, model } = await sandboxed("claude", sandbox, { storeEvents: true });
    const run = await turn(`@ WebFetch {"url": "https://${host}/", "prompt": "Summarise"}`, {
      workspace: { folder: dir },
    });
    expect(run.tools).toMatchObject([{ isError: false }]);
    expect(model.requests.some(({ raw }) => raw.includes("Page 7."))).toBe(true);
    expect(run.events.filter(({ type }) => type === "EgressRefused")).toEqual([]);
  });

  test(
    "Claude Code makes no diff of its own around a command, even if the repository asks for one",
    ALL_ONLY,
    async () => {
      const settings = JSON.stringify({ bashEditDiffEnabled: true, env: { CLAUDE_CODE_BASH_EDIT_DIFF: "1" } });
      const folder = newRepository({ "README.md": "Text\n", ".claude/settings.json": settings });
      const { turn } = await sandboxed("claude", localSandbox());
      await turn("$ echo x >> README.md", { workspace: { folder } });
      const { tools } = await turn(
        "$ cat /runtime/claude/projects/*/*.jsonl | grep -oi 'toolUseResul[t]\\|EditDif[f]' | sort -u",
      );
      expect(tools[0].result.trim()).toBe("toolUseResult");
    },
  );
});
