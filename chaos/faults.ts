import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { FaultKind } from "./plan.js";
import type { Random } from "./random.js";
import { switchesIn } from "./replica/store.js";
import type { Replica } from "./rig/replica.js";
import type { Stage } from "./rig/stage.js";
import { allOf, until } from "./waiting.js";

const MAX_AT_ONCE = 3;
/** Postgres ends the transaction of a frozen replica after ten seconds, and until then its locks bar a takeover. */
const TAKEOVER_MS = 15_000;
const MID_TURN_MS = 10_000;

/** Breaks something, mends it again, and names what it hit. */
type Fault = (stage: Stage, random: Random) => Promise<string>;

async function awaited<Value>(stage: Stage, what: string, find: () => Promise<Value | undefined>): Promise<Value> {
  let found: Value | undefined;
  await until(async () => {
    found = await find();
    return found !== undefined;
  }, stage.signal);
  if (found === undefined) throw new Error(`The campaign is stuck: a fault waited in vain for ${what}.`);
  return found;
}

const succeeds = (work: Promise<unknown>): Promise<true | undefined> =>
  work.then(
    () => true as const,
    () => undefined,
  );

const anyReplica = (stage: Stage, random: Random): Promise<Replica> =>
  awaited(stage, "a replica", async () => random.pick(stage.replicas.serving.filter(({ doomed }) => !doomed)));

/** One whose turn has a savepoint, if there soon is one. */
async function busyReplica(stage: Stage, random: Random): Promise<Replica> {
  let busy: Replica | undefined;
  const isFound = async (): Promise<boolean> => {
    const ids = await stage.schema.inMidTurn().catch((): string[] => []);
    busy = stage.replicas.serving.find(({ doomed, ready }) => !doomed && ids.includes(ready?.replicaId ?? ""));
    return busy !== undefined;
  };
  await until(isFound, stage.signal, { ms: MID_TURN_MS });
  return busy ?? anyReplica(stage, random);
}

/** Has the next replica that writes a pack send itself the signal. */
async function trap(stage: Stage, name: "SIGKILL" | "SIGSTOP"): Promise<Replica> {
  const path = switchesIn(stage.dir)[name];
  writeFileSync(path, "");
  const sprung = await awaited(stage, "a commit", async () =>
    readdirSync(stage.dir).find((file) => file.startsWith(`${basename(path)}.`)),
  );
  const pid = Number(sprung.split(".")[1]);
  rmSync(`${path}.${pid}`);
  return awaited(stage, "the replica in its trap", async () => stage.replicas.withPid(pid));
}

const replaced = new WeakSet<Replica>();

async function replace({ replicas }: Stage, replica: Replica, end: "kill" | "stop"): Promise<string> {
  await replica[end]();
  // A deploy and both kinds of kill can hit the same one.
  if (replaced.has(replica)) return replica.name;
  replaced.add(replica);
  await replicas.start();
  return replica.name;
}

async function freezePastLease({ plan, schema, signal }: Stage, replica: Replica, stop: boolean): Promise<string> {
  const replicaId = replica.ready?.replicaId;
  if (stop) replica.process.kill("SIGSTOP");
  await sleep(plan.leaseSeconds * 1100, undefined, { signal });
  const takenOver = async (): Promise<boolean> =>
    !replicaId || (await schema.notTakenFrom(replicaId).catch(() => 1)) === 0;
  await until(takenOver, signal, { ms: TAKEOVER_MS });
  replica.process.kill("SIGCONT");
  return replica.name;
}

async function restartPostgres({ site: { postgres }, signal }: Stage, random: Random, crash: boolean): Promise<string> {
  await postgres.stop({ crash });
  await sleep(random.between(0, 500), undefined, { signal });
  await postgres.start();
  return "postgres";
}

