import { isDeepStrictEqual } from "node:util";
import { groupBy, type History, type Milestone, type StoredRun } from "../history.js";
import { lastDoneIn, NARRATION, reported } from "../prompts.js";
import { difference, type Link, lineage, ownIn } from "./lineage.js";
import { readerOf } from "./reader.js";

/** A fault can cost an attempt for this many leases after it has been mended. */
const AFTERMATH_LEASES = 2;

/** Work that was paid for is not thrown away. */
export function* kept(history: History): Generator<string> {
  const links = [...lineage(history)].filter(({ run }) => !run.copied);
  const milestones = groupBy(history.of("milestone"), ({ runId }) => runId);
  const byId = new Map(links.map(({ run }) => [run.runId, run]));
  // A retry or a keep has all that its draft had.
  const savepointsOf = ({ runId, draftOf }: StoredRun): Milestone[] => {
    const earlier = byId.get(draftOf ?? "");
    const own = milestones.get(runId)?.filter(({ what }) => what === "savepoint") ?? [];
    return [...(earlier ? savepointsOf(earlier) : []), ...own];
  };
  yield* nothingTwice(history, links, savepointsOf);
  yield* freeDeploys(history, byId);
  yield* committedSteps(history, links, savepointsOf);
  yield* drafts(history, links, savepointsOf);
  for (const { run } of links) if (run.status === "COMPLETED") yield* readable(run);
}

type SavepointsOf = (run: StoredRun) => Milestone[];

const lastStepOf = (milestones: readonly { step: number }[]): number =>
  Math.max(0, ...milestones.map(({ step }) => step));

/** What is wrong with a log that should have the task's first steps, up to `atLeast` or further. */
function faultInPrefix({ run, lines, file }: Link, atLeast: number): string | undefined {
  const own = file && ownIn(file, run);
  const needed = lines.filter((line) => Number(line.split(".")[1]) <= atLeast).length;
  return difference(own, lines.slice(0, Math.max(needed, own?.length ?? 0)));
}

/** A replica that has lost its lease may still ask, so only the attempts that began after a milestone are held to it. */
function* nothingTwice(history: History, links: Link[], savepointsOf: SavepointsOf): Generator<string> {
  const prompted = groupBy(history.of("prompted"), ({ runId }) => runId);
  const handovers = groupBy(
    history.of("milestone").filter(({ what }) => what === "handover"),
    ({ runId }) => runId,
  );
  for (const { run } of links) {
    const requests = prompted.get(run.runId) ?? [];
    for (const { step, beganAt } of requests) {
      const held = lastStepOf(savepointsOf(run).filter(({ madeAt }) => madeAt < beganAt + 1));
      if (step <= held) yield `${run.turn} asked for step ${step} again, though a savepoint held step ${held}`;
    }
    for (const { madeAt } of handovers.get(run.runId) ?? []) {
      const left = Math.max(...requests.map(({ beganAt }) => beganAt).filter((beganAt) => beganAt + 1 < madeAt));
      const paid = requests.filter(({ beganAt, hangs, step }) => beganAt === left && !hangs && step <= run.task.steps);
      const next = requests.find(({ beganAt }) => beganAt > left);
      const wasLostBetween = history
        .of("milestone")
        .some((it) => it.runId === run.runId && it.counted && left < it.madeAt && it.madeAt < madeAt);
      if (next && next.step <= lastStepOf(paid) && !wasLostBetween)
        yield `After a handover, ${run.turn} paid for step ${next.step} twice`;
    }
  }
}

/** A replica that is stopped, with no other fault about, ends none of its own attempts as lost. */
function* freeDeploys(history: History, runs: Map<string, StoredRun>): Generator<string> {
  const faults = history.of("fault");
  const aftermathMs = AFTERMATH_LEASES * history.plan.leaseSeconds * 1000;
  for (const { runId, what, counted, replica, holder, madeAt } of history.of("milestone")) {
    const about = faults.filter(({ at, ms }) => at - ms <= madeAt && madeAt <= at + aftermathMs);
    const isDeploy = about.length === 1 && about[0]?.kind === "deploy" && about[0].target === holder;
    if (counted && (what === "handover" || (isDeploy && replica === holder)))
      yield `A deploy cost ${runs.get(runId)?.turn} an attempt`;
  }
}

