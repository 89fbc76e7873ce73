import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packageDir } from "../src/core/folders.js";
import { eventually, gate, scratchDir } from "./support/agents.js";
import { startApi } from "./support/http.js";
import { notingTool } from "./support/providers.js";
import { ending, line, withScriptedGuest } from "./support/scripted-guest.js";

const [CTRL_C, CTRL_D] = ["\x03", "\x04"];

/** The CLI on a terminal of its own. */
function terminal(args) {
  const env = {
    PATH: process.env.PATH,
    HOME: scratchDir(),
    NODE: process.execPath,
    CLI: join(packageDir(), "dist/cli/main.js"),
  };
  const child = spawn("script", ["-qefc", `exec "$NODE" "$CLI" ${args}`, "/dev/null"], { env });
  onTestFinished(() => void child.kill());
  let screen = "";
  child.stdout.on("data", (text) => (screen += text));
  const shows = async (text) => {
    await eventually(() => expect(screen).toContain(text));
    screen = screen.slice(screen.indexOf(text) + text.length);
  };
  return { shows, type: (keys) => child.stdin.write(keys), exited: once(child, "exit").then(([code]) => code) };
}

test.runIf(process.platform === "linux").each([
  ["run go", CTRL_C, "Cancelling", "CANCELLED"],
  ["chat", CTRL_C, "Cancelling", "CANCELLED"],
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
    // There, the line was the next message.
    if (command === "chat")
      await shows("[session")
        .then(() => shows("you> "))
        .then(() => type(CTRL_D));
    expect(await exited).toBe(command === "chat" ? 0 : 130);
    expect([made, await db.sql("SELECT status FROM runs WHERE seq = 1")]).toEqual([[], [{ status }]]);
  },
);
