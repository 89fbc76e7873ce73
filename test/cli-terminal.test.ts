import { expect, test } from "vitest";
import { gate } from "./support/agents.js";
import { startApi } from "./support/http.js";
import { notingTool } from "./support/providers.js";
import { ending, line, withScriptedGuest } from "./support/scripted-guest.js";
import { CTRL_C, CTRL_D, terminal } from "./support/terminal.js";

test.runIf(process.platform === "linux").each([
  ["run go", CTRL_C, "Interrupted", "COMPLETED"],
  ["chat", CTRL_C, "Interrupted", "COMPLETED"],
  ["chat", "not now\r", "[session", "COMPLETED"],
])(
  "in %s, a yes that was typed ahead approves nothing, and %j at the question holds",
  async (command, keys, words, status) => {
    const [made, begun, typed] = [[], gate(), gate()];
    const { agent, db, guest } = await withScriptedGuest({
      tools: [notingTool("deploy", made, { requireApproval: true })],
    });
    const call = { id: "a", name: "deploy", args: { n: 1 } };
    guest.routes.turn = async ({ ask, request }) => {
      if (request.deferred) await ask("callTool", call);
      if (request.deferred || request.prompt !== "go") return line(ending());
      begun.open();
      await typed.opened.then(() => ask("decide", call));
      return line(ending({ deferred: call }));
    };
    const url = await (await startApi({ db, agents: [agent] })).listen();
    const { shows, type, exited } = terminal(`${command} --url ${url} --agent coder --session s1`);
    if (command === "chat") await shows("you> ").then(() => type("go\r"));
    await begun.opened;
    type("yes\r");
    await shows("yes");
    typed.open();
    await shows("Approve?");
    type(keys);
    await shows(words);
    // There, the line steered the turn. This guest never reads it, so it is the next one.
    if (command === "chat")
      await shows("[session")
        .then(() => shows("you> "))
        .then(() => type(CTRL_D));
    expect(await exited).toBe(command === "chat" ? 0 : 4);
    expect([made, await db.sql("SELECT status FROM runs WHERE seq = 1")]).toEqual([[], [{ status }]]);
  },
);
