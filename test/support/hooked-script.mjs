// A user's script with an onCommitted hook. It closes nothing, and with `die` it is killed in the middle of the call.
import { ClaudeAgent, PostgresDb } from "turnhold";
import { LocalSandbox } from "turnhold/local";

const plan = JSON.parse(process.argv[2]);

async function onCommitted({ diff }) {
  if (plan.die) process.kill(process.pid, "SIGKILL");
  console.log(await diff().text());
}

const agent = new ClaudeAgent({ ...plan.agent, db: new PostgresDb(plan.db), sandbox: new LocalSandbox(), onCommitted });
await agent.run(plan.message, { sessionId: "s1" });
