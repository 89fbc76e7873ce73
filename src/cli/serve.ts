import { once } from "node:events";
import { TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import { previewDomainSchema } from "../core/preview-domain.js";
import { AgentServer, type ListenOptions } from "../server/agent-server.js";
import { needsAuthentication, resolveHost } from "../server/listen-address.js";
import { loadConfig } from "./config.js";
import { withDatabase } from "./database.js";
import { type AgentFlags, defaultKind, withAllAgents } from "./default-agents.js";
import { flagOf, LOCAL_FLAGS, type ServedModel } from "./flags.js";
import { sizeHeapForServing } from "./heap.js";
import { stopRequest } from "./interrupt.js";
import { agentFlagsIn } from "./running-server.js";
import { shellLine } from "./shell-line.js";
import { note, print } from "./terminal.js";

export type ServeFlags = Omit<AgentFlags, "model"> &
  ListenOptions & { host: string; model?: ServedModel[]; previewDomain?: string };

function curlLine(server: AgentServer, url: string): string {
  const [first] = server.service.catalog.defined;
  const runs = first ? `${url}/${first.type}s/${encodeURIComponent(first.id)}/runs` : `${url}/components`;
  const token = server.authMode === "security_key" ? "$OS_SECURITY_KEY" : "$TOKEN";
  const header = server.authMode === "none" ? "" : ` -H "Authorization: Bearer ${token}"`;
  return first ? `curl -N ${shellLine([runs])}${header} -F message=Hello` : `curl ${shellLine([runs])}${header}`;
}

async function serveUntilStopped(server: AgentServer, { port, host, allowUnauthenticated }: ServeFlags): Promise<void> {
  // Heard from before the first claim, so that no turn is ever cut off by the signal's default action.
  const stop = stopRequest().signal;
  try {
    const { url } = await server.listen({ port, host, allowUnauthenticated });
    sizeHeapForServing();
    const ids = server.service.catalog.defined.map(({ id }) => id);
    print(`turnhold serves ${ids.join(", ") || "stored components"} at ${url}`);
    print(`API docs: ${url}/docs`);
    print(`Try: ${curlLine(server, url)}`);
    if (!stop.aborted) await once(stop, "abort");
    note(
      `Stopping. Running turns get ${server.service.settings.stopTimeoutSeconds} s; a second signal leaves at once.`,
    );
  } finally {
    await server.close();
  }
}

async function serveConfig(path: string, flags: ServeFlags): Promise<void> {
  const unusable = [...LOCAL_FLAGS, "allowRepo", "previewDomain"].filter((name) => name in flags);
  if (unusable.length > 0) {
    const names = unusable.map(flagOf).join(", ");
    const message = `${names} cannot apply to a config, which makes its own database and agents. Set that in ${path}.`;
    throw new TurnholdError("invalid_settings", message);
  }
  const server = await loadConfig(path);
  server.service.command = {
    flags: {},
    defaultAgent: server.service.catalog.defined.find(({ type }) => type === "agent")?.id,
  };
  try {
    await serveUntilStopped(server, flags);
  } finally {
    await server.service.db.close();
  }
}

/** Serves a config, or else the two default agents, until a signal has come and the server has drained. */
export async function serveCommand(config: string | undefined, flags: ServeFlags): Promise<void> {
  if (config !== undefined) return serveConfig(config, flags);
  const { loopback } = await resolveHost(flags.host);
  // `listen` would refuse too, but only after minutes spent on building an image.
  if (!loopback && !flags.allowUnauthenticated && !process.env.OS_SECURITY_KEY) throw needsAuthentication(flags.host);
  const previewDomain = parse(
    previewDomainSchema.optional(),
    flags.previewDomain,
    "invalid_settings",
    "--preview-domain",
  );
  await withDatabase(flags, (db) =>
    withAllAgents(db, { ...flags, mayScript: loopback }, (agents, sandbox) => {
      const server = new AgentServer({ db, agents, previewDomain });
      const resolved = { network: "none", ...flags, sandbox: sandbox?.provider.kind ?? "none" };
      server.service.command = { flags: agentFlagsIn(resolved), defaultAgent: defaultKind() };
      return serveUntilStopped(server, flags);
    }),
  );
}
