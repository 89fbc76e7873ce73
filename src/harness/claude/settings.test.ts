import { expect, test } from "vitest";
import { harnessRig } from "../../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";

const CHOSEN = { model: "claude-sonnet-5", effort: "low" };

test.for([
  ["Claude Code's", {}, {}],
  ["a settings file's", {}, { "work/.claude/settings.json": { model: "claude-sonnet-4-6", effortLevel: "high" } }],
  [
    "a settings file's variable's",
    {},
    { "home/.claude/settings.json": { env: { ANTHROPIC_MODEL: "claude-sonnet-4-6" } } },
  ],
  ["the environment's", { ANTHROPIC_MODEL: "claude-sonnet-4-6" }, {}],
])("after a turn with its own model and effort, the next is back at %s", ALL_ONLY, async ([, env, files]) => {
  const rig = await harnessRig("claude", { env });
  rig.writeAll(files);
  for (const settings of [{}, CHOSEN, {}]) await rig.turn("hi", { settings });
  const used = rig.model.requests.map(({ body }) => ({ model: body.model, effort: body.output_config?.effort }));
  expect(used).toEqual([used[0], CHOSEN, used[0]]);
  expect(used[0].model).not.toBe(CHOSEN.model);
});

test("fallbackModel answers for a model that is unavailable", ALL_ONLY, async () => {
  const settings = { model: "claude-sonnet-5", fallbackModel: "claude-haiku-4-5" };
  const script = ({ body }) => (body.model === settings.model ? { status: 404 } : { text: "Here." });
  const rig = await harnessRig("claude", { settings, script });
  expect(await rig.turn("hi")).toMatchObject({ content: "Here.", model: settings.fallbackModel });
  expect(rig.eventsOf("warning")).toMatchObject([{ message: expect.stringContaining(settings.fallbackModel) }]);
});
