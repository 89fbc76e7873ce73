// A server with both harness agents in Docker, on a schema that exists: from its spawn to its answer to /ready.
import { setTimeout as sleep } from "node:timers/promises";
import { figuresOf, interleaved } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, shown } from "./report.js";
import { Server } from "./server.js";

const IDLE_MS = 1000;

export default async function (setting: Setting): Promise<void> {
  const memory: number[] = [];
  const start = async (): Promise<number> => {
    const started = performance.now();
    const server = await Server.start(setting, { schema: "start" });
    const ms = performance.now() - started;
    await sleep(IDLE_MS);
    memory.push(server.memory("VmRSS"));
    await server.stop();
    return ms;
  };
  const figures = await interleaved({ rounds: Math.ceil(setting.rounds / 3), restMs: 0 }, { start });
  bound("Server's start", figures.start.median, "ms", 2000, [shown(figures.start)]);
  bound("Server's memory when idle", figuresOf(memory.slice(1)).median, "MB", 124);
}
