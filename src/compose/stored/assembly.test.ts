import { expect, test } from "vitest";
import { newDb, startModel } from "../../../test/support/agents.js";
import { languageModel, notingTool } from "../../../test/support/providers.js";
import { localSandbox } from "../../../test/support/sandboxes.js";
import { startReplica } from "../../../test/support/stored.js";
import { AgentServer } from "../../server/agent-server.js";
import { AgentFactory } from "../factory/factory.js";

function registryOn(scripted, made = []) {
  return {
    models: {
      small: languageModel("anthropic", scripted),
      large: () => languageModel("anthropic", scripted, "made-up", "claude-opus-4-5"),
      claude: { harness: "claude", maxTurns: 10, apiKey: "made-up", choices: { model: ["haiku", "sonnet"] } },
      codex: { harness: "codex" },
    },
    sandboxes: { box: localSandbox() },
    tools: { note: notingTool("note", made) },
    functions: {
      shout: ({ previous }) => previous.content.toUpperCase(),
      mark: { run: ({ previous }) => `${previous.content}!`, repeatable: true },
    },
    conditions: { never: () => false, twice: ({ previous }) => previous.content.endsWith("!!") },
  };
}

const claude = { harness: "claude", model: "claude", sandbox: "box" };
const codex = { harness: "codex", model: "codex", sandbox: "box" };
const shout = (name) => ({ name, function: "shout" });
const loop = (name, max_iterations, ...steps) => ({ name, max_iterations, loop: steps });
const flow = (...steps) => ({ steps });

const OPERATORS =
  "env base_url api_key credentials relay setting_sources image network checkpoints workspaces secrets skills".split(
    " ",
  );

const REFUSED = {
  agent: [
    ...OPERATORS.map((field) => [{ ...claude, [field]: "x" }, `config.${field}: is the operator's to set`]),
    [{ ...claude, cwd: "/etc" }, "config.cwd: would reach the host"],
    [{ ...codex, config: { notify: ["sh"] } }, "config.config: is the operator's"],
    [{ ...codex, codex_bin: "/bin/sh" }, "config.codex_bin: would reach the host"],
    [{ ...claude, mcpServers: {} }, "config.mcpServers: is not a field. The fields are: harness, model,"],
    [{ ...claude, mcp_servers: { x: { command: "sh" } } }, "config.mcp_servers: must be a list of names"],
    [{ ...claude, mcp_servers: ["x"] }, 'config.mcp_servers.0: "x" is not among the mcpServers'],
    [
      { ...claude, sandbox: undefined },
      "config.sandbox: must name a sandbox from the server's registry: a stored agent never",
    ],
    [{ ...claude, sandbox: { image: "mine" } }, "config.sandbox: must name a sandbox"],
    [
      { ...codex, sandbox: "full-access" },
      'config.sandbox: "full-access" is not among the sandboxes that the operator registered (box)',
    ],
    [{ ...claude, max_turns: 11 }, "config.max_turns: must be at most 10"],
    [
      { ...claude, choices: { model: ["haiku", "opus"] } },
      'config.choices.model.1: "opus" is not among those that the operator lists for this model (haiku, sonnet)',
    ],
    [{ ...claude, choices: { mode: ["plan"] } }, 'config.choices.mode.0: "plan" is not among'],
    [{ ...codex, choices: { max_tokens: true } }, "config.choices.max_tokens: is not among the choices"],
    [{ ...claude, fallback_model: "opus" }, 'config.fallback_model: "opus" is not among'],
    [{ model: "small", choices: { model: ["claude"] } }, 'config.choices.model.0: "claude" is a harness'],
    [{ model: "small", questions: true }, "config.questions: is not a field"],
    [{ ...claude, model: "codex" }, 'config.model: "codex" is not registered for the harness "claude"'],
    [{ ...claude, harness: "sh" }, 'config.harness: must be "claude" or "codex"'],
    [{ model: "claude" }, 'config.model: "claude" is a harness'],
    [{ model: "constructor" }, 'config.model: "constructor" is not among'],
    [{ model: "small", provider_options: {} }, "config.provider_options: is the operator's"],
    [{ model: "small", model_settings: { headers: {} } }, "config.model_settings.headers: is not a field"],
    [{ model: "small", tools: [{ name: "x", execute: "1" }] }, "config.tools.0: must be a name"],
    [{ model: "small", tools: ["note", "note"] }, 'two tools are named "note"'],
    [{ model: "small", output_schema: { title: "x".repeat(2 ** 15) } }, "config.output_schema: must be at most"],
    [{ model: "small", output_schema: { type: "string" } }, "config.output_schema: it must describe an object"],
    [{ model: "small", output_schema: { type: "object", $ref: "other.json" } }, "config.output_schema: can't resolve"],
  ],
  team: [
    [{ model: "small", members: [{ team_id: "new" }] }, 'config.members.0: "new" would contain itself'],
    [{ model: "small", members: [{}] }, "config.members.0: needs one of agent_id"],
    [{ model: "small", members: [{ agent_id: "made" }] }, 'config.members.0: "made" is a factory'],
    [
      { model: "small", members: [{ workflow_id: "big", version: 2 }] },
      'config.members.0: "big" has no published version 2',
    ],
    [{ model: "small", members: [{ workflow_id: "big" }] }, "config: one run could come to 2551 runs and steps"],
  ],
  workflow: [
    [flow({ name: "a", run: "process.exit()" }), "config.steps.0: a step needs one of agent_id"],
    [flow(loop("l", 2, { name: "a", function: "eval" })), 'config.steps.0.loop.0.function: "eval" is not among'],
    [flow({ name: "a", agent_id: "x", workspace: { path: "/" } }), "config.steps.0.workspace: is not a field"],
    [flow(loop("l", undefined, shout("a"))), "config.steps.0.max_iterations: must be a whole number from 1 to 100"],
    [flow(loop("l", 100, loop("m", 100, shout("a")))), "config: one run could come to 10102 runs and steps"],
    [
      flow({ name: "p", parallel: Array.from({ length: 17 }, (_, at) => shout(`s${at}`)) }),
      "config.steps.0.parallel: Too big",
    ],
    [flow({ name: "a", agent_id: "x", output_schema: {} }), "config.steps.0.output_schema: it must describe"],
    [flow(shout("a"), shout("a")), 'config.steps.1.name: another step is called "a"'],
    [flow({ name: "a", approval: "{{steps.b}}" }), 'config.steps.0.approval: there is no step "b"'],
    [flow({ name: "a", approval: "{{input}}".repeat(17) }), "config.steps.0.approval: has more than 16"],
  ],
};

