import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { noSuchService, type ServiceChange, serviceNameSchema, serviceSchema } from "../core/service.js";
import type { ProcessStatus } from "../guest/protocol/services.js";
import { HARNESSES } from "../harness/definitions.js";
import { SERVICE_TOOLS } from "../harness/service-tools.js";
import { readLog, readStatuses } from "../sandbox/service-streams.js";
import type { ComputerTool } from "./host-tools.js";
import type { HarnessSetup } from "./sandboxed-agent.js";
import type { SavingTurn } from "./savepoints.js";
import { changeService } from "./services.js";

/** The tools with which an agent starts and stops its session's services. The host runs them, and records what they declare. */

const PORT_WAIT_MS = 20_000;
/** A service with no port shows only by staying alive that it has started. */
const CRASH_WAIT_MS = 1000;
const POLL_MS = 50;
const START_TAIL_CHARACTERS = 4000;
const LOG_TAIL_CHARACTERS = 16_000;

const nameSchema = z.object({ name: serviceNameSchema.describe('A short name, such as "web".') });
const startSchema = nameSchema.extend({
  command: serviceSchema.shape.command.describe("A shell line that stays in the foreground: no & and no nohup."),
  port: serviceSchema.shape.port.describe("The port that the command listens on, if any. A preview needs it."),
});

async function statusOf(
  { computer }: SavingTurn,
  name: string,
  signal: AbortSignal,
): Promise<ProcessStatus | undefined> {
  const statuses = await readStatuses(await computer.guest.attach({ type: "status" }, signal), signal);
  return statuses.find((status) => status.name === name);
}

const hasEnded = ({ state, restarts }: ProcessStatus): boolean => state === "restarting" || restarts > 0;

/** Waits until a service that has just been started has opened its port or has ended, for a limited time. */
async function settledStatus(
  turn: SavingTurn,
  { name, port }: z.output<typeof startSchema>,
  signal: AbortSignal,
): Promise<ProcessStatus | undefined> {
  const deadline = performance.now() + (port === undefined ? CRASH_WAIT_MS : PORT_WAIT_MS);
  for (;;) {
    const status = await statusOf(turn, name, signal);
    const isOpen = port !== undefined && status?.state === "running";
    if (!status || isOpen || hasEnded(status) || performance.now() >= deadline) return status;
    await sleep(POLL_MS, undefined, { signal });
  }
}

function inWords(name: string, status: ProcessStatus | undefined): string {
  if (!status) return `The service "${name}" is not running.`;
  const { state, port, restarts, exitCode } = status;
  const code = exitCode === undefined ? "" : ` with exit code ${exitCode}`;
  if (state === "restarting")
    return `The service "${name}" has ended${code}. It is started again and again until you fix, replace or stop it.`;
  const before = restarts > 0 ? ` It has ended before${code}. Restarts so far: ${restarts}.` : "";
  if (state === "starting") return `The service "${name}" is running, but has not opened port ${port} yet.${before}`;
  return `The service "${name}" is running${port === undefined ? "" : ` on port ${port}`}.${before}`;
}

async function logTail({ computer }: SavingTurn, service: string, most: number, signal: AbortSignal): Promise<string> {
  const stream = await computer.guest.attach({ type: "log", service, follow: false }, signal);
  let log = "";
  for await (const text of readLog(stream, false, signal)) log += text;
  const tail = stripVTControlCharacters(log.slice(-most)).toWellFormed().trimEnd();
  if (!tail) return "Its log is empty.";
  return `${log.length > most ? "The end of its log" : "Its log"}:\n${tail}`;
}

function toolsFor(turn: SavingTurn): ComputerTool[] {
  const { shellTool } = HARNESSES[turn.agent.harness.settings.kind];
  let changing: Promise<unknown> = Promise.resolve();
  async function change(wanted: ServiceChange, signal: AbortSignal): Promise<void> {
    // One by one, since calls come side by side and each tells the guest of all services.
    const changed = changing.then(() => changeService(turn, wanted, signal));
    changing = changed.catch(() => {});
    await changed;
    // A preview is made only of a service that a savepoint has.
    turn.savepoints.takeAtNextRequest();
  }
  const start: ComputerTool<typeof startSchema> = {
    name: SERVICE_TOOLS.start,
    description:
      "Starts a service: a command, such as a dev server or a watcher, that goes on running after your turn. It runs " +
      "in the workspace, is restarted when it ends, and the user can open its port as a preview. A service of the " +
      "same name is replaced, so call this again to restart one. Waits for the port, and gives the state and the log.",
    inputSchema: startSchema,
    shellTool,
    async execute(args, { signal }) {
      const { name, ...service } = args;
      await change({ name, service }, signal);
      const status = await settledStatus(turn, args, signal);
      const report = `${inWords(name, status)}\n${await logTail(turn, name, START_TAIL_CHARACTERS, signal)}`;
      if (status && hasEnded(status)) throw new Error(report);
      return report;
    },
  };
  const stop: ComputerTool<typeof nameSchema> = {
    name: SERVICE_TOOLS.stop,
    description: "Stops a service for good. Killing its process would only have it restarted.",
    inputSchema: nameSchema,
    async execute({ name }, { signal }) {
      await change({ name, service: null }, signal);
      return `The service "${name}" is stopped.`;
    },
  };
  const readItsLog: ComputerTool<typeof nameSchema> = {
    name: SERVICE_TOOLS.log,
    description: "Gives a service's state, and the end of what it has written to its standard output and error.",
    inputSchema: nameSchema,
    readOnly: true,
    async execute({ name }, { signal }) {
      const status = await statusOf(turn, name, signal);
      if (!status) throw noSuchService(name, turn.computer.services ?? {});
      return `${inWords(name, status)}\n${await logTail(turn, name, LOG_TAIL_CHARACTERS, signal)}`;
    },
  };
  return [start, stop, readItsLog];
}

/** The agent's harness, with these tools for the turn's computer if it is to have them. */
export function withServiceTools(turn: SavingTurn): HarnessSetup {
  const { harness, hasServiceTools } = turn.agent;
  return hasServiceTools ? { ...harness, tools: harness.tools.with(toolsFor(turn)) } : harness;
}
