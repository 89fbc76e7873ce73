// A user's script, on the built package. It never closes anything; its plan says where it is to die instead.
import { ClaudeAgent, CodexAgent, FileCheckpointStore, PostgresDb } from "turnhold";
import { AgentCoreSandbox } from "turnhold/agentcore";
import { DockerSandbox } from "turnhold/docker";
import { LocalSandbox } from "turnhold/local";

const plan = JSON.parse(process.argv[2]);

function reach(point) {
  if (plan.dieAt === point) process.kill(process.pid, "SIGKILL");
}

class MortalStore extends FileCheckpointStore {
  reads = 0;
  async get(...args) {
    reach(this.reads++ === 0 ? "opening the checkpoint" : "restoring files");
    return super.get(...args);
  }
  async put(...args) {
    reach("before writing a pack");
    await super.put(...args);
    reach("after writing a pack");
  }
}

function sandbox() {
  if (plan.agentCore) return new AgentCoreSandbox(plan.agentCore);
  return plan.docker ? new DockerSandbox(plan.docker) : new LocalSandbox();
}

const agent = new (plan.kind === "claude" ? ClaudeAgent : CodexAgent)({
  ...plan.agent,
  db: new PostgresDb(plan.db),
  sandbox: sandbox(),
  checkpoints: { store: plan.storeDir && new MortalStore({ dir: plan.storeDir }) },
});
for await (const event of agent.stream(plan.message, { sessionId: "s1" })) {
  console.log(JSON.stringify(event));
  if (event.tool?.args && JSON.stringify(event.tool.args).includes("sleep")) reach("in a tool call");
}
// Stays alive, with its computer warm, for as long as its input is open.
if (plan.linger) process.stdin.resume();