test("a config that brings anything of its own, or has no bound, is refused by its field and stores nothing", async () => {
  const made = new AgentFactory({ id: "made", factory: () => undefined });
  const { admin } = await startReplica({ registry: registryOn(await startModel()), agents: [made], works: false });
  await admin.store("workflow", "big", flow(loop("l", 100, shout("a"))));
  await admin.send("POST", "/components/big/configs", { config: flow(shout("a")) });
  for (const [type, cases] of Object.entries(REFUSED)) {
    for (const [config, detail] of cases) {
      const { status, body } = await admin.create(type, "new", config, { stage: "draft" });
      expect({ status, detail: body.detail }).toEqual({ status: 400, detail: expect.stringContaining(detail) });
    }
  }
  expect((await admin.send("GET", "/components")).body.meta.total_count).toBe(1);
  expect((await admin.send("GET", "/components-registry")).body).toMatchObject({
    models: ["small", "large"],
    codex_models: ["codex"],
    tools: ["note"],
  });

  const naming = (id, count = 1) =>
    flow(...Array.from({ length: count }, (_, at) => ({ name: `s${at}`, workflow_id: id })));
  await admin.store("workflow", "w0", flow(shout("a")));
  for (let depth = 1; depth < 8; depth++) await admin.store("workflow", `w${depth}`, naming(`w${depth - 1}`));
  expect((await admin.create("workflow", "new", naming("w7"))).body.detail).toContain("nested more than 8 deep");
  expect((await admin.create("workflow", "new", naming("w2", 34))).body.detail).toContain(
    "more than 100 members in all",
  );
  await admin.store("workflow", "long", flow({ name: "a", approval: "?".repeat(250_000) }));
  expect((await admin.create("workflow", "new", naming("long", 9))).body.detail).toContain("over 2 MiB in all");
  const closing = await admin.send("POST", "/components/w0/configs", { config: naming("w1") });
  expect(closing.body.detail).toContain('"w0" would contain itself (w0 > w1 > w0)');
});

