import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { packageDir } from "../src/core/folders.js";
import type { Setting } from "./parts.js";
import { API_KEY } from "./stage.js";

/** Options for bench/server-config.mjs. */
export interface Plan {
  schema: string;
  agent?: object;
  sandbox?: object;
  queue?: object;
}

/** What is used of a frame of an event stream. */
export interface Frame {
  event: string;
  run_id: string;
  content?: string;
}

interface WireRun {
  run_id: string;
  status: string;
  tools?: { tool_call_error?: boolean }[];
  metadata: { timings: Record<string, number>; sandbox: { resumed: boolean } };
}

/** `turnhold serve` in a process of its own, so that its memory holds nothing of the benchmark's or the model's. */
export class Server {
  readonly process: ChildProcess;
  readonly url: string;

  private constructor(child: ChildProcess, url: string) {
    this.process = child;
    this.url = url;
  }

  /** Resolves once it says that it is ready. */
  static async start({ databaseUrl, docker }: Setting, { schema, agent, sandbox, queue }: Plan): Promise<Server> {
    const plan = {
      db: { url: databaseUrl, schema },
      agent: { apiKey: API_KEY, baseUrl: "http://127.0.0.1:9", ...agent },
      sandbox: { ...docker, ...sandbox },
      queue: { stopTimeoutSeconds: 0, ...queue },
    };
    const args = [join(packageDir(), "dist/cli/main.js"), "serve", join(packageDir(), "bench/server-config.mjs")];
    const env = { ...process.env, PLAN: JSON.stringify(plan) };
    // With --profile, each server writes one of its own.
    const profiled = process.execArgv.filter((flag) => /^--cpu-prof(-dir=|$)/.test(flag));
    const command = [...profiled, ...args, "--port", "0"];
    const child = spawn(process.execPath, command, { env, stdio: ["ignore", "pipe", "pipe"] });
    process.once("exit", () => child.kill());
    createInterface(child.stderr).on("line", (line) => line.startsWith("Stopping.") || console.error(line));
    for await (const line of createInterface(child.stdout)) {
      const url = /http:\S+/.exec(line)?.[0];
      if (!url) continue;
      const server = new Server(child, url);
      (await server.#call("/ready")).resume();
      return server;
    }
    throw new Error("The server did not start.");
  }

  /** Its resident memory in MB: now, or the most that it has ever had. */
  memory(which: "VmRSS" | "VmHWM"): number {
    const status = readFileSync(`/proc/${this.process.pid}/status`, "utf8");
    return (Number(new RegExp(`${which}:\\s+(\\d+)`).exec(status)?.[1]) * 1024) / 1e6;
  }

  /** Resolves with a completed run of the Claude agent. */
  async turn(sessionId: string, message: string): Promise<WireRun> {
    const form = { message, session_id: sessionId, stream: "false" };
    const run = (await json(await this.#call("/agents/claude/runs", form))) as WireRun;
    if (run.status === "COMPLETED" && !run.tools?.some((call) => call.tool_call_error)) return run;
    throw new Error(`A turn failed: ${JSON.stringify(run)}`);
  }

  /** Starts a run of the talker, or follows one from its start. */
  async *stream(run: { message: string; session_id: string } | string): AsyncGenerator<Frame> {
    const response = await (typeof run === "string"
      ? this.#call(`/agents/talker/runs/${run}/resume`)
      : this.#call("/agents/talker/runs", run));
    try {
      for await (const line of createInterface(response))
        if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    } finally {
      response.destroy();
    }
  }

  async stop(): Promise<void> {
    if (this.process.kill()) await once(this.process, "exit");
  }

  /** Not fetch, whose own work would take more of the two cores than the server's does. */
  async #call(path: string, form?: Record<string, string>): Promise<IncomingMessage> {
    const headers = { "content-type": "application/x-www-form-urlencoded" };
    const sent = request(this.url + path, { agent: false, ...(form && { method: "POST", headers }) });
    const [response] = await once(sent.end(form && String(new URLSearchParams(form))), "response");
    if (response.statusCode === 200) return response;
    throw new Error(`${path} answered ${response.statusCode}: ${JSON.stringify(await json(response))}`);
  }
}