function* committedSteps(history: History, links: Link[], savepointsOf: SavepointsOf): Generator<string> {
  const cancelled = new Set(history.of("cancelled").map(({ turn }) => turn));
  const files = new Map(links.map(({ run, file }) => [run.runId, file]));
  for (const link of links) {
    const { run, lines, file } = link;
    const { turn, status, stopReason, content, calls, draftOf } = run;
    const savepoints = savepointsOf(run);
    if (status === "CANCELLED" && !cancelled.has(turn) && savepoints.some(({ runId }) => runId === run.runId))
      yield `${turn} had a savepoint, and an interrupt cancelled it`;
    if (status !== "COMPLETED") continue;
    if (!stopReason) {
      const log = file ?? reported(content, "files");
      const wrong = log && difference(ownIn(log, run), lines);
      if (wrong) yield `${turn} does not have each step once: ${wrong}`;
      continue;
    }
    const wrong = faultInPrefix(link, Math.max(lastStepOf(savepoints), lastDoneIn(JSON.stringify(calls))));
    if (wrong) yield `${turn} was interrupted, and committed ${wrong}`;
    if (turn.endsWith("-keep") && !isDeepStrictEqual(file, files.get(draftOf ?? "")))
      yield `${turn} does not have the files of its draft`;
  }
}

function* drafts(history: History, links: Link[], savepointsOf: SavepointsOf): Generator<string> {
  const found = new Map(history.of("draft").map((draft) => [draft.runId, draft]));
  const moved = new Set(history.of("change").flatMap(({ runId, what }) => (what === "checkpoint" ? runId : [])));
  const remaining = new Set(history.of("discarded").flatMap(({ runId, remains }) => (remains ? runId : [])));
  const sessions = groupBy(history.of("run"), ({ sessionId }) => sessionId);
  const submittedAt = new Map(history.of("submitted").map(({ turn, at }) => [turn, at]));
  for (const link of links) {
    const { run, log, file = [] } = link;
    const { runId, turn, status, sessionId, seq } = run;
    if (status !== "COMPLETED" && moved.has(runId)) yield `${turn} is ${status}, and moved the recovery point`;
    if (remaining.has(runId)) yield `The draft of ${turn} was discarded, and is still there`;
    const draft = found.get(runId);
    const savepoints = savepointsOf(run);
    if (draft && !draft.exists && savepoints.some((savepoint) => savepoint.runId === runId))
      yield `${turn} had a savepoint, and left no draft`;
    if (!draft?.exists) continue;
    const wrong = faultInPrefix(link, lastStepOf(savepoints)) ?? difference(file, [...log, ...ownIn(file, run)]);
    if (wrong) yield `The draft of ${turn} has ${wrong}`;
    const hasMovedOn = sessions
      .get(sessionId)
      ?.some((it) => it.seq > seq && it.status === "COMPLETED" && Number(submittedAt.get(it.turn)) < draft.at);
    if (draft.canContinue === hasMovedOn) yield `The draft of ${turn} wrongly has canContinue ${draft.canContinue}`;
  }
}

/** `resumable` holds the rest of the reader's text to the run's answer. */
function* readable({ turn, events, calls, stopReason, task }: StoredRun): Generator<string> {
  const reader = readerOf(events);
  if (!isDeepStrictEqual(reader.calls, calls)) yield `A reader of ${turn} ends with other calls than the run's`;
  if (calls.some(({ result }) => result === undefined)) yield `${turn} has a call that never ended`;
  const narrated = [...reader.text.matchAll(NARRATION)].length;
  if (task.steps > 1 && !stopReason && narrated !== calls.length)
    yield `A reader of ${turn} is told of ${narrated} steps, and the run made ${calls.length} calls`;
}
