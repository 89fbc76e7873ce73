// Warm and cold turns with one shell call in a small workspace, beside their floors and the peer.
import type { HarnessKind } from "../src/harness/definitions.js";
import { DockerClient } from "../src/sandbox/docker/client.js";
import { BareContainer, BareHarness, bareContainerStart } from "./floors.js";
import { interleaved, type Side, sum } from "./measure.js";
import { memoryFolder } from "./memory-folder.js";
import type { Setting } from "./parts.js";
import { answerTitles, Peer } from "./peer.js";
import { compare, printSteps } from "./report.js";
import { HARNESSES, KINDS, type Session, SHELL_CALL, SMALL_WORKSPACE, Stage, type Timings } from "./stage.js";

const REST_MS = 50;
/** Warm turns are short, and so both cheap and noisy. */
const WARM_TURNS_PER_ROUND = 3;

async function benchTurns(kind: HarnessKind, stage: Stage, client: DockerClient, setting: Setting): Promise<void> {
  const { rounds, docker } = setting;
  const [dir, access, name] = [memoryFolder(), stage.access(kind), HARNESSES[kind]];
  const steps = { warm: [] as Timings[], cold: [] as Timings[] };
  const turnOf =
    (session: Session, path: "warm" | "cold"): Side =>
    async () => {
      const { timings } = await session.turn(SHELL_CALL, path);
      steps[path].push(timings);
      // Not right before the next cold turn, which would then find the engine still tidying up.
      if (path === "cold") await session.end();
      return timings.total;
    };

  const [session, bare, peer] = [
    stage.session(kind),
    await BareHarness.in(dir, kind, access),
    await Peer.in(dir, kind, access),
  ];
  const container = await BareContainer.start(client, docker.image);
  const warm = await (async () => {
    await container.freeze();
    await session.turn(SMALL_WORKSPACE, "cold");
    await bare.turn(SMALL_WORKSPACE);
    await peer.turn(SMALL_WORKSPACE);
    return interleaved(
      { rounds: rounds * WARM_TURNS_PER_ROUND, restMs: REST_MS },
      {
        unfreeze: container.unfreeze,
        bare: () => bare.turn(SHELL_CALL),
        peer: () => peer.turn(SHELL_CALL),
        ours: turnOf(session, "warm"),
      },
    );
  })().finally(() => Promise.all([container.remove(), bare.close(), peer.close(), session.end()]));

  const [resumed, original] = [stage.session(kind), await BareHarness.in(dir, kind, access)];
  await resumed.turn(SMALL_WORKSPACE, "cold").finally(resumed.end);
  await original.turn(SMALL_WORKSPACE).finally(() => original.close());
  const cold = await interleaved(
    { rounds, restMs: REST_MS },
    {
      container: bareContainerStart(client, docker.image),
      bare: () => original.resume(SHELL_CALL),
      async peer() {
        const fresh = await Peer.in(dir, kind, access);
        return fresh.turn(SHELL_CALL).finally(() => fresh.close());
      },
      ours: turnOf(resumed, "cold"),
    },
  );

  const [warmTurn, coldTurn] = [`Warm turn, ${name}`, `Cold turn, ${name}`];
  compare(warmTurn, warm.ours, ["unfreeze + bare harness", sum(warm.unfreeze, warm.bare)], { atMost: 1.75 });
  compare(warmTurn, warm.ours, ["sandbox-agent", warm.peer], { atMost: kind === "claude" ? 1 : 1.25 });
  compare(warmTurn, warm.ours, ["cold turn", cold.ours], { atMost: 0.2 });
  printSteps("its steps", steps.warm);
  printSteps("its floor", [{ unfreeze: warm.unfreeze.median, harness: warm.bare.median }]);
  compare(coldTurn, cold.ours, ["bare container + resume", sum(cold.container, cold.bare)], { atMost: 1.5 });
  compare(coldTurn, cold.ours, ["sandbox-agent's first turn", cold.peer], { atMost: 1 });
  printSteps("its steps", steps.cold);
  printSteps("its floor", [{ container: cold.container.median, harness: cold.bare.median }]);
}

export default async function (setting: Setting): Promise<void> {
  const stage = await Stage.start(setting, answerTitles);
  const client = await DockerClient.open(setting.docker.host);
  try {
    for (const kind of KINDS) await benchTurns(kind, stage, client, setting);
  } finally {
    client.close();
    await stage.close();
  }
}
