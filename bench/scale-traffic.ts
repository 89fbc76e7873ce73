// Ten times the usual events in a run, open streams and live sessions.
import { randomUUID } from "node:crypto";
import { timed } from "./measure.js";
import type { Setting } from "./parts.js";
import { benchGrowth } from "./scale.js";
import type { Frame, Server } from "./server.js";
import { instantModel, SHELL_CALL, SMALL_WORKSPACE } from "./stage.js";

const TOKENS_TO_EACH_STREAM = 100;
const WARM_TURNS = 5;

const each = <Result>(count: number, make: () => Result): Result[] => Array.from({ length: count }, make);

/** Resolves with the run's id, once exactly this many tokens and its end have come. */
async function readAll(frames: AsyncIterable<Frame>, tokens: number): Promise<string> {
  let seen = 0;
  for await (const { event, run_id } of frames) {
    if (event === "RunContent") seen++;
    if (event === "RunCompleted" && seen === tokens) return run_id;
  }
  throw new Error(`A stream ended after ${seen} of ${tokens} tokens.`);
}

async function events(server: Server, count: number): Promise<Record<string, number>> {
  let runId = "";
  const live = await timed(async () => {
    runId = await readAll(server.stream({ message: `flood ${count}`, session_id: randomUUID() }), count);
  });
  return { "stored and streamed": live, replayed: await timed(() => readAll(server.stream(runId), count)) };
}

/** Every stream has a run of its own, so that no two share a read. */
async function streams(server: Server, count: number): Promise<Record<string, number>> {
  const open = each(count, () =>
    server.stream({ message: `gated ${TOKENS_TO_EACH_STREAM}`, session_id: randomUUID() }),
  );
  const opened = await timed(() => Promise.all(open.map((frames) => frames.next())));
  const delivered = await timed(() => {
    server.process.kill("SIGUSR2");
    return Promise.all(open.map((frames) => readAll(frames, TOKENS_TO_EACH_STREAM)));
  });
  return { opened, [`${TOKENS_TO_EACH_STREAM} tokens to each`]: delivered };
}

async function sessions(server: Server, count: number): Promise<Record<string, number>> {
  const ids = each(count, randomUUID);
  const cold = await timed(() => Promise.all(ids.map((id) => server.turn(id, SMALL_WORKSPACE))));
  let fellBack = 0;
  const converse = async (id: string): Promise<void> => {
    for (let turn = 0; turn < WARM_TURNS; turn++) {
      if (!(await server.turn(id, SHELL_CALL)).metadata.sandbox.resumed) fellBack++;
    }
  };
  const warm = await timed(() => Promise.all(ids.map(converse)));
  // A computer that is slow to freeze or thaw is replaced. That turn's time counts all the same.
  console.log(`    ${count} sessions: ${fellBack} of ${count * WARM_TURNS} follow-ups took the cold path`);
  return { "a cold turn each": cold, [`${WARM_TURNS} follow-ups each`]: warm };
}

export default async function (setting: Setting): Promise<void> {
  const model = await instantModel();
  const plan = { schema: "scale_traffic", agent: { baseUrl: model.anthropicUrl } };
  try {
    await benchGrowth(setting, { unit: "events in a run", sizes: [10_000, 100_000], plan, measure: events });
    const wide = { ...plan, queue: { maxConcurrency: 1000 } };
    await benchGrowth(setting, { unit: "open streams", sizes: [100, 1000], plan: wide, measure: streams });
    await benchGrowth(setting, { unit: "live sessions", sizes: [4, 32], plan, measure: sessions });
  } finally {
    await model.close();
  }
}
