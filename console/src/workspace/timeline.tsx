import { GitFork, History } from "lucide-react";
import { type ReactNode, useState } from "react";
import {
  type Checkpoint,
  type Timeline as Checkpoints,
  type RunSummary,
  type Session,
  TurnholdError,
} from "../../../src/client/index.js";
import { isBoundElsewhere, may } from "../api/caller.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { adjust, go, linkTo } from "../shell/place.js";
import { titleOf } from "../shell/session-list.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { firstLine, plural } from "../ui/format.js";
import { Empty } from "../ui/states.js";
import { isFinal } from "../ui/status.js";
import { useUploading } from "./uploads.js";

const START = "Before the first turn";
const KINDS = { base: "The first files", setup: START, turn: "An earlier turn", upload: "An upload" };

/** With its run's number, as the chat and the command line give it. */
export function describe({ run_id, run_index, kind }: Checkpoint, runs: RunSummary[]): string {
  const title = firstLine(runs.find((run) => run.run_id === run_id)?.run_input ?? "") || KINDS[kind];
  return run_index ? `#${run_index} ${title}` : title;
}

/** Where a session can go on from. */
interface Point {
  /** As a fork and a rewind take it. */
  name: string;
  /** Ends a sentence that says "as they were". */
  when: string;
  isCurrent: boolean;
}

const startPoint = (isCurrent: boolean): Point => ({ name: "start", when: "before the first turn", isCurrent });

function pointOf(checkpoint: Checkpoint, runs: RunSummary[]): Point {
  const { checkpoint_id: name, kind, current: isCurrent } = checkpoint;
  if (kind === "setup") return startPoint(isCurrent);
  return { name, when: `after “${describe(checkpoint, runs).slice(0, 100)}”`, isCurrent };
}

interface TimelineProps {
  session: Session;
  timeline: Checkpoints;
  /** A run has ended since it was read. */
  isStale: boolean;
  runs: RunSummary[];
}

export function Timeline({ session, timeline, isStale, runs }: TimelineProps): ReactNode {
  const { checkpoints, forked_from: origin } = timeline;
  const [asked, ask] = useState<Point & { to: "fork" | "rewind" }>();
  const { session_id: id, parent_session_id: parentId } = session;
  const onClose = (): void => ask(undefined);
  // A rewind would wait behind these, and then undo them unseen.
  const isBusy = useUploading(id) || runs.some(({ status }) => !isFinal(status));
  const mayFork = !parentId && may("sessions:write") && !isBoundElsewhere();
  const mayRewind = !parentId && may("sessions:write", id);

  async function fork(form: FormData, sessionId: string): Promise<void> {
    const request = { at: asked?.name, session_id: sessionId, session_name: String(form.get("name")) };
    await client.sessions.fork(id, request).catch((error: unknown) => {
      // The id is this dialog's own, so an earlier try has arrived.
      if (!(error instanceof TurnholdError && error.code === "session_exists")) throw error;
    });
    void refresh(sessionId);
    go({ page: "session", sessionId });
  }

  async function rewind(_form: FormData, idempotencyKey: string): Promise<void> {
    await client.sessions.rewind(id, { to: asked?.name ?? "" }, { idempotencyKey });
    adjust({ at: undefined });
    await refresh(id);
  }

  const actions = (point: Point): ReactNode => (
    <>
      <span className="push" />
      {mayRewind && !point.isCurrent && !isBusy && (
        <Button kind="quiet" icon={History} disabled={isStale} onClick={() => ask({ ...point, to: "rewind" })}>
          Rewind
        </Button>
      )}
      {mayFork && (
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
        {checkpoints.toReversed().map((checkpoint) => {
          const { checkpoint_id, run_id, current, rewound, kind } = checkpoint;
          const changed = runs.find((run) => run.run_id === run_id)?.changed_file_count;
          return (
            <li key={checkpoint_id} aria-current={current} data-rewound={rewound || undefined}>
              <button
                type="button"
                className="clip"
                onClick={() => adjust({ tab: kind === "base" ? "files" : "changes", at: run_id ?? checkpoint_id })}
              >
                {describe(checkpoint, runs)}
              </button>
              <div>
                {current && <span className="tag green">current</span>}
                {rewound && <span className="tag">undone</span>}
                <small className="clip">
                  <Age of={checkpoint.created_at} />
                  {changed !== undefined && ` · ${changed ? plural(changed, "file") : "no files"} changed`}
                </small>
                {/* What a set-up has not finished with is no place to go on from. */}
                {kind !== "base" && actions(pointOf(checkpoint, runs))}
              </div>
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
      {mayRewind && isBusy && <p className="timeline-note">You can rewind once all that is under way has ended.</p>}
      {asked?.to === "fork" && (
        <Dialog title="Fork the session" action={{ title: "Fork", busyTitle: "Forking…", run: fork }} onClose={onClose}>
          <p>
            A new session starts with the files and the conversation as they were {asked.when}. This one is unchanged.
          </p>
          <label className="field">
            Name
            <input
              name="name"
              defaultValue={`Fork of ${titleOf(session)}`}
              required
              maxLength={4096}
              onFocus={({ target }) => target.select()}
            />
          </label>
        </Dialog>
      )}
      {asked?.to === "rewind" && (
        <Dialog
          title="Rewind the session?"
          action={{ title: "Rewind", busyTitle: "Rewinding…", run: rewind }}
          onClose={onClose}
        >
          <p>
            The files and the conversation go back to how they were {asked.when}. Later turns stay here, marked as
            undone. What they did outside the sandbox, such as a push, is not taken back.
          </p>
        </Dialog>
      )}
    </div>
  );
}
