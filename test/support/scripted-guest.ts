// A sandbox whose guest is the test's own script, on the real stream and under the real coordinator.
import { Duplex, PassThrough } from "node:stream";
import { buffer, json } from "node:stream/consumers";
import { TransientError } from "../../src/core/errors.js";
import { Mux } from "../../src/guest/protocol/mux/mux.js";
import { computerIdOf } from "../../src/sandbox/provider.js";
import { Sandbox } from "../../src/sandbox/sandbox.js";
import { sandboxed } from "./agents.js";
import { capture, DATA, extent, file, tree } from "./captures.js";

const NATIVE_ID = "scripted-guest";

export const line = (message) => `${JSON.stringify(message)}\n`;
export const ending = (more?) => ({
  type: "end",
  result: { content: "done", nativeId: NATIVE_ID, harnessVersion: "1", ...more },
  memoryBytes: 0,
});
export const captureOf = (objects) => capture(objects, undefined, NATIVE_ID);
export const PLAIN_CAPTURE = captureOf([DATA, tree(file("a", extent(DATA)))]);

const HONEST = {
  hello: () => line({ gatewayPort: 1 }),
  exec: () => line({ exitCode: 0, stdout: "", stderr: "", timedOut: false, truncated: false }),
  trim: () => line({}),
  turn: () => line(ending()),
  capture: () => PLAIN_CAPTURE,
};

function connect(routes) {
  const [toGuest, toHost] = [new PassThrough(), new PassThrough()];
  const open = () => mux.open("ask");
  const ask = (type, call) => json(open().end(line({ type, call })));
  const serve = async (route, channel) => {
    const body = await buffer(channel.iterator({ destroyOnReturn: false }));
    channel.trailer = Buffer.from("{}");
    const request = route === "turn" && JSON.parse(body);
    channel.end(await (routes()[route] ?? HONEST[route])?.({ body, request, channel, open, ask }));
  };
  const accept = (route, channel) => void serve(route, channel).catch(() => channel.destroy());
  const mux = new Mux({ input: toGuest, output: toHost, side: "guest", maxAccepted: 99, accept });
  const postMortem = async () => ({ outOfMemory: false, detail: "the script ended" });
  return { stream: Duplex.from({ readable: toHost, writable: toGuest }), ref() {}, unref() {}, postMortem };
}

/**
 * The guest of the session s1 answers by `guest.routes`, each of which gives its reply. For any route that is left
 * out, and in every other session, it is honest.
 */
export function scriptedSandbox() {
  const guest = { routes: {} };
  const computers = new Map();
  const sandbox = new (class extends Sandbox {})({
    kind: "scripted",
    hasNetwork: false,
    configuration: "",
    maxMemoryBytes: 1 << 20,
    probing: { address: "", probeSeconds: 60, polled: false },
    probe: async () => {},
    engine: async () => ({ id: "scripted", memoryBytes: 2 ** 40 }),
    check: async () => {},
    create: async (identity) => void computers.set(computerIdOf(identity), identity),
    find: async (id) => (computers.has(id) ? { ...computers.get(id), id, state: "running" } : undefined),
    list: async () => Array.from(computers, ([id, identity]) => ({ ...identity, id, state: "running" })),
    async connect(id) {
      const { sessionId } = computers.get(id);
      return connect(() => (sessionId === "s1" ? guest.routes : {}));
    },
    pause: async () => true,
    resume: async () => {},
    destroy: async (id) => void computers.delete(id),
  });
  return { guest, sandbox };
}

export async function withScriptedGuest(options?, kind = "claude") {
  const { guest, sandbox } = scriptedSandbox();
  const session = await sandboxed(kind, sandbox, options);
  const runWith = (routes, more?) => {
    guest.routes = routes;
    return session.run("go", more);
  };
  return { ...session, guest, runWith };
}

/** The same on an engine that the test can stop and start. `name` is its address. */
export function stoppableSandbox(name = "engine") {
  const { guest, sandbox } = scriptedSandbox();
  const { provider } = sandbox;
  const streams = [];
  let isDown = false;
  provider.probing = { address: name, probeSeconds: 0.05, polled: true };
  for (const method of ["probe", "check", "engine", "create", "connect", "pause", "resume", "destroy"]) {
    const call = provider[method];
    provider[method] = async (...args) => {
      if (isDown) throw new TransientError("sandbox_unavailable", `No engine answers at ${name}.`);
      const result = await call(...args);
      if (method === "connect") streams.push(result.stream);
      return result;
    };
  }
  const stop = () => {
    isDown = true;
    for (const stream of streams.splice(0)) stream.destroy();
  };
  const start = () => {
    isDown = false;
  };
  return { guest, sandbox, stop, start };
}