test("a stored workflow runs every kind of step, with a stored team and agent on the registered model and tools", async () => {
  const [scripted, made] = [await startModel(), []];
  const { admin } = await startReplica({ registry: registryOn(scripted, made) });
  await admin.store("agent", "clerk", {
    model: "small",
    tools: ["note"],
    instructions: "Be brief.",
    model_settings: { max_output_tokens: 77 },
  });
  await admin.store("team", "desk", { model: "small", members: [{ agent_id: "clerk" }] });
  const delegate = `@ delegate_task_to_member ${JSON.stringify({ member_id: "clerk", task: '@ note {"n": 2}' })}`;
  await admin.store(
    "workflow",
    "all",
    flow(
      shout("loud"),
      { ...loop("again", 5, { name: "mark", function: "mark" }), until: "twice" },
      {
        name: "both",
        parallel: [
          { name: "one", agent_id: "clerk", input: '@ note {"n": 1}' },
          { name: "two", team_id: "desk", input: delegate },
        ],
      },
      {
        name: "choose",
        if: "never",
        steps: [shout("skipped")],
        else: [{ name: "group", steps: [{ name: "last", agent_id: "clerk", input: "{{input}} {{steps.mark}}" }] }],
      },
    ),
  );
  const { body } = await admin.run("/workflows/all", "go");
  expect(body).toMatchObject({ status: "COMPLETED", content: expect.stringContaining("You said: go GO!!") });
  expect(made.sort()).toEqual(["note 1", "note 2"]);
  expect(scripted.requests.at(-1).body).toMatchObject({
    max_tokens: 77,
    system: [{ text: expect.stringContaining("Be brief.") }],
  });
  expect((await admin.send("GET", "/teams/desk")).body).toMatchObject({
    is_component: true,
    members: [{ id: "clerk" }],
  });
});

test("a stored agent shows what its runs may choose, and a run names a registered model among those", async () => {
  const scripted = await startModel();
  const { admin } = await startReplica({ registry: registryOn(scripted) });
  await admin.store("agent", "clerk", { model: "small", choices: { model: ["large"], instructions: true } });
  await admin.store("agent", "wide", claude);
  await admin.store("agent", "narrow", {
    ...claude,
    choices: { model: ["haiku"] },
    questions: true,
    effort: "low",
    fallback_model: "haiku",
  });
  const shown = (await admin.send("GET", "/agents")).body.map(({ id, choices, steerable }) => [id, choices, steerable]);
  expect(shown).toEqual([
    ["clerk", { model: ["large"], instructions: true }, true],
    ["wide", { model: ["haiku", "sonnet"] }, true],
    ["narrow", { model: ["haiku"] }, true],
  ]);
  for (const fields of [{ model: "large" }, {}]) await admin.run("/agents/clerk", "hi", fields);
  expect(scripted.requests.map(({ body }) => body.model)).toEqual(["claude-opus-4-5", "claude-sonnet-4-5"]);
  expect((await admin.run("/agents/clerk", "hi", { max_tokens: 5 })).status).toBe(400);
  expect((await admin.run("/agents/narrow", "hi", { model: "sonnet" })).status).toBe(400);
});

test("a mistake in the registry is found when the server is made", () => {
  const sandboxes = { box: localSandbox() };
  const harness = (more) => ({ sandboxes, models: { m: { harness: "claude", ...more } } });
  for (const [registry, problem] of [
    [{ models: { m: "gpt-5" } }, "models.m: must not be a string"],
    [{ models: { m: { harness: "claude" } } }, "models.m: a harness needs a sandbox"],
    [harness({ cwd: "/" }), "models.m: ClaudeAgent: cwd: host only"],
    [harness({ onCommitted() {} }), "models.m.onCommitted: cannot be set on a model"],
    [{ tools: { t: {} } }, "registry: t: tools"],
    [{ function: {} }, 'Unrecognized key: "function"'],
  ]) {
    expect(() => new AgentServer({ db: newDb(), registry })).toThrow(problem);
  }
});
