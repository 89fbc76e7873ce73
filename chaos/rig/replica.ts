import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { History } from "../history.js";
import type { Census } from "../replica/census.js";
import type { Ready, ReplicaSettings } from "../replica/main.js";
import { switchesIn } from "../replica/store.js";
import { PATIENCE_MS } from "../waiting.js";
import { Link } from "./link.js";
import { urlOf } from "./postgres.js";

export interface Launch extends Omit<ReplicaSettings, "db"> {
  program: string;
  schema: string;
  postgresSocket: string;
  history: History;
  logFile: string;
}

/** One process, from its start to its end. */
export class Replica {
  readonly name: string;
  readonly link: Link;
  readonly process: ChildProcess;
  readonly ended: Promise<void>;
  /** Set while it serves. */
  ready: Ready | undefined;
  /** Its end is the campaign's doing. */
  doomed = false;
  attempts = 0;
  /** It could not reach the database as it started, and so ended, as it should. */
  #refused = false;

  constructor(name: string, { program, schema, postgresSocket, history, logFile, ...settings }: Launch) {
    this.name = name;
    this.link = new Link(join(settings.dir, name), postgresSocket);
    const scratch = join(settings.dir, "tmp", name);
    mkdirSync(scratch, { recursive: true });
    const db = { url: urlOf(this.link.dir, name), schema };
    this.process = fork(program, [JSON.stringify({ ...settings, db } satisfies ReplicaSettings)], {
      env: { PATH: process.env.PATH, HOME: scratch, TMPDIR: scratch },
      execArgv: ["--expose-gc", "--disable-warning=ExperimentalWarning"],
      stdio: ["ignore", "ignore", "pipe", "ipc"],
      // Ctrl-C is for the campaign, which then cleans up.
      detached: true,
    });
    this.process.once("message", (ready: Ready) => {
      this.ready = ready;
    });
    createInterface({ input: this.process.stderr as NodeJS.ReadableStream }).on("line", (line) => {
      if (line.includes('"msg":"attempt"')) this.attempts++;
      if (line.includes("database_unavailable")) this.#refused = true;
      if (/"level":"error"|MaxListenersExceeded/.test(line)) history.add("surprise", { what: `${name}: ${line}` });
      if (!line.includes('"msg":"request"')) appendFileSync(logFile, `${name} ${line}\n`);
    });
    const kill = (): void => void this.process.kill("SIGKILL");
    process.once("exit", kill);
    this.ended = once(this.process, "close").then(([code, signal]) => {
      process.off("exit", kill);
      const trapped = existsSync(`${switchesIn(settings.dir).SIGKILL}.${this.process.pid}`);
      const excused = this.doomed || trapped || (!this.ready && this.#refused) || (code === 0 && this.process.killed);
      if (!excused) history.add("surprise", { what: `${name} ended with ${signal ?? code}` });
      this.ready = undefined;
      this.link.close();
    });
  }

  get alive(): boolean {
    return this.process.exitCode === null && this.process.signalCode === null;
  }

  async census(): Promise<Census> {
    this.process.send("census");
    return (await once(this.process, "message", { signal: AbortSignal.timeout(PATIENCE_MS) }))[0];
  }

  kill(): Promise<void> {
    this.doomed = true;
    this.process.kill("SIGKILL");
    return this.ended;
  }

  /** It has to drain, and then end by itself. */
  async stop(): Promise<void> {
    const overdue = setTimeout(() => this.process.kill("SIGKILL"), PATIENCE_MS);
    this.process.kill("SIGTERM");
    await this.ended;
    clearTimeout(overdue);
  }
}
