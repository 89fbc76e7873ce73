import { AgentServer, ClaudeAgent, CodexAgent, PostgresDb, type RunContext } from "../../src/index.js";
import { DockerSandbox } from "../../src/sandbox/docker/index.js";
import { agentsOf, type Plan } from "../plan.js";
import { ASK, keyFor } from "../prompts.js";
import { takeCensus, trackListeners } from "./census.js";
import { SABOTEURS } from "./sabotages.js";
import { FaultyStore } from "./store.js";

/** A replica, made from the public API as a user's program would be. */

export interface ReplicaSettings
  extends Pick<Plan, "harness" | "leaseSeconds" | "warmSeconds" | "savepointSeconds" | "census" | "sabotage"> {
  db: { url: string; schema: string };
  docker: { host: string; image: string };
  model: { anthropicUrl: string; openaiUrl: string };
  dir: string;
}

export interface Ready {
  port: number;
  replicaId: string;
}

const settings: ReplicaSettings = JSON.parse(process.argv[2] ?? "");
if (settings.census) trackListeners();

const db = new PostgresDb({ ...settings.db, queue: { leaseSeconds: settings.leaseSeconds } });
const sandbox = new DockerSandbox(settings.docker);
const agents = agentsOf(settings).map((id) => {
  const options = {
    id,
    db,
    sandbox,
    apiKey: ({ runId }: RunContext) => keyFor(runId),
    warmComputerSeconds: settings.warmSeconds,
    savepointSeconds: settings.savepointSeconds,
    checkpoints: id.endsWith("-files") ? { store: new FaultyStore(settings.dir) } : {},
    requireApproval: ({ args }: { args: Record<string, unknown> }) => String(args.command).includes(ASK),
  };
  return id.startsWith("codex")
    ? new CodexAgent({ ...options, baseUrl: settings.model.openaiUrl })
    : new ClaudeAgent({ ...options, baseUrl: settings.model.anthropicUrl });
});

if (settings.sabotage) await SABOTEURS[settings.sabotage](await db.open());

const server = new AgentServer({ db, agents });
process.once("SIGTERM", () => void server.close().finally(() => db.close()));
process.once("disconnect", () => process.exit(1));
process.on("message", async () => process.send?.(await takeCensus()));
// So that a replica which is told to stop shows that it has nothing left to keep it alive.
process.channel?.unref();

const { port } = await server.listen({ port: 0 });
const { replicaId } = await db.open();
process.send?.({ port, replicaId } satisfies Ready);
