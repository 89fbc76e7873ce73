import { AgentServer } from "turnhold";
import { TurnholdClient } from "turnhold/client";
import { close, coder, sessionId } from "./coder.mjs";

const server = new AgentServer({ agents: [coder], logger: false });
const { url } = await server.listen({ port: 0 });
const remote = new TurnholdClient({ url }).agent("coder");

const request = { message: "$ echo once >> note; cat note", session_id: sessionId };
const once = { idempotencyKey: crypto.randomUUID() };
for await (const { event } of remote.stream(request, once)) {
  if (event !== "RunContent" && event !== "CustomEvent") console.log(event);
}
console.log("the retry:", (await remote.run(request, once)).tools[0].result);

await server.close();
await close();
