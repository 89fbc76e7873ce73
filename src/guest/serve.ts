import { lstatSync, mkdirSync, readdirSync } from "node:fs";
import { NO_LIMITS } from "../checkpoint/format/object.js";
import { HOME_DIR, HOME_FOLDERS, RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../core/layout.js";
import { type AttachRoutes, answerAttach } from "./attach.js";
import { GuestCall } from "./call.js";
import { exec } from "./exec.js";
import { GuestFiles } from "./files/guest-files.js";
import { openGatewayPort } from "./gateway-port.js";
import { GitConfig } from "./git-config.js";
import { linkOldHome, trimHome } from "./home.js";
import { LoopbackPorts } from "./loopback-ports.js";
import { Processes } from "./processes.js";
import type {
  CaptureCall,
  ExecCall,
  GuestRoute,
  HelloCall,
  HelloReply,
  HoldCall,
  TrimReply,
  TurnEnd,
} from "./protocol/messages.js";
import { Mux } from "./protocol/mux/mux.js";
import type { ActivityCall, ActivityReply, AwakeCall, NoticeCall } from "./protocol/services.js";
import type { TrustCall } from "./protocol/trust.js";
import { memoryInUse } from "./resources.js";
import { Services } from "./services/services.js";
import { Terminals } from "./terminal/terminals.js";
import { Trust } from "./trust.js";
import { turnHostOver } from "./turn-host.js";
import { Turns } from "./turns.js";
import { unpack } from "./unpack.js";

const processes = Processes.ofThisComputer();
// Agents stop their dev servers with `pkill node`, and the guest runs under the agent's own uid.
process.title = "turnhold-guest";
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => {});

function prepareHome(): void {
  for (const folder of HOME_FOLDERS) mkdirSync(`${HOME_DIR}/${folder}`, { recursive: true });
}

const isEmptyFolder = (path: string): boolean =>
  (lstatSync(path).mode & 0o700) === 0o700 && readdirSync(path).length === 0;

prepareHome();
const gitConfig = new GitConfig(process.env);
const trust = new Trust(process.env);
const loopbackPorts = new LoopbackPorts();
const files = new GuestFiles({
  workspaceDir: WORKSPACE_DIR,
  runtimeDir: RUNTIME_DIR,
  homeDir: HOME_DIR,
  scratchDir: SCRATCH_DIR,
});
const turns = new Turns(processes);
const { kept } = processes;
const services = new Services(kept, isOwnPort);
const terminals = new Terminals(kept);
let homeLimits = NO_LIMITS;

let reading: Promise<unknown> = Promise.resolve();

/** A capture that the host has given up goes on until its next write, and the next must not begin beside it. */
function oneAtATime<Result>(work: () => Promise<Result>): Promise<Result> {
  const done = reading.then(work);
  reading = done.catch(() => {});
  return done;
}

/** A preview of one of these would lead to the gateway or to the harness's tools, from outside. */
async function isOwnPort(port: number): Promise<boolean> {
  return port === (await gatewayPort) || port === turns.toolPort || loopbackPorts.has(port);
}

const withFilesStill = (work: () => Promise<void>): Promise<void> => oneAtATime(() => kept.whileStopped(work));

const isBusy = (): boolean => services.areBusy || terminals.areBusy;

type CallRoute = Exclude<GuestRoute, "attach">;

const routes: Record<CallRoute, (call: GuestCall) => Promise<void>> = {
  async hello(call) {
    const hello = await call.json<HelloCall>();
    gitConfig.write(hello.gitIdentity);
    homeLimits = hello.homeLimits ?? NO_LIMITS;
    turns.prepare(hello.harness);
    await call.send({ gatewayPort: await gatewayPort } satisfies HelloReply);
  },
  async remotes(call) {
    gitConfig.routeRemotes(await call.json(), await gatewayPort);
  },
  async trust(call) {
    const { certificate, loopback } = await call.json<TrustCall>();
    trust.add(certificate);
    await loopbackPorts.open(loopback, await gatewayPort);
  },
  async ping() {},
  async turn(call) {
    const end = await turns.run(await call.json(), call.send, call.signal, turnHostOver(mux));
    await call.send({ ...end, eviction: await trimHome(homeLimits, kept) } satisfies TurnEnd);
  },
  async interrupt(call) {
    await call.json();
    await turns.interrupt();
  },
  async hold(call) {
    const { moment } = await call.json<HoldCall>();
    await call.send(await oneAtATime(() => turns.hold(moment)));
  },
  async exec(call) {
    await call.send(await exec(await call.json<ExecCall>(), call.signal, call.send));
  },
  async trim(call) {
    await call.json();
    await processes.quiesce(turns.harnessPid);
    await call.send({ eviction: await trimHome(homeLimits, kept) } satisfies TrimReply);
  },
  async capture(call) {
    const request = await call.json<CaptureCall>();
    await withFilesStill(async () => {
      if (!processes.areHeld) await processes.quiesce(turns.harnessPid);
      try {
        for await (const bytes of files.capture(request, kept.pids)) await call.write(bytes);
      } finally {
        processes.release();
      }
    });
  },
  async restore(call) {
    await kept.whileStopped(async () => {
      services.clear();
      kept.disown();
      await processes.quiesce(turns.harnessPid);
      linkOldHome(await files.restore(call.body));
      // A session that began with a plan has an empty one.
      if (isEmptyFolder(HOME_DIR)) prepareHome();
    });
  },
  // In mid-turn, a savepoint must not catch a file half written.
  unpack: (call) => oneAtATime(() => unpack(call.body)),
  async services(call) {
    await services.set(await call.json());
  },
  async awake(call) {
    await kept.setAwake((await call.json<AwakeCall>()).awake);
  },
  async activity(call) {
    const { baseRoot } = await call.json<ActivityCall>();
    // The look before a freeze may be the last, so it takes nothing from earlier ones.
    const how = { afresh: kept.areAsleep };
    const changed = baseRoot !== undefined && (await oneAtATime(() => files.differFrom(baseRoot, how)));
    await call.send({ changed, busy: isBusy(), memoryBytes: memoryInUse(kept.pids) } satisfies ActivityReply);
  },
  async notice(call) {
    terminals.notice((await call.json<NoticeCall>()).text);
  },
};

const attachRoutes: AttachRoutes = {
  ...services.routes,
  terminal: terminals.route,
};

const mux: Mux = new Mux({
  input: process.stdin,
  output: process.stdout,
  side: "guest",
  maxAccepted: Number.POSITIVE_INFINITY,
  accept: (route, channel) =>
    void (route === "attach"
      ? answerAttach(channel, attachRoutes)
      : GuestCall.answer(channel, routes[route as CallRoute])),
});
const gatewayPort = openGatewayPort(mux);

// The end of the stream is the end of the computer: init exits with the guest, and the kernel ends the rest.
await mux.closed;
process.exit(0);
