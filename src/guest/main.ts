import { mkdirSync } from "node:fs";
import { Duplex } from "node:stream";
import type { CaptureCall, ExecCall, HelloCall, HelloReply, TurnCall } from "../protocol/guest-messages.js";
import { HOME_DIR, RUNTIME_DIR, WORKSPACE_DIR } from "../protocol/layout.js";
import { Connections } from "./connections.js";
import { exec } from "./exec.js";
import { GuestFiles } from "./files/guest-files.js";
import { Processes } from "./processes.js";
import { serve } from "./server.js";
import { Turns } from "./turns.js";

const processes = Processes.ofThisComputer();
mkdirSync(HOME_DIR, { recursive: true });

const files = new GuestFiles({ workspaceDir: WORKSPACE_DIR, runtimeDir: RUNTIME_DIR });
const turns = new Turns(processes);
const connections = new Connections();

// The end of the stream is the end of the computer: init exits with the guest, and the kernel ends the rest.
await serve(Duplex.from({ readable: process.stdin, writable: process.stdout }), {
  async hello(call) {
    turns.prepare((await call.json<HelloCall>()).harness);
    await call.send({ gatewayPort: await connections.port } satisfies HelloReply);
  },
  async turn(call) {
    await call.send(await turns.run(await call.json<TurnCall>(), call.send, call.signal));
  },
  async exec(call) {
    await call.send(await exec(await call.json<ExecCall>(), call.signal));
  },
  async capture(call) {
    const request = await call.json<CaptureCall>();
    await processes.quiesce(turns.harnessPid);
    for await (const bytes of files.capture(request)) await call.write(bytes);
  },
  async restore(call) {
    await processes.quiesce(turns.harnessPid);
    await files.restore(call.body);
  },
  connections: (call) => connections.announce(call),
  connection: (call) => connections.tunnel(call),
});
process.exit(0);
