// The stand-in's microVMs: the real image, with its own entry point, in a container for each session.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { addRootServer } from "../../../src/sandbox/agentcore/image.js";
import { DockerClient, reasonIn } from "../../../src/sandbox/docker/client.js";
import type { MicroVm } from "./service.js";

// The test engine has a network namespace of its own, so port 8080 is reached through a socket in a shared folder.
// Loaded into the container's first Node, which saves starting a second.
const FORWARDER = `
const net = require("node:net");
net.createServer((outside) => {
  const inside = net.connect({ port: 8080, host: "127.0.0.1", noDelay: true });
  require("node:stream").pipeline(outside, inside, outside, () => {});
}).listen(process.env.PLATFORM_SOCKET).unref();`;

export class Containers {
  /** AWS does not say whether a microVM's container may mount. */
  mayMount = true;
  image: string;
  /** The runtime's environment variables. */
  env = {};
  #count = 0;
  readonly #dir = mkdtempSync(join(tmpdir(), "turnhold-agentcore-"));

  private constructor(
    readonly docker: DockerClient,
    readonly builtImage: string,
  ) {
    this.image = builtImage;
    writeFileSync(join(this.#dir, "forwarder.cjs"), FORWARDER);
  }

  static async open({ host, image }) {
    const docker = await DockerClient.open(host);
    return new Containers(docker, await addRootServer(docker, { from: image, tag: `${image}-agentcore` }));
  }

  reset() {
    Object.assign(this, { mayMount: true, image: this.builtImage, env: {} });
  }

  close() {
    this.docker.close();
    rmSync(this.#dir, { recursive: true });
  }

  readonly boot = async (): Promise<MicroVm> => {
    const socket = `${this.#count++}.sock`;
    const body = {
      Image: this.image,
      Labels: { "turnhold.stand-in": this.#dir },
      Env: [
        ...Object.entries(this.env).map(([name, value]) => `${name}=${value}`),
        ...["NODE_OPTIONS=--require=/platform/forwarder.cjs", `PLATFORM_SOCKET=/platform/${socket}`],
        "PLATFORM_SECRET=canary",
      ],
      HostConfig: {
        Binds: [`${this.#dir}:/platform`],
        NetworkMode: "none",
        LogConfig: { Type: "none" },
        ...(this.mayMount && { CapAdd: ["SYS_ADMIN"], SecurityOpt: ["apparmor=unconfined"] }),
      },
    };
    const created = await this.docker.call("POST", "/containers/create", { body });
    if (created.status !== 201) throw new Error(reasonIn(created));
    const path = `/containers/${created.body.Id}`;
    const agent = new Agent({ keepAlive: true });
    const send = (method, route, payload?) =>
      new Promise<Buffer>((resolve, reject) => {
        request({ agent, socketPath: join(this.#dir, socket), method, path: route }, (response) =>
          buffer(response).then((bytes) => (response.statusCode < 400 ? resolve(bytes) : reject(new Error())), reject),
        )
          .on("error", reject)
          .end(payload);
      });
    const vm = {
      dockerId: created.body.Id,
      invoke: (payload) => send("POST", "/invocations", payload),
      ping: () => send("GET", "/ping").then((bytes) => JSON.parse(String(bytes))),
      stop: async () => {
        await this.docker.call("DELETE", path, { query: { force: "1" } });
        agent.destroy();
      },
    };

    await this.docker.call("POST", `${path}/start`);
    let exited = false;
    this.docker.call("POST", `${path}/wait`, { timeoutMs: 3_600_000 }).then(
      () => (exited = true),
      () => {},
    );
    while (!(await vm.ping().catch(() => false))) {
      if (exited) return vm.stop().then(() => Promise.reject(new Error("The container exited")));
      await sleep(10);
    }
    return vm;
  };
}
