// The program that AgentCore starts, as root, in each microVM. It is bundled into one file.
import { createServer, type IncomingMessage } from "node:http";
import { messageOf } from "../../../core/errors.js";
import type { RootRefusal } from "../answers.js";
import { MAX_MESSAGE_BYTES, ROOT_PROGRAM, type RootCall, WIRE_VERSION } from "../wire.js";
import { MicroVm } from "./micro-vm.js";

// On a host it would stop and kill every process of the user who has uid 1000.
if (process.argv[1] !== ROOT_PROGRAM || process.getuid?.() !== 0) {
  console.error("This is turnhold's root server. It runs only in the image that `turnhold agentcore deploy` builds.");
  process.exit(2);
}
// By this name the guest knows that it is in a computer.
process.title = "turnhold-root";

const microVm = new MicroVm();

async function answer(request: IncomingMessage): Promise<object> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size <= MAX_MESSAGE_BYTES) chunks.push(chunk);
  }
  if (size > MAX_MESSAGE_BYTES) throw new Error(`a call may have ${MAX_MESSAGE_BYTES} bytes at most`);
  const call = JSON.parse(Buffer.concat(chunks).toString()) as RootCall & { version: unknown };
  return call.version === WIRE_VERSION ? microVm.answer(call) : ({ refused: "incompatible" } satisfies RootRefusal);
}

const server = createServer({ noDelay: true }, async (request, response) => {
  const reply = (body: object): unknown =>
    response.setHeader("content-type", "application/json").end(JSON.stringify(body));
  const route = `${request.method} ${request.url?.split("?")[0]}`;
  // No time_of_last_update: one that moves would keep the session from ever being idle.
  if (route === "GET /ping") return reply({ status: microVm.busy ? "HealthyBusy" : "Healthy" });
  if (route !== "POST /invocations") return response.writeHead(404).end();
  return reply(await answer(request).catch((error): RootRefusal => ({ refused: "failed", detail: messageOf(error) })));
});
// The service closes its own idle connections. If this end did, it could do so just as a call sets out.
server.keepAliveTimeout = 0;
server.listen(8080, "0.0.0.0");
