import { Pencil } from "lucide-react";
import type { ReactNode } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { plural } from "../ui/format.js";
import { showInWorkspace } from "../workspace/visibility.js";
import { Fold } from "./fold.js";
import { titleOfRun } from "./related-runs.js";

/** An edit with a warning has something to say, and so is shown as other runs are. */
export const isQuietEdit = ({ kind, status, metadata }: RunSummary): boolean =>
  kind === "edit" && status === "COMPLETED" && !("warnings" in metadata);

function EditLine({ run }: { run: RunSummary }): ReactNode {
  const show = (): void => showInWorkspace({ tab: "changes", at: run.run_id });
  return (
    <p className="note">
      <small className="run-number">#{run.run_index}</small>
      <Pencil aria-hidden />
      <button type="button" className="clip" onClick={show}>
        {titleOfRun(run, [])}
      </button>
    </p>
  );
}

/** What terminals and services wrote between two other runs. */
export function EditRuns({ runs }: { runs: [RunSummary, ...RunSummary[]] }): ReactNode {
  const [first] = runs;
  const lines = runs.map((run) => <EditLine key={run.run_id} run={run} />);
  const summary = `${plural(runs.length, "edit")} between turns, #${first.run_index} to #${runs.at(-1)?.run_index}`;
  return (
    <article className="turn edits" data-rewound={first.rewound}>
      {runs.length === 1 ? (
        <div>{lines}</div>
      ) : (
        <Fold className="" summary={summary}>
          {lines}
        </Fold>
      )}
    </article>
  );
}
