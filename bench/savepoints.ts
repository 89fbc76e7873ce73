// What savepoints cost a paced turn in a large workspace, and how soon an interrupt has committed one.
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Script } from "turnhold/testing";
import type { HarnessKind } from "../src/harness/definitions.js";
import { INPUTS, run } from "./inputs.js";
import { figuresOf, interleaved, timed } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, compare, shown } from "./report.js";
import { recordSpans } from "./spans.js";
import { HARNESSES, KINDS, type Session, SHELL_CALL, Stage } from "./stage.js";

const STEPS = 30;
const REPLY_MS = 1000;
const PACED = "Take your steps.";
const ENDLESS = "$ date +%N >> steps.txt\n$ sleep 600";
/** Time for its second command to begin. */
const BEFORE_INTERRUPT_MS = 300;

const SAVEPOINT_SECONDS = { none: 86_400, usual: undefined, always: 0 };
type SideName = keyof typeof SAVEPOINT_SECONDS;

/** One round takes over three minutes, and each of its turns already sums 30 steps. */
const SHARE_OF_ROUNDS = 1 / 10;

const paced: Script = ({ prompt, toolResults: { length: done } }) => {
  if (prompt !== PACED) return undefined;
  const pace = { firstTokenMs: REPLY_MS };
  return done < STEPS ? { shell: `echo ${done + 1} >> steps.txt`, pace } : { text: "Done.", pace };
};

/** A session with the large workspace, whose harness is running. */
async function prepared(stage: Stage, kind: HarnessKind, archive: string, side: SideName): Promise<Session> {
  const session = stage.session(kind, { savepointSeconds: SAVEPOINT_SECONDS[side], warmComputerSeconds: 3600 });
  await session.upload(createReadStream(archive));
  await session.turn(SHELL_CALL, "warm");
  return session;
}

async function pacedTurn({ agent, id: sessionId }: Session): Promise<void> {
  const { error, tools, metadata } = await agent.run(PACED, { sessionId });
  const made = tools.filter(({ isError }) => !isError).length;
  if (error || made !== STEPS || !metadata.sandbox?.resumed || metadata.warnings)
    throw new Error(error?.message ?? metadata.warnings?.[0] ?? `It was no warm turn of ${STEPS} steps.`);
}

async function interruptedTurn({ agent, id: sessionId }: Session): Promise<number> {
  let ms = Number.NaN;
  let calls = 0;
  for await (const { type, runId } of agent.stream(ENDLESS, { sessionId })) {
    if (type !== "ToolCallStarted" || ++calls < 2) continue;
    await sleep(BEFORE_INTERRUPT_MS);
    ms = await timed(async () => {
      const { status, stopReason, changedFileCount } = await agent.interrupt(runId);
      if (!stopReason || changedFileCount !== 1)
        throw new Error(`The interrupted turn is ${status}, without its edit.`);
    });
  }
  return ms;
}

async function benchSavepoints(
  stage: Stage,
  kind: HarnessKind,
  { archive, rounds, takeSpans }: { archive: string; rounds: number; takeSpans: ReturnType<typeof recordSpans> },
): Promise<void> {
  const sideOf = async (name: SideName) => ({
    session: await prepared(stage, kind, archive, name),
    turns: [] as number[],
    savepoints: [] as number[],
  });
  const [usual, none, always] = [await sideOf("usual"), await sideOf("none"), await sideOf("always")];
  for (let round = 0; round < rounds * SHARE_OF_ROUNDS; round++) {
    for (const { session, turns, savepoints } of [usual, none, always]) {
      takeSpans();
      turns.push(await timed(() => pacedTurn(session)));
      await stage.untilFrozen();
      savepoints.push(...takeSpans().flatMap(([step, ms]) => (step === "savepoint" ? ms : [])));
    }
  }
  if (none.savepoints.length > 0 || usual.savepoints.length === 0) throw new Error("The sides are not what they say.");
  const { interrupt } = await interleaved(
    { rounds: Math.ceil(rounds / 2), restMs: 200 },
    { interrupt: () => interruptedTurn(usual.session) },
  );
  await Promise.all([usual, none, always].map(({ session }) => session.end()));

  const name = HARNESSES[kind];
  for (const [what, { turns, savepoints }] of [
    ["savepoints", usual] as const,
    ["savepointSeconds: 0", always] as const,
  ]) {
    const against = figuresOf(none.turns).median;
    compare(`Paced turn with ${what}, ${name}`, figuresOf(turns).median, ["without", against], { atMost: 1.02 });
    console.log(`    ${savepoints.length / turns.length} savepoints a turn`);
  }
  const savepoint = figuresOf([...usual.savepoints, ...always.savepoints]);
  bound(`One savepoint, ${name}`, savepoint.median, "ms", REPLY_MS, [shown(savepoint)]);
  bound(`From interrupt() to the final run, ${name}`, interrupt.median, "ms", 2000, [shown(interrupt)]);
}

export default async function (setting: Setting): Promise<void> {
  const archive = join(setting.scratchDir, "workspace.tar");
  await run("tar", ["-cf", archive, "."], { cwd: await INPUTS.largeWorkspace() });
  const takeSpans = recordSpans();
  const stage = await Stage.start(setting, paced);
  try {
    for (const kind of KINDS) await benchSavepoints(stage, kind, { archive, rounds: setting.rounds, takeSpans });
  } finally {
    await stage.close();
  }
}
