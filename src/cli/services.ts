import { stripVTControlCharacters } from "node:util";
import type { Command } from "commander";
import type { ServiceDefinition } from "../core/service.js";
import type { WireService } from "../wire/services.js";
import type { AgentClientFlags, ServicesHandle } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { portNumber, withAgent, withSandbox } from "./flags.js";
import { cancellable, stopRequest } from "./interrupt.js";
import { requireCompleted } from "./sessions/source.js";
import { brief, note, print, printJson, printPiece, printTable } from "./terminal.js";

function withServices(
  session: string,
  flags: AgentClientFlags,
  work: (services: ServicesHandle) => Promise<void>,
): Promise<void> {
  const ifLocal = { warmSeconds: 0, callsModel: false };
  return withAgentClient({ ...flags, session }, (agent) => work(agent.services(session)), ifLocal);
}

function printServices(services: WireService[]): void {
  const rows = services.map(({ name, state, exit_code, port, restarts, declared_by, command }) => [
    name,
    state === "restarting" && exit_code !== undefined ? `restarting (exit ${exit_code})` : state,
    ...[port ?? "", restarts].map(String),
    declared_by,
    brief(command, 60),
  ]);
  if (rows.length === 0) note("The session has no services.");
  else printTable([["NAME", "STATE", "PORT", "RESTARTS", "DECLARED BY", "COMMAND"], ...rows]);
}

async function change(services: ServicesHandle, name: string, service: ServiceDefinition | null): Promise<void> {
  requireCompleted(await cancellable((signal) => services.change(name, service, signal)));
  print(`${service ? "Set" : "Removed"} the service ${name}.`);
  if (service && !services.outliveCommand)
    note("It runs whenever the session has a computer: in turnhold chat, or under turnhold serve.");
}

async function printLog(services: ServicesHandle, name: string, follow = false): Promise<void> {
  const { signal, release } = stopRequest();
  try {
    for await (const text of services.log(name, { follow, signal })) printPiece(stripVTControlCharacters(text));
  } catch (error) {
    // Ctrl-C is how following ends.
    if (!signal.aborted) throw error;
  } finally {
    release();
  }
}

/** Adds `turnhold services`. None of its commands needs a key. */
export function addServiceCommands(cli: Command): void {
  const parent = cli.command("services").description("list, set and remove a session's services, and read their logs");
  const command = (name: string, description: string): Command =>
    withAgent(withSandbox(parent.command(name, { isDefault: name === "list" }), ["docker", "local"]))
      .description(description)
      .argument("<session>");

  command("list", "list them with their state")
    .option("--json", "print one JSON array")
    .action((session: string, { json, ...flags }: AgentClientFlags & { json?: boolean }) =>
      withServices(session, flags, async (services) => (json ? printJson : printServices)(await services.list())),
    );

  command("set", "declare one and start it, or start it anew")
    .argument("<name>")
    .argument("<command>", "a shell line, in quotes; it runs in the workspace")
    .option("--port <port>", "where it listens; a preview needs one", portNumber)
    .option("--require-session", "fail if that session does not exist, rather than begin it")
    .action((session: string, name: string, line: string, { port, ...flags }: AgentClientFlags & { port?: number }) =>
      withServices(session, flags, (services) => change(services, name, { command: line, port })),
    );

  command("remove", "stop one for good")
    .argument("<name>")
    .action((session: string, name: string, flags: AgentClientFlags) =>
      withServices(session, flags, (services) => change(services, name, null)),
    );

  command("log", "print what one has written")
    .argument("<name>")
    .option("-f, --follow", "go on until Ctrl-C, or until the computer goes")
    .action((session: string, name: string, { follow, ...flags }: AgentClientFlags & { follow?: boolean }) =>
      withServices(session, flags, (services) => printLog(services, name, follow)),
    );
}
