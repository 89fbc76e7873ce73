import { on, once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { Workflow } from "../../src/compose/workflow/workflow.js";
import { AgentServer } from "../../src/server/agent-server.js";
import { gate, newDb, untilAborted } from "./agents.js";

/** A socket that has been greeted. Rejects with the status of a refused handshake. */
export async function connect(url, options?, path = "/workflows/ws") {
  const socket = new WebSocket(`${url.replace("http", "ws")}${path}`, options);
  const messages = on(socket, "message", { close: ["close"] });
  const closed = new Promise((resolve) => socket.once("close", resolve));
  await once(socket, "open");
  onTestFinished(() => socket.terminate());
  const frames = [];
  const send = (action, fields?) => socket.send(JSON.stringify({ action, ...fields }));
  /** Reads on to the first frame that has this name or passes this check. */
  async function until(wanted) {
    for (;;) {
      const { value, done } = await messages.next();
      if (done) throw new Error(`The socket closed after ${JSON.stringify(frames.slice(-3))}`);
      const [, isBinary] = value;
      if (isBinary) continue;
      const frame = JSON.parse(value[0]);
      frames.push(frame);
      if (typeof wanted === "string" ? frame.event === wanted : wanted(frame)) return frame;
    }
  }
  /** The reply, which is the next frame that is no run's event. */
  function ask(action, fields?) {
    send(action, fields);
    return until((frame) => frame.event_index === undefined);
  }
  const start = (message, fields?) => ask("start-workflow", { workflow_id: "w", message, ...fields });
  const indexesOf = ({ run_id }) =>
    frames.flatMap((frame) => (frame.run_id === run_id ? (frame.event_index ?? []) : []));
  return { socket, closed, frames, send, until, ask, start, indexesOf, greeting: await until("connected") };
}

/** A server with the workflow "w", which echoes its message. One that begins with "hold" waits for `release`. */
export function socketServer({ workflows = [], db = newDb(), ...options } = {}) {
  const released = gate();
  const echo = async ({ input, signal }) => {
    if (input.startsWith("hold")) await Promise.race([released.opened, untilAborted(signal)]);
    return input;
  };
  const errors = [];
  const quiet = () => {};
  const server = new AgentServer({
    ...{ db, queue: { stopTimeoutSeconds: 0, maxConcurrency: 64 } },
    workflows: [new Workflow({ id: "w", steps: [{ name: "echo", run: echo }] }), ...workflows],
    logger: { debug: quiet, info: quiet, warn: quiet, error: (fields) => errors.push(fields) },
    ...options,
  });
  onTestFinished(async () => {
    await server.close();
    expect(errors).toEqual([]);
  });
  return { server, db, release: released.open };
}

export async function listening(options?) {
  const made = socketServer(options);
  return { ...made, ...(await made.server.listen({ port: 0 })) };
}

export const endOf = (run) => (frame) => frame.event === "WorkflowCompleted" && frame.run_id === run.run_id;
