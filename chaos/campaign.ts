import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../src/core/errors.js";
import { listComputers } from "../src/sandbox/docker/container.js";
import { ScriptedModel } from "../src/testing/index.js";
import { auditCheckpoints, readFiles, recordLeftovers, recordTables, replayStreams } from "./audit.js";
import { Workload } from "./clients/workload.js";
import { injectFaults } from "./faults.js";
import { History } from "./history.js";
import type { Plan } from "./plan.js";
import { attemptOf, replyTo, stepAskedBy, taskIn } from "./prompts.js";
import { Random } from "./random.js";
import { buildReplica } from "./rig/builds.js";
import { Replicas } from "./rig/replicas.js";
import { Schema } from "./rig/schema.js";
import type { Site } from "./rig/site.js";
import type { Stage } from "./rig/stage.js";
import { allOf, until } from "./waiting.js";

const REPLICAS = 3;
/** The closing turns have to complete, however busy the machine is. */
const CALM_LEASE_SECONDS = 60;

export interface CampaignOptions {
  /** The replicas' log goes beside it. */
  historyFile: string;
  signal?: AbortSignal;
  onProgress?: (history: History) => void;
}

/** Notes when each container was last there, until the returned function is called. */
function watchContainers({ containers, history }: Stage): () => void {
  const seen = new Map<string, { id: string; sessionId: string; lastSeenAt: number }>();
  const timer = setInterval(async () => {
    const lastSeenAt = Date.now();
    for (const { id, sessionId } of await containers().catch(() => [])) seen.set(id, { id, sessionId, lastSeenAt });
  }, 2000).unref();
  return () => {
    clearInterval(timer);
    for (const container of seen.values()) history.add("container", container);
  };
}

async function workUnderFaults(stage: Stage, workload: Workload, abort: (error: unknown) => void): Promise<void> {
  const { turns, minutes = Number.POSITIVE_INFINITY } = stage.plan;
  const deadline = Date.now() + minutes * 60_000;
  const timeIsUp = (): boolean => Date.now() > deadline;
  let faulting = true;
  await allOf([
    injectFaults(stage, { turnsBegun: () => workload.turnsBegun, timeIsUp }, abort).finally(() => {
      faulting = false;
    }),
    workload.run(() => faulting || (workload.turnsBegun < turns && !timeIsUp()), abort),
  ]);
  stage.signal.throwIfAborted();
  // A submission that a stalled connection held back can still be running.
  await until(async () => (await stage.schema.openRuns()) === 0, stage.signal);
}

async function perform(stage: Stage, workload: Workload, abort: (error: unknown) => void): Promise<void> {
  const { plan, replicas, history, signal } = stage;
  const first = plan.census ? replicas.serving : [];
  const before = await Promise.all(first.map((replica) => replica.census()));
  const stopWatching = watchContainers(stage);
  try {
    await workUnderFaults(stage, workload, abort);
    workload.balancer.disconnect();
    // Nothing is asked of the replicas: the warm windows pass, and the sweeps come round.
    if (plan.census) await until(async () => (await stage.containers()).length === 0, signal, { everyMs: 500 });
  } finally {
    stopWatching();
  }
  for (const replica of plan.census ? replicas.serving : []) {
    // A later replica began as the first ones did.
    const began = before[first.indexOf(replica)] ?? before[0];
    if (began)
      history.add("census", {
        replica: replica.name,
        turns: replica.attempts,
        before: began,
        after: await replica.census(),
      });
  }

  // A new replica has no computers, so each closing turn is restored from what was stored.
  await replicas.stop();
  await replicas.start({ leaseSeconds: CALM_LEASE_SECONDS, warmSeconds: 0 });
  await workload.closeSessions();
  await recordTables(stage);
  await replayStreams(stage, workload);
  await readFiles(stage, workload);
  workload.balancer.disconnect();
  await replicas.stop();
  await auditCheckpoints(stage);
  await recordLeftovers(stage);
}

/** Runs one campaign, and leaves nothing of it but its history and its log. If it gets stuck, the history says so. */
export async function runCampaign(site: Site, plan: Plan, options: CampaignOptions): Promise<History> {
  const { historyFile, onProgress } = options;
  const failure = new AbortController();
  const signal = AbortSignal.any([failure.signal, ...(options.signal ? [options.signal] : [])]);
  const cleanUps: (() => unknown)[] = [];
  try {
    const schema = new Schema(site.postgres, `chaos_${randomBytes(4).toString("hex")}`);
    const dir = join(site.dir, schema.name);
    const logFile = `${historyFile.replace(/\.jsonl$/, "")}.log`;
    for (const folder of [dir, dirname(historyFile)]) mkdirSync(folder, { recursive: true });
    writeFileSync(logFile, "");
    const history = History.writingTo(historyFile);
    history.add("plan", plan);
    const progress = setInterval(() => onProgress?.(history), 15_000);
    cleanUps.push(
      () => history.close(),
      () => clearInterval(progress),
    );

    const model: ScriptedModel = await ScriptedModel.start({
      script(request) {
        model.requests.length = 0;
        const [reply, taskIds] = [replyTo(request), request.prompts.map((prompt) => taskIn(prompt).id)];
        history.add("prompted", { ...attemptOf(request), taskIds, step: stepAskedBy(request), hangs: "hang" in reply });
        return reply;
      },
    });
    cleanUps.push(() => model.close());
    const program = await buildReplica();
    cleanUps.push(() => rmSync(program));
    const docker = site.engineFor(plan);
    await allOf([docker, site.postgres.start()]);

    const { harness, leaseSeconds, warmSeconds, savepointSeconds, census, sabotage } = plan;
    const { anthropicUrl, openaiUrl } = model;
    const replicas = new Replicas(
      {
        ...{ harness, leaseSeconds, warmSeconds, savepointSeconds, census, sabotage, program, dir, history, logFile },
        ...{ docker: await docker, model: { anthropicUrl, openaiUrl } },
        ...{ schema: schema.name, postgresSocket: site.postgres.socket },
      },
      signal,
    );
    let namespace: string | undefined;
    const containers: Stage["containers"] = async () => (namespace ? listComputers(site.docker, namespace) : []);
    cleanUps.push(
      async () => allOf((await containers()).map(({ id }) => site.removeContainer(id))),
      () => replicas.kill(),
    );
    await allOf(Array.from({ length: REPLICAS }, () => replicas.start()));
    namespace = await schema.addTriggers();

    const stage = { plan, site, dir, schema, replicas, history, random: new Random(plan.seed), signal, containers };
    const workload = new Workload(stage);
    cleanUps.push(() => workload.balancer.disconnect());
    await perform(stage, workload, (error) => failure.abort(error)).catch(async (error: unknown) => {
      options.signal?.throwIfAborted();
      history.add("surprise", { what: `The campaign was given up: ${messageOf(failure.signal.reason ?? error)}` });
      await site.postgres.start();
      if (history.of("run").length === 0) await recordTables(stage);
    });
    return history;
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}
