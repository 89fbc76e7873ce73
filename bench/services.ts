// What a service, an edit, a command and a terminal cost, in a small workspace and in a large one.
import { EventEmitter, once } from "node:events";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { AgentServer, type Run } from "turnhold";
import { TurnholdClient } from "turnhold/client";
import { packageDir } from "../src/core/folders.js";
import { INPUTS, run } from "./inputs.js";
import { interleaved, type Side, timed } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, compare, shown } from "./report.js";
import { type Session, SHELL_CALL, SMALL_WORKSPACE, Stage } from "./stage.js";

const COMMAND = "date +%N > 1.txt";
const KEYS_A_ROUND = 20;

interface Pair {
  name: string;
  rounds: number;
  /** Both have the same files. */
  plain: Session;
  served: Session;
}

async function completed(running: Promise<Pick<Run, "error">>): Promise<void> {
  const { error } = await running;
  if (error) throw new Error(error.message);
}

function openTerminal(
  client: TurnholdClient,
  sessionId: string,
): { ask(keys: string, answer: string): Promise<void>; end(): Promise<unknown> } {
  const screen = new EventEmitter();
  let text = "";
  const onOutput = (bytes: Uint8Array): void => {
    text += Buffer.from(bytes).toString();
    screen.emit("output");
  };
  const terminal = client.terminals.open(sessionId, { cols: 200, rows: 24, onOutput });
  return {
    async ask(keys, answer) {
      text = "";
      await terminal.write(keys);
      while (!text.includes(answer)) await once(screen, "output");
    },
    end: () => terminal.write("\u0015exit\n").then(() => terminal.ended),
  };
}

async function measure(url: string, { name, rounds, plain, served }: Pair): Promise<void> {
  const client = new TurnholdClient({ url });
  const session = served.agent.session(served.id);
  await session.services.set("idle", { command: "sleep infinity" });
  const terminal = openTerminal(client, served.id);
  const turnOf =
    ({ agent, id }: Session): Side =>
    () =>
      timed(() => completed(agent.run(SHELL_CALL, { sessionId: id })));
  const cli = [join(packageDir(), "dist/cli/main.js"), "exec", served.id, "--url", url, "--", "sh", "-c", COMMAND];
  const figures = await interleaved(
    { rounds, restMs: 200 },
    {
      plain: turnOf(plain),
      served: turnOf(served),
      edited: () => terminal.ask(`${COMMAND}; echo $((6 * 7))!\n`, "42!").then(turnOf(served)),
      library: () => timed(() => completed(session.exec(COMMAND))),
      http: () =>
        timed(async () => client.agent("claude").wait(await client.sessions.exec(served.id, { command: COMMAND }))),
      cli: () => timed(() => run(process.execPath, cli)),
    },
  );
  const { key } = await interleaved(
    { rounds: rounds * KEYS_A_ROUND, restMs: 20 },
    { key: () => timed(() => terminal.ask("x", "x")) },
  );
  await terminal.end();
  await Promise.all([plain.end(), served.end()]);
  compare(`Warm turn with a service, ${name}`, figures.served, ["without", figures.plain], { atMost: 1.25 });
  compare(`The same after an edit, ${name}`, figures.edited, ["without", figures.plain], { atMost: 2 });
  compare(`exec(), ${name}`, figures.library, ["warm turn", figures.plain], { atMost: 1 });
  compare(`exec over HTTP, ${name}`, figures.http, ["exec()", figures.library], { atMost: 2 });
  bound(`What turnhold exec adds, ${name}`, figures.cli.median - figures.http.median, "ms", 500, [
    shown(figures.cli),
    `HTTP: ${shown(figures.http)}`,
  ]);
  bound(`A key's echo in a terminal, ${name}`, key.median, "ms", 10, [shown(key)]);
}

export default async function (setting: Setting): Promise<void> {
  const archive = join(setting.scratchDir, "workspace.tar");
  await run("tar", ["-cf", archive, "."], { cwd: await INPUTS.largeWorkspace() });
  const stage = await Stage.start(setting);
  const begin = (): Session => stage.session("claude");
  const server = new AgentServer({ db: stage.db, agents: [begin().agent], logger: false });
  try {
    const { url } = await server.listen({ port: 0 });
    const small = { name: "20 files", rounds: setting.rounds, plain: begin(), served: begin() };
    for (const session of [small.plain, small.served]) await session.turn(SMALL_WORKSPACE, "cold");
    await measure(url, small);
    const large = { name: "51,504 files", rounds: Math.ceil(setting.rounds / 3), plain: begin(), served: begin() };
    for (const session of [large.plain, large.served]) await session.upload(createReadStream(archive));
    await measure(url, large);
  } finally {
    await server.close();
    await stage.close();
  }
}
