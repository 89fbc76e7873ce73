import type { RunSummary } from "../../../src/client/index.js";
import { firstLine, plural } from "../ui/format.js";
import { isVoid } from "../ui/status.js";

/** The id of the failed or cancelled turn that a run continues, or whose work it keeps. */
const originOf = ({ kind, run_input, requeued_from }: RunSummary): string | undefined =>
  kind === "keep" ? /[\da-f-]{36}/.exec(run_input)?.[0] : requeued_from;

/** The later run that has this one's work now. One that failed or was cancelled with no draft of its own has none. */
export function successorOf(run: RunSummary, runs: RunSummary[]): RunSummary | undefined {
  if (!isVoid(run.status)) return undefined;
  const later = runs.filter((each) => originOf(each) === run.run_id);
  const holders = later.map((each) => (!isVoid(each.status) || each.draft ? each : successorOf(each, runs)));
  return holders.findLast((each) => each !== undefined);
}

/** A run has only one retry. If that came to nothing, it is the one to retry next, and goes on from the same draft. */
export function lastRetryOf(run: RunSummary, runs: RunSummary[]): RunSummary {
  const retry = runs.find(({ requeued_from }) => requeued_from === run.run_id);
  return retry ? lastRetryOf(retry, runs) : run;
}

/** The server names a run by its id, and the console by its number. */
export const withRunNumbers = (text: string, runs: RunSummary[]): string =>
  text.replace(/[\da-f-]{36}/g, (id) => {
    const run = runs.find(({ run_id }) => run_id === id);
    return run ? `#${run.run_index}` : id;
  });

function titleOfEdit({ changed_files: files = [], changed_file_count: count = 0 }: RunSummary): string {
  const named = files.slice(0, 2).map(({ path }) => path);
  if (named.length === 0) return "Edits between turns";
  const rest = count > named.length ? ` and ${plural(count - named.length, "more file")}` : "";
  return `Edited ${named.join(", ")}${rest}`;
}

/** One line for a run. A run that takes up another has no message of its own. */
export function titleOfRun(run: RunSummary, runs: RunSummary[]): string {
  const originId = originOf(run);
  const origin = originId === undefined ? undefined : runs.find(({ run_id }) => run_id === originId);
  const named = origin ? `#${origin.run_index}` : "an earlier turn";
  if (run.kind === "rewind") return "Rewind";
  if (run.kind === "edit") return titleOfEdit(run);
  if (run.kind === "keep") return `Keep the unfinished work of ${named}`;
  return originId === undefined ? firstLine(run.run_input) : `Continues ${named}: ${firstLine(run.run_input)}`;
}
