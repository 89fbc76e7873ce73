import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { buffer, json, text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { NO_LIMITS } from "../../src/checkpoint/format/object.js";
import { readStream } from "../../src/checkpoint/format/stream.js";
import type { ServiceDefinitions } from "../../src/core/service.js";
import type { ProcessStatus } from "../../src/guest/protocol/services.js";
import type { Computer } from "../../src/sandbox/computer.js";
import type { Sandbox } from "../../src/sandbox/sandbox.js";
import { eventually } from "./agents.js";
import { streamOf } from "./checkpoint-guest.js";

/** A service that runs `onConnection` for each `socket`. */
export function tcpService(onConnection: string, { host = "127.0.0.1", port = 4100 } = {}) {
  const server = `net.createServer({ allowHalfOpen: true }, (socket) => { socket.on("error", () => {}); ${onConnection} })`;
  return { command: `node -e '${server}.listen(process.env.PORT, "${host}")'`, port };
}

export const PID_SERVICE = tcpService("socket.end(String(process.pid))");

/** The guest's routes for services, as a test calls them. */
export function servicesIn(computer: Computer) {
  const { guest } = computer;
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  const connect = (service: string, waitMs = 30_000) => guest.attach({ type: "connect", service, waitMs }, signal);
  const follow = (service: string) => guest.attach({ type: "log", service, follow: true }, signal);
  const log = async (service: string) => text(await guest.attach({ type: "log", service, follow: false }, signal));
  return {
    computer,
    guest,
    signal,
    connect,
    follow,
    log,
    set: (services: ServiceDefinitions, more = {}) => guest.services({ services, env: {}, ...more }, signal),
    awake: (awake: boolean) => guest.awake({ awake }, signal),
    /** Without the definitions, which the test has given. */
    status: async () =>
      ((await json(await guest.attach({ type: "status" }, signal))) as ProcessStatus[]).map(
        ({ command: _command, port: _port, ...state }) => state,
      ),
    ask: async (service: string) => text((await connect(service)).end()),
    logged: (service: string, words: string) => eventually(async () => expect(await log(service)).toContain(words)),
    sh: async (line: string) => (await computer.exec(line)).stdout.trim(),
    activity: (baseRoot?: string) => guest.activity({ baseRoot }, signal),
    /** Moves the base, and gives its root. */
    async capture(baseRoot?: string) {
      const call = { full: false, baseRoot, limits: { workspace: NO_LIMITS, home: NO_LIMITS } };
      for await (const record of readStream(streamOf(await buffer(guest.capture(call, signal)))))
        if (record.type === "root") return record.id;
    },
  };
}

export async function startForServices(sandbox: Sandbox) {
  const computer = await sandbox.create({ namespace: randomUUID(), sessionId: "s1" });
  onTestFinished(() => computer.destroy());
  return servicesIn(computer);
}
