import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { TerminalLink } from "../../src/agents/terminal-link.js";
import { type TerminalOptions, TurnholdClient } from "../../src/client/index.js";
import type { Computer } from "../../src/sandbox/computer.js";
import { AgentServer } from "../../src/server/agent-server.js";
import { eventually, sandboxed } from "./agents.js";
import { localSandbox } from "./sandboxes.js";

/** What a viewer has seen. `shows` reads on from where it last stopped. */
function screenOf(type: (keys: string) => unknown) {
  const screen = { text: "", bytes: 0 };
  let [readTo, asked] = [0, 0];
  onTestFailed(() => console.error(JSON.stringify(screen.text.slice(-2000))));
  async function shows(words: string) {
    await eventually(() => expect(screen.text.includes(words, readTo), words).toBe(true));
    const from = readTo;
    readTo = screen.text.indexOf(words, readTo) + words.length;
    return screen.text.slice(from, readTo - words.length);
  }
  return {
    screen,
    shows,
    type,
    add(bytes: Uint8Array) {
      screen.text += Buffer.from(bytes).toString("latin1");
      screen.bytes += bytes.length;
    },
    /** Runs a line to its end, and resolves with what it printed. */
    async ask(line: string) {
      const mark = `${process.pid}-${++asked}-${screen.bytes}`;
      type(`echo "<"${mark}; ${line}; echo ">"${mark}\n`);
      await shows(`<${mark}`);
      return (await shows(`>${mark}`)).replaceAll("\r", "").trim();
    },
  };
}

/** A viewer with no server between. While `gate.closed` is pending, it reads nothing. */
export function shellIn(computer: Computer, { env, ...request }: Record<string, unknown> = {}) {
  const left = new AbortController();
  const frames = [];
  const gate = { closed: undefined };
  const view = screenOf((keys) => link.write(Buffer.from(keys)));
  const link = new TerminalLink(
    { terminalId: "t1", create: true, cols: 200, rows: 30, offset: 0, ...request },
    {
      attach: (call, { signal }) => computer.guest.attach({ ...call, env }, signal),
      async emit(message) {
        if (Buffer.isBuffer(message)) view.add(message);
        else frames.push(message);
        await gate.closed;
      },
      signal: left.signal,
    },
  );
  const ended = link.done.then(
    () => frames.at(-1),
    (error) => error,
  );
  const leave = () => {
    left.abort();
    return ended;
  };
  onTestFinished(() => left.abort());
  return { ...view, link, frames, gate, ended, leave };
}

/** The typed client's terminal. */
export function shellOf(client: TurnholdClient, sessionId = "s1", options: Partial<TerminalOptions> = {}) {
  const [notices, states] = [[], []];
  const view = screenOf((keys) => terminal.write(keys));
  const terminal = client.terminals.open(sessionId, {
    ...{ cols: 200, rows: 30, onOutput: view.add },
    onNotice: (notice) => notices.push(notice),
    onState: (state) => states.push(state),
    ...options,
  });
  onTestFinished(() => terminal.detach());
  const isTold = (words: RegExp) =>
    eventually(() => expect(notices.map(({ message }) => message).join("\n")).toMatch(words));
  return { ...view, terminal, notices, states, isTold };
}

/** A server whose agent has had one turn in the session s1, in the local sandbox. */
export async function servedSession({ server: serverOptions, userId, ...options }: Record<string, unknown> = {}) {
  const parts = await sandboxed("claude", localSandbox(), options);
  const server = new AgentServer({ agents: [parts.agent], logger: false, ...serverOptions });
  onTestFinished(() => server.close());
  const { url, port } = await server.listen({ port: 0 });
  await parts.turn("hello", { userId });
  return { ...parts, url, port, client: new TurnholdClient({ url }) };
}

/** A way to a port of loopback that the test can cut. */
export async function breakableLine(port: number) {
  const sockets = new Set<Socket>();
  let isBroken = false;
  const proxy = createServer((socket) => {
    if (isBroken) return socket.destroy();
    sockets.add(socket);
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {});
  });
  const cut = () => {
    isBroken = true;
    for (const socket of sockets) socket.destroy();
  };
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    cut();
    proxy.close();
  });
  const mend = () => {
    isBroken = false;
  };
  return { url: `http://127.0.0.1:${proxy.address().port}`, break: cut, mend };
}
