import { mkdirSync, writeFileSync } from "node:fs";
import type { CaptureCall, ExecCall, GuestRoute, HelloCall, HelloReply, TurnCall } from "../protocol/guest-messages.js";
import { HOME_DIR, RUNTIME_DIR, WORKSPACE_DIR } from "../protocol/layout.js";
import { Mux } from "../protocol/mux/mux.js";
import { Call } from "./call.js";
import { exec } from "./exec.js";
import { GuestFiles } from "./files/guest-files.js";
import { openGatewayPort } from "./gateway-port.js";
import { Processes } from "./processes.js";
import { turnHostOver } from "./turn-host.js";
import { Turns } from "./turns.js";
import { unpack } from "./unpack.js";

const processes = Processes.ofThisComputer();
// Agents stop their dev servers with `pkill node`, and the guest runs under the agent's own uid.
process.title = "turnhold-guest";
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => {});

mkdirSync(HOME_DIR, { recursive: true });
// A restore gives every file a new inode and ctime. Git would take each for changed, and read them all again.
writeFileSync(`${HOME_DIR}/.gitconfig`, "[core]\n\ttrustctime = false\n\tcheckStat = minimal\n");

const files = new GuestFiles({ workspaceDir: WORKSPACE_DIR, runtimeDir: RUNTIME_DIR });
const turns = new Turns(processes);

const routes: Record<GuestRoute, (call: Call) => Promise<void>> = {
  async hello(call) {
    turns.prepare((await call.json<HelloCall>()).harness);
    await call.send({ gatewayPort: await gatewayPort } satisfies HelloReply);
  },
  async ping() {},
  async turn(call) {
    await call.send(await turns.run(await call.json<TurnCall>(), call.send, call.signal, turnHostOver(mux)));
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
  unpack: (call) => unpack(call.body),
};

const mux: Mux = new Mux({
  input: process.stdin,
  output: process.stdout,
  side: "guest",
  maxAccepted: Number.POSITIVE_INFINITY,
  accept: (route, channel) => void Call.answer(channel, routes[route as GuestRoute]),
});
const gatewayPort = openGatewayPort(mux);

// The end of the stream is the end of the computer: init exits with the guest, and the kernel ends the rest.
await mux.closed;
process.exit(0);