/** For less than a lease or for more, since the two are met differently. */
async function disturbLink(stage: Stage, random: Random, method: "setCut" | "setStalled"): Promise<string> {
  const ms = random.between(50, stage.plan.leaseSeconds * 1750);
  const { link, name } = await anyReplica(stage, random);
  link[method](true);
  await sleep(ms, undefined, { signal: stage.signal });
  link[method](false);
  return name;
}

const FAULTS: Record<FaultKind, Fault> = {
  deploy: async (stage, random) => replace(stage, await busyReplica(stage, random), "stop"),
  kill: async (stage, random) => replace(stage, await busyReplica(stage, random), "kill"),
  "kill-before-commit": async (stage) => replace(stage, await trap(stage, "SIGKILL"), "kill"),
  freeze: async (stage, random) => freezePastLease(stage, await anyReplica(stage, random), true),
  "freeze-before-commit": async (stage) => freezePastLease(stage, await trap(stage, "SIGSTOP"), false),
  "restart-postgres": (stage, random) => restartPostgres(stage, random, false),
  "crash-postgres": (stage, random) => restartPostgres(stage, random, true),
  "cut-connections": (stage, random) => disturbLink(stage, random, "setCut"),
  "stall-connections": (stage, random) => disturbLink(stage, random, "setStalled"),

  async "lose-commit-answer"(stage) {
    const armed = new Set<Replica>();
    const hit = await awaited(stage, "a COMMIT", async () => {
      const sprung = [...armed].find(({ link }) => !link.losesCommitAnswer);
      if (sprung) return sprung;
      for (const replica of stage.replicas.serving) armed.add(replica);
      for (const { link } of armed) link.losesCommitAnswer = true;
      return undefined;
    });
    for (const { link } of armed) link.losesCommitAnswer = false;
    return hit.name;
  },

  async "remove-container"(stage, random) {
    const { id } = await awaited(stage, "a container", async () =>
      random.pick((await stage.containers()).filter(({ state }) => state !== "stopped")),
    );
    await stage.site.removeContainer(id);
    return id;
  },

  async "fail-store"(stage, random) {
    const { failing } = switchesIn(stage.dir);
    await awaited(stage, "Postgres", () => succeeds(stage.schema.setDiskFull(true)));
    writeFileSync(failing, "");
    await sleep(random.between(200, 800), undefined, { signal: stage.signal });
    rmSync(failing);
    await awaited(stage, "Postgres", () => succeeds(stage.schema.setDiskFull(false)));
    return "both stores";
  },
};

/** Faults of one group would undo each other, and so take turns. */
const groupOf = (kind: FaultKind): string => /postgres|freeze/.exec(kind)?.[0] ?? kind;

/** Spreads the faults evenly over the turns. Each kind comes once, in a seeded order, before any comes again. */
export async function injectFaults(
  stage: Stage,
  { turnsBegun, timeIsUp }: { turnsBegun(): number; timeIsUp(): boolean },
  onFailure: (error: unknown) => void,
): Promise<void> {
  const { plan, history, signal } = stage;
  const underway = new Map<string, Promise<unknown>>();
  let deck: FaultKind[] = [];
  try {
    for (let number = 0; number < plan.faults; number++) {
      const random = stage.random.for(`fault ${number}`);
      if (deck.length === 0) deck = random.shuffled(plan.faultKinds);
      const kind = deck.pop() as FaultKind;
      const due = (): boolean => timeIsUp() || turnsBegun() >= ((number + 0.5) * plan.turns) / plan.faults;
      // Without a limit of its own: the clients and the other faults give up when they are stuck, which aborts this.
      await until(() => due() && underway.size < MAX_AT_ONCE && !underway.has(groupOf(kind)), signal, { ms: Infinity });
      if (timeIsUp()) return;
      const began = Date.now();
      const fault = FAULTS[kind](stage, random)
        .then((target) => history.add("fault", { kind, target, ms: Date.now() - began }), onFailure)
        .finally(() => underway.delete(groupOf(kind)));
      underway.set(groupOf(kind), fault);
    }
  } finally {
    await allOf([...underway.values()]);
  }
}
