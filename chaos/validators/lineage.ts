import { groupBy, type History, type StoredRun } from "../history.js";
import { lineOf, middleOf } from "../prompts.js";

/** A run, and what the completed runs before it must have left in its session. */
export interface Link {
  run: StoredRun;
  /** The ids of their tasks. */
  conversation: string[];
  log: string[];
  /** The lines of all its task's steps, but for one that nobody approved. */
  lines: string[];
  /** The lines that it must add to the log by completing. */
  adds: string[];
  /** The log in its checkpoint or draft, if that was read. */
  file: string[] | undefined;
}

export const ownIn = (log: readonly string[], { task }: StoredRun): string[] =>
  log.filter((line) => line.startsWith(`${task.id}.`));

/** Each session's runs, in their order. */
export function* lineage(history: History): Generator<Link> {
  const runs = history.of("run");
  const files = new Map(history.of("file").map(({ runId, content }) => [runId, content.split("\n").filter(Boolean)]));
  const originals = new Map(runs.flatMap(({ turn, runId, copied }) => (copied ? [] : [[turn, runId]])));
  const approved = new Set(history.of("answered").flatMap(({ taskId, approved }) => (approved ? taskId : [])));

  for (const inSequence of groupBy(runs, ({ sessionId }) => sessionId).values()) {
    let conversation: string[] = [];
    let log: string[] = [];
    for (const run of inSequence) {
      const { task } = run;
      const refused = task.habits.includes("ask") && !approved.has(task.id) ? middleOf(task) : undefined;
      const steps = Array.from({ length: task.steps }, (_, at) => at + 1).filter((step) => step !== refused);
      const lines = steps.map((step) => lineOf(task, step));
      // How far an unfinished turn had come is known only from its checkpoint. `kept` holds that to its events.
      const adds = run.stopReason ? ownIn(files.get(originals.get(run.turn) ?? "") ?? [], run) : lines;
      yield { run, conversation, log, lines, adds, file: files.get(run.runId) };
      if (run.status === "COMPLETED")
        [conversation, log] = [
          [...conversation, task.id],
          [...log, ...adds],
        ];
    }
  }
}

/** Undefined if the two agree. */
export function difference(found: readonly string[] | undefined, expected: readonly string[]): string | undefined {
  if (!found) return "nothing of the kind";
  const at = [...expected, undefined].findIndex((item, position) => found[position] !== item);
  if (at < 0) return undefined;
  const from = (items: readonly string[]): string => `[${items.slice(at, at + 4).join(" ")}]`;
  return `${from(found)} in place of ${from(expected)} after ${at} that agree`;
}
