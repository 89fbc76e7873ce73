import { GitFork, History } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Checkpoint, Timeline as Checkpoints, RunSummary, Session } from "../../../src/client/index.js";
import { gitOutcomeOf } from "../chat/git-result.js";
import { titleOfRun } from "../chat/related-runs.js";
import { adjust, linkTo } from "../shell/place.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { plural } from "../ui/format.js";
import { Empty } from "../ui/states.js";
import { stretchesOf } from "../ui/stretches.js";
import type { Shown } from "./changes.js";
import { ForkDialog, mayFork, mayRewind, type Point, RewindDialog } from "./point-dialogs.js";

const START = "Before the first turn";
const KINDS = {
  base: "The first files",
  setup: START,
  turn: "An earlier turn",
  upload: "An upload",
  push: "A push",
  edit: "Edits between turns",
  exec: "A command",
  sync: "A sync",
};

/** With its run's number, as the chat and the command line give it. */
export function describe({ run_id, run_index, kind }: Shown, runs: RunSummary[]): string {
  const run = runs.find((each) => each.run_id === run_id);
  const title = (run && titleOfRun(run, runs)) || KINDS[kind];
  return run_index ? `#${run_index} ${title}` : title;
}

type Stage = Point & { isCurrent: boolean };

const startPoint = (isCurrent: boolean): Stage => ({ name: "start", when: "before the first turn", isCurrent });

function pointOf(checkpoint: Checkpoint, runs: RunSummary[]): Stage {
  const { checkpoint_id: name, kind, current: isCurrent } = checkpoint;
  if (kind === "setup") return startPoint(isCurrent);
  return { name, when: `after “${describe(checkpoint, runs).slice(0, 100)}”`, isCurrent };
}

/** The newest first. Of edits that follow each other only the last has a row, with the ids of the `earlier` ones. */
function rowsOf(checkpoints: Checkpoint[], unfolded: string[]): { checkpoint: Checkpoint; earlier: string[] }[] {
  const joins = (last: Checkpoint, { kind, rewound, checkpoint_id: id }: Checkpoint): boolean =>
    last.kind === "edit" && kind === "edit" && last.rewound === rewound && !unfolded.includes(id);
  return stretchesOf(checkpoints.toReversed(), joins).map(([checkpoint, ...rest]) => ({
    checkpoint,
    earlier: rest.map(({ checkpoint_id }) => checkpoint_id),
  }));
}

interface TimelineProps {
  session: Session;
  timeline: Checkpoints;
  /** A run has ended since it was read. */
  isStale: boolean;
  /** A rewind would wait behind what is under way, and then undo it unseen. */
  isBusy: boolean;
  runs: RunSummary[];
}

export function Timeline({ session, timeline, isStale, isBusy, runs }: TimelineProps): ReactNode {
  const { checkpoints, forked_from: origin } = timeline;
  const [asked, ask] = useState<Point & { to: "fork" | "rewind" }>();
  const [unfolded, setUnfolded] = useState<string[]>([]);
  const onClose = (): void => ask(undefined);

  const actions = (point: Stage): ReactNode => (
    <>
      <span className="push" />
      {mayRewind(session) && !point.isCurrent && !isBusy && (
        <Button kind="quiet" icon={History} disabled={isStale} onClick={() => ask({ ...point, to: "rewind" })}>
          Rewind
        </Button>
      )}
      {mayFork(session) && (
        <Button kind="quiet" icon={GitFork} onClick={() => ask({ ...point, to: "fork" })}>
          Fork
        </Button>
      )}
    </>
  );

  if (checkpoints.length === 0) {
    return (
      <Empty icon={History} title="No checkpoints yet">
        Each completed turn leaves one, to fork from or rewind to.
      </Empty>
    );
  }
  // A session that began with no files and no set-up has no checkpoint of its start.
  const beganEmpty = checkpoints.every(({ run_id }) => run_id);
  const isAtStart = !checkpoints.some(({ current }) => current);
  return (
    <div className="scroll">
      <ol className="timeline">
        {rowsOf(checkpoints, unfolded).map(({ checkpoint, earlier }) => {
          const { checkpoint_id, run_id, current, rewound, kind } = checkpoint;
          const run = runs.find((each) => each.run_id === run_id);
          const changed = run?.changed_file_count;
          const outcome = run && gitOutcomeOf(run);
          return (
            <li key={checkpoint_id} aria-current={current} data-rewound={rewound || undefined}>
              <button
                type="button"
                className="clip"
                onClick={() => adjust({ tab: kind === "base" ? "files" : "changes", at: run_id ?? checkpoint_id })}
              >
                {describe(checkpoint, runs)}
              </button>
              {outcome && <small className="outcome">{outcome}</small>}
              <div>
                {current && <span className="tag green">current</span>}
                {run?.stop_reason === "interrupted" && <span className="tag amber">unfinished</span>}
                {run?.stop_reason === "plan_denied" && <span className="tag">plan rejected</span>}
                {rewound && <span className="tag">undone</span>}
                <small className="clip">
                  <Age of={checkpoint.created_at} />
                  {changed !== undefined && ` · ${changed ? plural(changed, "file") : "no files"} changed`}
                </small>
                {/* What a set-up has not finished with is no place to go on from. */}
                {kind !== "base" && actions(pointOf(checkpoint, runs))}
              </div>
              {earlier.length > 0 && (
                <Button kind="quiet" className="folded" onClick={() => setUnfolded([...unfolded, ...earlier])}>
                  Show {plural(earlier.length, "earlier edit")}
                </Button>
              )}
            </li>
          );
        })}
        {beganEmpty && (
          <li aria-current={isAtStart}>
            <strong>{START}</strong>
            <div>
              {isAtStart && <span className="tag green">current</span>}
              <small className="clip">No files</small>
              {actions(startPoint(isAtStart))}
            </div>
          </li>
        )}
        {origin && (
          <li>
            <a href={linkTo({ page: "session", sessionId: origin.session_id })}>
              The session that this was forked from
            </a>
          </li>
        )}
      </ol>
      {mayRewind(session) && isBusy && (
        <p className="timeline-note">You can rewind once all that is under way has ended.</p>
      )}
      {asked?.to === "fork" && <ForkDialog {...{ session, onClose }} point={asked} />}
      {asked?.to === "rewind" && <RewindDialog purpose="rewind" {...{ session, onClose }} point={asked} />}
    </div>
  );
}
