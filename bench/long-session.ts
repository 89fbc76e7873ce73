// Whether turnhold's part of a turn grows with the session. The harness's own part does: it sends the whole history.
import type { HarnessKind } from "../src/harness/definitions.js";
import { BareHarness } from "./floors.js";
import { figuresOf, interleaved } from "./measure.js";
import { memoryFolder } from "./memory-folder.js";
import type { Setting } from "./parts.js";
import { bound, compare, printSteps, shown } from "./report.js";
import { HARNESSES, KINDS, type Session, SHELL_CALL, SMALL_WORKSPACE, Stage, type Timings } from "./stage.js";

const [YOUNG, OLD] = [5, 200];

/** A session and a bare harness that are ready for the warm-up that precedes this turn. */
async function before(turn: number, stage: Stage, kind: HarnessKind): Promise<{ ours: Session; bare: BareHarness }> {
  const [ours, bare] = [stage.session(kind), await BareHarness.in(memoryFolder(), kind, stage.access(kind))];
  await Promise.all([ours.turn(SMALL_WORKSPACE, "cold"), bare.turn(SMALL_WORKSPACE)]);
  for (let done = 1; done < turn - 2; done++) await Promise.all([ours.turn(SHELL_CALL, "warm"), bare.turn(SHELL_CALL)]);
  return { ours, bare };
}

async function benchSession(kind: HarnessKind, stage: Stage, rounds: number): Promise<void> {
  const [old, young] = [await before(OLD, stage, kind), await before(YOUNG, stage, kind)];
  const steps = { young: [] as Timings[], old: [] as Timings[] };
  const turn = async (session: Session, noted: Timings[]): Promise<number> => {
    const { timings } = await session.turn(SHELL_CALL, "warm");
    noted.push(timings);
    return timings.total;
  };
  const figures = await interleaved(
    { rounds, restMs: 50 },
    {
      youngBare: () => young.bare.turn(SHELL_CALL),
      young: () => turn(young.ours, steps.young),
      oldBare: () => old.bare.turn(SHELL_CALL),
      old: () => turn(old.ours, steps.old),
    },
  ).finally(() => Promise.all([old, young].flatMap(({ ours, bare }) => [ours.end(), bare.close()])));

  const [early, late] = [steps.young, steps.old].map((all) =>
    all.slice(1).map((each) => each.total - (each.harness ?? 0)),
  );
  const measure = `Turn ${OLD}, ${HARNESSES[kind]}`;
  const outside = `${measure}: time outside the harness`;
  compare(outside, figuresOf(late ?? []), [`turn ${YOUNG}`, figuresOf(early ?? [])], { atMost: 1.3 });
  // The relay and the transcript's check work within the harness's step, so only this row would show their growth.
  const growth = figures.old.median / figures.oldBare.median / (figures.young.median / figures.youngBare.median);
  bound(`${measure}: whole turn over bare harness`, growth, "×", 1.3, [
    `${shown(figures.old.median)} / ${shown(figures.oldBare.median)}`,
    `turn ${YOUNG}: ${shown(figures.young.median)} / ${shown(figures.youngBare.median)}`,
  ]);
  printSteps(`turn ${YOUNG}`, steps.young);
  printSteps(`turn ${OLD}`, steps.old);
}

export default async function (setting: Setting): Promise<void> {
  const stage = await Stage.start(setting);
  try {
    for (const kind of KINDS) await benchSession(kind, stage, setting.rounds);
  } finally {
    await stage.close();
  }
}
