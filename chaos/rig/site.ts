import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DockerClient } from "../../src/sandbox/docker/client.js";
import type { Plan } from "../plan.js";
import { buildLightImage } from "./builds.js";
import { Postgres } from "./postgres.js";

export interface Engine {
  host: string;
  image: string;
}

/** What campaigns can use one after another: a scratch folder, a Postgres, and a Docker engine with the images. */
export class Site {
  readonly dir = mkdtempSync(join(tmpdir(), "turnhold-chaos-"));
  readonly postgres = new Postgres(join(this.dir, "pg"));
  readonly docker: DockerClient;
  readonly #engine: Engine;
  #lightImage: string | undefined;

  private constructor(engine: Engine, docker: DockerClient) {
    this.#engine = engine;
    this.docker = docker;
  }

  static async open(engine: Engine): Promise<Site> {
    return new Site(engine, await DockerClient.open(engine.host));
  }

  async engineFor({ harness }: Plan): Promise<Engine> {
    if (harness === "real") return this.#engine;
    this.#lightImage ??= await buildLightImage(this.docker, this.#engine.image);
    return { ...this.#engine, image: this.#lightImage };
  }

  async removeContainer(id: string): Promise<void> {
    await this.docker.call("DELETE", `/containers/${id}`, { query: { force: "1", v: "1" } });
  }

  async close(): Promise<void> {
    await this.postgres.close();
    rmSync(this.dir, { recursive: true, force: true });
    if (this.#lightImage) await this.docker.call("DELETE", `/images/${this.#lightImage}`, { query: { force: "1" } });
    this.docker.close();
  }
}
