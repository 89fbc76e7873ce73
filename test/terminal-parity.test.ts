import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { HARNESSES, sandboxed } from "./support/agents.js";
import { newRepository } from "./support/git.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

const skill = (name) => `---\nname: ${name}\ndescription: Does ${name}\n---\nFollow the ${name} steps.`;
const hooks = JSON.stringify({
  hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command: "echo marker-hook" }] }] },
});
const FILES = {
  "CLAUDE.md": "marker-rule",
  "AGENTS.md": "marker-rule",
  ".claude/skills/marker-skill/SKILL.md": skill("marker-skill"),
  ".agents/skills/marker-skill/SKILL.md": skill("marker-skill"),
  ".claude/commands/marker-command.md": "Follow the steps.",
  ".claude/agents/marker-agent.md": skill("marker-agent"),
  ".codex/agents/marker.toml": 'name = "marker"\ndescription = "marker-agent"\ndeveloper_instructions = "Work."',
  ".claude/settings.json": hooks,
  ".codex/hooks.json": hooks,
};
const PROMPT = "$ echo same";

// The bare harness is run by a command of another turn. It then has the same paths and shell, can call nobody, and
// reaches the model at the gateway's port, which is also the proxy's.
const CLEAN = 'mkdir ~/bare; env -i PATH="$PATH" HOME=~/bare LANG=C.UTF-8';
const BARE = {
  claude: [
    "ANTHROPIC_API_KEY=sk-ant-api-made-up ANTHROPIC_BASE_URL=$http_proxy",
    "/opt/turnhold/node_modules/@anthropic-ai/claude-agent-sdk-linux-*/claude -p --dangerously-skip-permissions",
  ],
  codex: [
    "KEY=made-up /opt/turnhold/node_modules/@openai/codex-linux-*/vendor/*/bin/codex exec",
    "--dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust",
    `-c 'projects={"/workspace"={trust_level="trusted"}}' -c model_provider=p`,
    `-c "model_providers.p={name='OpenAI',base_url='$http_proxy/v1',env_key='KEY'}"`,
  ],
};

const tool = (...names) => new RegExp(`^(tool (${names.join("|")}): .*|${names.join("|")})$`, "gm");
const OUR_NOTE = /^(You work in an isolated computer|The computer has no network|<\/?agent_instructions>).*/gm;
const SERVICES_NOTE = /^Use start_service for anything.*/gm;

/** By its row in the manual, the lines that each difference accounts for. */
const DIFFERENCES = {
  claude: {
    "A note on the computer": [OUR_NOTE],
    "Web search": [tool("WebSearch")],
    "Waking up later": [tool("ScheduleWakeup", "CronCreate", "CronDelete", "CronList"), /^- loop:.*/gm],
    Questions: [/^Nobody can answer a question.*/gm],
    "The to-do list": [tool("TodoWrite")],
    Services: [SERVICES_NOTE, tool("mcp__turnhold__\\w+")],
    Workflows: [tool("Workflow"), /^- workflow-authoring:.*/gm],
    Worktrees: [tool("EnterWorktree", "ExitWorktree")],
    Memory: [/^# Memory$[\s\S]*?(?=^# )/gm],
    "The working directory": [/^tool Bash: - .*`cd`.*carr.*/gm],
    "Background commands": [/\(default \d+(?=( ms)?, max 7200000)/g],
    "The SDK's wording": [/^.*(cc_entrypoint|Claude Agent SDK\.$|<pasted_content>|their project as private).*/gm],
  },
  codex: {
    "A note on the computer": [OUR_NOTE],
    "Web search": [/^tool exec: ## web$[\s\S]*?declare const tools: \{ web__run[\s\S]*?^tool exec: ```$/gm],
    "Waking up later": [tool("clock", "sleep"), /^- goals:.*/gm],
    Questions: [
      /^(Nobody can answer a question.*|- message_user:.*|Deferred tool namespaces:|<\/?tools>)$/gm,
      tool("request_user_input_async"),
    ],
    "The to-do list": [/^tool exec: ### `update_plan`$[\s\S]*?^tool exec: ```$/gm],
    Services: [SERVICES_NOTE, /^tool exec: ### `mcp__turnhold__\w+`$[\s\S]*?^tool exec: ```$/gm],
    "Codex's permissions": [/<permissions instructions>[\s\S]*?<\/permissions instructions>/g],
    "Codex's own skills": [
      /^- (`r\d` = .*\.system`|(imagegen|openai-docs|skill-creator|skill-installer):.*)$/gm,
      /\br\d\b/g,
    ],
  },
};

/** All that a request tells the model, as lines. Those that describe a tool begin with its name. */
function textOf(value, within = "") {
  if (typeof value === "string") return value.replace(/^/gm, within);
  if (typeof value !== "object" || value === null) return "";
  const isTool = typeof value.name === "string" && (value.description || value.input_schema);
  const skipped = /^(id|type|role|cache_control|internal_.*)$/;
  const entries = Object.entries(value).filter(([key]) => !skipped.test(key));
  return entries.map(([, part]) => textOf(part, isTool ? `tool ${value.name}: ` : within)).join("\n");
}

const linesOf = (text) => [...new Set(text.split("\n"))].filter((line) => !/^(tool \w+: )?$/.test(line)).sort();

const without = (text, patterns) => patterns.reduce((rest, pattern) => rest.replace(pattern, ""), text);

describeLocal("beside the bare harness", () => {
  test.for(HARNESSES)(
    "%s is given the same instructions and tools, but for what the manual lists",
    onceOn("claude"),
    async (kind) => {
      const workspace = { folder: newRepository(FILES) };
      const firstRequest = async (prompt, options?) => {
        const { turn, model } = await sandboxed(
          kind,
          localSandbox({ network: { allow: ["example.invalid"] } }),
          options,
        );
        await turn(prompt, { workspace });
        const {
          system,
          tools,
          messages,
          input,
          model: name,
        } = model.requests.find((each) => each.prompt === PROMPT).body;
        return textOf([name, system, tools, messages, input]);
      };
      const command = `$ ${CLEAN} ${BARE[kind].join(" ")} '${PROMPT}' < /dev/null`;
      const sides = [await firstRequest(command, { relay: { providerTools: true } }), await firstRequest(PROMPT)];
      for (const marker of ["rule", "skill", "agent", "hook"]) expect(sides[1]).toContain(`marker-${marker}`);

      const given = (rows) =>
        sides.map((text) =>
          linesOf(
            without(
              text,
              rows.flatMap((row) => DIFFERENCES[kind][row]),
            ),
          ),
        );
      const rows = Object.keys(DIFFERENCES[kind]);
      const [bare, ours] = given(rows);
      expect(ours).toEqual(bare);
      for (const row of rows) {
        const [left, right] = given(rows.filter((other) => other !== row));
        expect(right, `${row} is no longer a difference`).not.toEqual(left);
      }
    },
  );
});

test("the manual's table has a row for each difference, on the harness that has it, and no other", () => {
  const table = /^## What reaches the model$[\s\S]*?(?=^## )/m.exec(readFileSync("docs/terminal.md", "utf8"))[0];
  const rows = table
    .match(/^\|.*/gm)
    .slice(2)
    .map((line) => line.split("|").map((cell) => cell.trim()));
  for (const kind of HARNESSES) {
    const listed = rows
      .filter(([, , harness]) => ["both", kind].includes(harness.toLowerCase()))
      .map(([, name]) => name);
    expect(listed.toSorted()).toEqual(Object.keys(DIFFERENCES[kind]).toSorted());
  }
});
