import { expect, test } from "vitest";
import { completed, HARNESSES, harnessAgent, sandboxed, startModel } from "./support/agents.js";
import { describeAllSandboxes, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const COMMIT = "git init -q 2>&-; git commit -q --allow-empty -m m && git log -1 --format='%an <%ae>, %cn'";
const printed = (run) => run.tools.at(-1).result.trim();
const ofMetadata = ({ metadata }) => metadata.as;
const as = (name, email = "a@example.com") => ({ metadata: { as: { name, email } } });

describeAllSandboxes("git", (makeSandbox) => {
  test("commits in a computer that was given no identity", onceOn("docker"), async () => {
    await using computer = await makeSandbox().create({ sessionId: crypto.randomUUID() });
    expect((await computer.exec(COMMIT)).stdout).toBe("Agent <agent@turnhold.invalid>, Agent\n");
  });
});

describeLocal("gitIdentity", () => {
  test.each(HARNESSES)("is each run's own, in the set-up and on a warm %s", onceOn("codex"), async (kind) => {
    const { turn } = await sandboxed(kind, localSandbox(), { gitIdentity: ofMetadata });
    const first = await turn(`$ ${COMMIT}`, { ...as("Ada"), workspace: { setup: COMMIT } });
    expect(first.tools.map(({ result }) => result.trim())).toEqual(Array(2).fill("Ada <a@example.com>, Ada"));
    const later = [await turn(`$ ${COMMIT}`, as("Bo", "b@example.com")), await turn(`$ ${COMMIT}`)];
    expect(later.map((run) => [run.metadata.sandbox.resumed, printed(run)])).toEqual([
      [true, "Bo <b@example.com>, Bo"],
      [true, "Agent <agent@turnhold.invalid>, Agent"],
    ]);
  });

  test(
    "yields to ~/.gitconfig, which lasts beside turnhold's settings, and to the repository's",
    ALL_ONLY,
    async () => {
      const gitIdentity = { name: "Bot", email: "bot@example.com" };
      const { turn } = await sandboxed("claude", localSandbox(), { gitIdentity, warmComputerSeconds: 0 });
      expect(printed(await turn("$ git config --global user.name Own; cat ~/.gitconfig"))).toBe("[user]\n\tname = Own");
      const settings = "git config core.trustctime; git config core.checkStat";
      expect(printed(await turn(`$ ${COMMIT}; git config user.name Repo; ${COMMIT}; ${settings}`))).toBe(
        "Own <bot@example.com>, Own\nRepo <bot@example.com>, Repo\nfalse\nminimal",
      );
    },
  );

  test("outranks the image's identity, which outranks the default, and leaves its other settings", async () => {
    const sandbox = localSandbox({ env: { GIT_CONFIG_SYSTEM: "/workspace/system" } });
    const { turn } = await sandboxed("claude", sandbox, { gitIdentity: ofMetadata });
    const look = "git config user.name; git config alias.hi";
    expect(printed(await turn(`$ printf '[user]\\nname=Image\\n[alias]\\nhi=log' > system; ${look}`))).toBe(
      "Image\nlog",
    );
    expect(printed(await turn(`$ ${look}`, as("Ada")))).toBe("Ada\nlog");
  });

  test("is text, whatever it holds", async () => {
    const name = 'Zoë "$(id)" \\ ; #\n[alias]\n\tx = !id\\';
    const { turn } = await sandboxed("claude", localSandbox(), { gitIdentity: ofMetadata });
    expect(printed(await turn("$ git config user.name; git config alias.x || true", as(name)))).toBe(name);
  });

  test("is not asked for an upload, which has no metadata and commits nothing", async () => {
    const gitIdentity = ({ metadata }) => ({ name: metadata.as.name, email: metadata.as.email });
    const { agent } = await sandboxed("claude", localSandbox(), { gitIdentity });
    completed(await agent.session("s1").upload([{ path: "a", content: "a" }]));
  });

  test("that cannot be used fails the run before the model is asked", async () => {
    const { run, model } = await sandboxed("claude", localSandbox(), { gitIdentity: ofMetadata });
    expect((await run("hello", as(" . "))).error).toMatchObject({
      code: "invalid_settings",
      message: expect.stringMatching(/gitIdentity function .* name: must hold more/),
    });
    expect(model.requests).toEqual([]);
  });
});

test("gitIdentity is refused without an email, and without a sandbox", async () => {
  const model = await startModel();
  expect(() => harnessAgent("claude", { model, gitIdentity: { name: "Ada" } })).toThrow(/gitIdentity.*email/);
  expect(() => harnessAgent("claude", { model, gitIdentity: ofMetadata })).toThrow(/gitIdentity: has no effect/);
});
