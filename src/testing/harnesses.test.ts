import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { harnessRig, KINDS, replies } from "../../test/support/harness-rig.js";
import { onceOn } from "../../test/support/tiers.js";

const lastCalls = ({ requests }) => {
  const { messages, input } = requests.at(-1).body;
  return (input ?? messages.flatMap(({ content }) => content)).filter(({ name }) => name);
};

/** Ends once the model has been asked again, which is after the tool has handed it back. */
const SLOW = "echo early; until [ -e go ]; do sleep 0.05; done; echo late; exit 3";

function letGoWhenHandedBack(rig) {
  rig.model
    .waitForRequest(({ raw }) => /running with (session|cell) ID \d|background \(ID/.test(raw))
    .then(
      () => rig.write(join(rig.cwd, "go"), ""),
      () => {},
    );
}

describe.each(KINDS)("%s", (kind) => {
  test("a shell call leaves the tool's timeout at its default", async () => {
    const rig = await harnessRig(kind);
    await rig.turn("$ true");
    const [call] = lastCalls(rig);
    expect(call.input ?? JSON.parse(call.arguments)).toEqual(kind === "claude" ? { command: "true" } : { cmd: "true" });
  });

  test("a command that its tool hands back is waited for, and is one result", onceOn("claude"), async () => {
    const rig = await harnessRig(kind, { env: { BASH_DEFAULT_TIMEOUT_MS: "500" } });
    letGoWhenHandedBack(rig);
    const { content } = await rig.turn(`$ ${SLOW}\n$ echo next`);
    expect(content).toContain("[scripted] Ran 2 commands:\nExit code 3\nearly\nlate\nnext");
    expect(lastCalls(rig).map(({ name }) => name)).toContain(kind === "claude" ? "Read" : "write_stdin");
  });

  test("a script that starts a command in the background is asked again while it runs", async () => {
    const script = replies({ go: [{ shell: SLOW, background: true }, { shell: "touch go" }, { text: "Over" }] });
    const rig = await harnessRig(kind, { script });
    expect((await rig.turn("go")).content).toContain("Over");
    expect(rig.requests[1].toolResults).toEqual([expect.stringMatching(/running (in background|with session)/)]);
  });

  test("a compaction is flagged, and the conversation after it is accepted", async () => {
    const rig = await harnessRig(kind, { script: replies({ go: [{ shell: "true", reasoning: "Hmm" }] }) });
    for (const prompt of ["go", "/compact", "after"]) await rig.turn(prompt);
    expect(rig.model.requests.map(({ compaction }) => compaction)).toEqual([false, false, true, false]);
    expect(rig.model.refusedRequests).toEqual([]);
  });
});

test("the text of a skill that Claude calls is no prompt", async () => {
  const rig = await harnessRig("claude");
  const prompt = '@ Skill {"skill": "simplify"}\n$ echo after';
  await rig.turn(prompt);
  expect(rig.requests.at(-1)).toMatchObject({ prompts: [prompt], toolResults: [expect.any(String), "after"] });
});

test("Codex reads the result of its web search", async () => {
  const search = { tool: "run", namespace: "web", args: { search_query: [{ q: "tides" }] } };
  const rig = await harnessRig("codex", { script: replies({ go: [search] }) });
  await rig.turn("go", { providerTools: true });
  expect(rig.model.sideRequests).toMatchObject([{ kind: "search" }]);
  expect(rig.requests.at(-1).toolResults).toEqual([expect.stringMatching(/Results for .*tides/)]);
});
