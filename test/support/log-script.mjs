// A user's script that follows a service's log up to the word "last", and closes nothing.
import { ClaudeAgent, PostgresDb } from "turnhold";
import { LocalSandbox } from "turnhold/local";

const [url, schema] = process.argv.slice(2);
const db = new PostgresDb({ url, schema, poolSize: 2 });
const agent = new ClaudeAgent({ id: "coder", db, sandbox: new LocalSandbox() });
for await (const text of agent.session("s1").services.log("talker", { follow: true })) {
  process.stdout.write(text);
  if (/^last$/m.test(text)) break;
}
