import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ClaudeAgent, type ClaudeAgentOptions, CodexAgent, PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";
import { type Script, ScriptedModel } from "turnhold/testing";
import type { HarnessKind } from "../src/harness/definitions.js";
import type { ModelAccess } from "../src/harness/turn.js";
import type { Setting } from "./parts.js";

export const HARNESSES = { claude: "Claude", codex: "Codex" } as const;
export const KINDS = ["claude", "codex"] as const;

export const API_KEY = "not-a-real-key";
export const SHELL_CALL = "$ date +%N > 1.txt";
export const SMALL_WORKSPACE = "$ for n in $(seq 20); do head -c 3000 /dev/urandom | base64 > $n.txt; done";

/** Milliseconds by step, and as `total` from the call of `run` to its committed result. */
export type Timings = Record<string, number> & { total: number };

export interface Session {
  id: string;
  agent: ClaudeAgent | CodexAgent;
  /** Resolves once the computer is frozen again: a warm turn has to pay for thawing it. */
  turn(prompt: string, path: "warm" | "cold"): Promise<{ timings: Timings; storedBytes: number }>;
  /** Unpacks an archive in the workspace, and waits for the same. */
  upload(archive: Readable): Promise<void>;
  end(): Promise<unknown>;
}

/** The library as a user has it: a database, Docker and the instant model. */
export class Stage {
  readonly db: PostgresDb;
  readonly model: ScriptedModel;
  readonly #sandbox: DockerSandbox;

  private constructor({ databaseUrl, docker }: Setting, model: ScriptedModel) {
    this.db = new PostgresDb({ url: databaseUrl });
    this.model = model;
    this.#sandbox = new DockerSandbox(docker);
  }

  static async start(setting: Setting, script?: Script): Promise<Stage> {
    return new Stage(setting, await instantModel(script));
  }

  access(kind: HarnessKind): Required<ModelAccess> {
    const baseUrl = kind === "claude" ? this.model.anthropicUrl : this.model.openaiUrl;
    return { secret: { type: "apiKey", value: API_KEY }, baseUrl };
  }

  session(
    kind: HarnessKind,
    own: Pick<ClaudeAgentOptions, "questions" | "savepointSeconds" | "warmComputerSeconds"> = {},
  ): Session {
    const options = {
      ...own,
      db: this.db,
      sandbox: this.#sandbox,
      apiKey: API_KEY,
      baseUrl: this.access(kind).baseUrl,
    };
    const agent = kind === "claude" ? new ClaudeAgent(options) : new CodexAgent(options);
    const sessionId = randomUUID();
    const end = (): Promise<unknown> => agent.coordinator.retireComputer(sessionId);
    const turn: Session["turn"] = async (prompt, path) => {
      if (path === "cold") await end();
      const started = performance.now();
      const { metadata, error, tools } = await agent.run(prompt, { sessionId });
      const total = performance.now() - started;
      if (metadata.sandbox?.resumed !== (path === "warm")) throw new Error(error?.message ?? `It was no ${path} turn.`);
      const made = tools.filter(({ isError }) => !isError).length;
      if (made !== Number(prompt.startsWith("$ "))) throw new Error(`The shell call failed: ${JSON.stringify(tools)}`);
      await this.untilFrozen();
      return { timings: { ...metadata.timings, total }, storedBytes: metadata.sandbox.storedBytes };
    };
    const upload: Session["upload"] = async (content) => {
      const { error } = await agent.session(sessionId).upload([{ path: ".", content, extract: true }]);
      if (error) throw new Error(error.message);
      await this.untilFrozen();
    };
    return { id: sessionId, agent, turn, upload, end };
  }

  async untilFrozen(): Promise<void> {
    const { namespace } = await this.db.open();
    while ((await this.#sandbox.list(namespace)).some(({ state }) => state !== "paused")) await sleep(5);
  }

  async close(): Promise<void> {
    await this.db.close();
    await this.model.close();
  }
}

/** It keeps no request: a long session's would fill the heap. */
export async function instantModel(script?: Script): Promise<ScriptedModel> {
  const model: ScriptedModel = await ScriptedModel.start({
    script: (request) => {
      model.requests.length = 0;
      return script?.(request);
    },
  });
  return model;
}
