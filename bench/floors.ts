// The least that each thing can cost: Docker and the harnesses with no turnhold around them.
import { once } from "node:events";
import { cp, mkdir, mkdtemp, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { z } from "zod";
import { ClaudeHarness } from "../src/harness/claude/claude-harness.js";
import { CodexHarness } from "../src/harness/codex/codex-harness.js";
import type { HarnessKind } from "../src/harness/definitions.js";
import type { Harness } from "../src/harness/harness.js";
import type { ModelAccess } from "../src/harness/turn.js";
import { type DockerClient, read } from "../src/sandbox/docker/client.js";
import { type Side, timed } from "./measure.js";

/** A container with Docker's defaults, whose Node echoes its input. */
export class BareContainer {
  readonly #client: DockerClient;
  readonly #path: string;
  readonly #socket: Socket;

  private constructor(client: DockerClient, id: string, socket: Socket) {
    this.#client = client;
    this.#path = `/containers/${id}`;
    this.#socket = socket.resume();
  }

  /** Create, attach, start, and the first reply. */
  static async start(client: DockerClient, image: string): Promise<BareContainer> {
    const body = {
      Image: image,
      Entrypoint: ["node", "-e", "console.log('up'); process.stdin.pipe(process.stdout)"],
      OpenStdin: true,
      HostConfig: { NetworkMode: "none", LogConfig: { Type: "none" } },
    };
    const created = await client.call("POST", "/containers/create", { body });
    const { Id } = read(created, z.object({ Id: z.string() }), "create");
    const container = new BareContainer(client, Id, await client.attach(Id));
    await Promise.all([once(container.#socket, "data"), container.#post("start")]);
    return container;
  }

  freeze(): Promise<void> {
    return this.#post("pause");
  }

  /** Unpause, and the first reply. It leaves the container frozen again. */
  readonly unfreeze: Side = async () => {
    const ms = await timed(async () => {
      await this.#post("unpause");
      this.#socket.write("?");
      await once(this.#socket, "data");
    });
    await this.freeze();
    return ms;
  };

  async remove(): Promise<void> {
    this.#socket.destroy();
    await this.#client.call("DELETE", this.#path, { query: { force: "1" } });
  }

  async #post(action: string): Promise<void> {
    const { status } = await this.#client.call("POST", `${this.#path}/${action}`);
    if (status !== 204) throw new Error(`Docker answered ${action} with ${status}.`);
  }
}

export function bareContainerStart(client: DockerClient, image: string): Side {
  return async () => {
    const started = performance.now();
    const container = await BareContainer.start(client, image);
    const ms = performance.now() - started;
    await container.remove();
    return ms;
  };
}

/** Apart from HOME, as in a computer: the harness's own writes would else look like changed settings, and restart it. */
const STATE = "state";

/**
 * A harness process on the host, with no computer, relay or database. It is driven by the guest's own adapter, so that
 * its flags are no slower than a turn's.
 */
export class BareHarness {
  readonly #kind: HarnessKind;
  readonly #access: ModelAccess;
  readonly #cwd: string;
  readonly #home: string;
  readonly #harness: Harness;
  #nativeId: string | undefined;

  private constructor(kind: HarnessKind, access: ModelAccess, cwd: string, home: string) {
    this.#kind = kind;
    this.#access = access;
    this.#cwd = cwd;
    this.#home = home;
    const place = { sandboxed: true, cwd, env: { PATH: process.env.PATH, HOME: home }, stateDir: join(home, STATE) };
    this.#harness = kind === "claude" ? new ClaudeHarness(place) : new CodexHarness(place);
  }

  /** Its folders are made in `dir`. The process starts with the first turn. */
  static async in(dir: string, kind: HarnessKind, access: ModelAccess): Promise<BareHarness> {
    const cwd = join(await mkdtemp(join(dir, "bare-")), "workspace");
    await mkdir(cwd);
    return new BareHarness(kind, access, cwd, await mkdtemp(`${cwd}-home-`));
  }

  turn(prompt: string): Promise<number> {
    const request = { settings: {}, access: this.#access, prompt, providerTools: false, maxToolOutputBytes: Infinity };
    const { signal } = new AbortController();
    return timed(async () => {
      const result = await this.#harness.turn({ ...request, nativeId: this.#nativeId }, async () => {}, signal);
      this.#nativeId = result.nativeId;
    });
  }

  /** A turn of a new process that resumes this conversation in an empty home, as a cold turn's does. */
  async resume(prompt: string): Promise<number> {
    const conversation = this.#kind === "claude" ? "projects" : "sessions";
    const home = await mkdtemp(`${this.#cwd}-home-`);
    await cp(join(this.#home, STATE, conversation), join(home, STATE, conversation), { recursive: true });
    const resumed = new BareHarness(this.#kind, this.#access, this.#cwd, home);
    resumed.#nativeId = this.#nativeId;
    try {
      return await resumed.turn(prompt);
    } finally {
      await resumed.close();
      await rm(home, { recursive: true });
    }
  }

  close(): Promise<void> {
    return this.#harness.close();
  }
}
