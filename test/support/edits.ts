// Real edits: a service that runs the shell lines that a test sends it.
import { text } from "node:stream/consumers";
import { attachToComputer, saveEdits } from "../../src/agents/attach.js";
import { runnerOf } from "../../src/agents/component.js";
import { tcpService } from "./guest-services.js";

// The guest's look at the port sends no line.
export const SHELL_SERVICE = tcpService(
  `let line = ""; socket.on("data", (more) => { line += more }).on("end", () => socket.end(line && child_process.execSync(line)))`,
);

/** For an agent with `services: { shell: SHELL_SERVICE }`. */
export function editorOf(agent, db, sessionId = "s1") {
  /** Resolves with the line's output. Nothing is committed yet. */
  async function write(line: string) {
    const call = { type: "connect", service: "shell", waitMs: 30_000 } as const;
    const options = { wake: "restore", signal: new AbortController().signal } as const;
    return text((await attachToComputer(db, { sessionId, runner: () => runnerOf(agent) }, call, options)).end(line));
  }
  /** Resolves with the edit's run. */
  async function edit(line: string) {
    await write(line);
    await saveEdits(db, sessionId);
    return agent.getRun((await agent.session(sessionId).checkpoints()).at(-1).runId);
  }
  return { write, edit };
}
