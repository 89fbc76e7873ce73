import type { RunSummary } from "../../../src/client/index.js";
import { firstLine } from "../ui/format.js";

/** The id of the failed or cancelled turn that a run continues, or whose work it keeps. */
export const originOf = ({ kind, run_input, requeued_from }: RunSummary): string | undefined =>
  kind === "keep" ? /[\da-f-]{36}/.exec(run_input)?.[0] : requeued_from;

/** One line for a run. A run that takes up another has no message of its own. */
export function titleOfRun(run: RunSummary, runs: RunSummary[]): string {
  const originId = originOf(run);
  const origin = originId === undefined ? undefined : runs.find(({ run_id }) => run_id === originId);
  const named = origin ? `#${origin.run_index}` : "an earlier turn";
  if (run.kind === "rewind") return "Rewind";
  if (run.kind === "keep") return `Keep the unfinished work of ${named}`;
  return originId === undefined ? firstLine(run.run_input) : `Continues ${named}: ${firstLine(run.run_input)}`;
}
