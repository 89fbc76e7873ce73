import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ClaudeAgent, CodexAgent, type PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";
import type { ScriptedModel } from "turnhold/testing";
import type { HarnessKind } from "../src/protocol/settings.js";
import type { DockerClient } from "../src/sandbox/docker/client.js";
import { bareContainerStart, bareHarnessResume } from "./floors.js";
import { interleaved, printFigures, printRatio, timed } from "./measure.js";

export interface Rig {
  db: PostgresDb;
  model: ScriptedModel;
  docker: { host: string; image: string };
  client: DockerClient;
  scratchDir: string;
  rounds: number;
}

const PROMPTS = { "text only": "Say hello.", "one shell call": "$ date +%N > 1.txt" };
const SMALL_WORKSPACE = "$ for n in $(seq 20); do head -c 3000 /dev/urandom | base64 > $n.txt; done";

/** Warm and cold turns beside their floors, each timed from the call of `run` to its committed result. */
export async function benchTurns(
  kind: HarnessKind,
  { db, model, docker, client, scratchDir, rounds }: Rig,
): Promise<void> {
  const [apiKey, baseUrl] = ["not-a-real-key", kind === "claude" ? model.anthropicUrl : model.openaiUrl];
  const sandbox = new DockerSandbox(docker);
  const agent = new (kind === "claude" ? ClaudeAgent : CodexAgent)({ db, sandbox, apiKey, baseUrl });
  const { namespace } = await db.open();

  for (const [title, prompt] of Object.entries(PROMPTS)) {
    const sessionId = randomUUID();
    const turn = async (message: string, warm: boolean): Promise<number> => {
      if (!warm) await agent.coordinator.retireComputer(sessionId);
      const ms = await timed(async () => {
        const { metadata, error } = await agent.run(message, { sessionId });
        if (metadata.sandbox?.resumed !== warm) throw new Error(error?.message ?? "The turn took the other path.");
      });
      // A warm turn pays for thawing its computer, so the one before must have frozen it.
      while ((await sandbox.list(namespace)).some(({ state }) => state !== "paused")) await sleep(5);
      return ms;
    };
    await turn(SMALL_WORKSPACE, false);

    const access = { secret: { type: "apiKey", value: apiKey }, baseUrl } as const;
    const figures = await interleaved(rounds, {
      "bare container start": bareContainerStart(client, docker.image),
      "bare harness resume": await bareHarnessResume(kind, access, prompt, scratchDir),
      "cold turn": () => turn(prompt, false),
      "warm turn": () => turn(prompt, true),
    });
    await agent.coordinator.retireComputer(sessionId);
    model.requests.length = 0;

    const floor = figures["bare container start"].median + figures["bare harness resume"].median;
    console.log(`\n${kind}, ${title}`);
    printFigures(figures);
    printRatio("warm / cold", figures["warm turn"].median / figures["cold turn"].median, 0.2);
    printRatio("cold / (container start + harness resume)", figures["cold turn"].median / floor, 2);
  }
}
