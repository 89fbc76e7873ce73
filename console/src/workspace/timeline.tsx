import { GitFork, History } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Checkpoint, Timeline as Checkpoints, RunSummary, Session } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { adjust, go, linkTo } from "../shell/place.js";
import { titleOf } from "../shell/session-list.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { firstLine, plural } from "../ui/format.js";
import { Empty } from "../ui/states.js";

const KINDS = { base: "The first files", setup: "After the set-up", turn: "An earlier turn", upload: "An upload" };

export function describe({ run_id, kind }: Checkpoint, runs: RunSummary[]): string {
  return firstLine(runs.find((run) => run.run_id === run_id)?.run_input ?? "") || KINDS[kind];
}

interface TimelineProps {
  session: Session;
  timeline: Checkpoints;
  runs: RunSummary[];
}

export function Timeline({ session, timeline: { checkpoints, forked_from: origin }, runs }: TimelineProps): ReactNode {
  const [asked, ask] = useState<{ to: "fork" | "rewind"; checkpoint: Checkpoint }>();
  const { session_id: id } = session;
  const point = asked?.checkpoint.checkpoint_id ?? "";
  const title = asked && describe(asked.checkpoint, runs).slice(0, 100);
  const onClose = (): void => ask(undefined);

  async function fork(form: FormData): Promise<void> {
    const { session_id: sessionId } = await client.sessions.fork(id, {
      at: point,
      session_name: String(form.get("name")),
    });
    void refresh(sessionId);
    go({ page: "session", sessionId });
  }

  async function rewind(): Promise<void> {
    await client.sessions.rewind(id, { to: point });
    adjust({ at: undefined });
    await refresh(id);
  }

  if (checkpoints.length === 0) {
    return (
      <Empty icon={History} title="No checkpoints yet">
        Each completed turn leaves one, to fork from or rewind to.
      </Empty>
    );
  }
  return (
    <div className="scroll">
      <ol className="timeline">
        {checkpoints.toReversed().map((checkpoint) => {
          const { checkpoint_id, run_id, current, rewound, kind } = checkpoint;
          const changed = runs.find((run) => run.run_id === run_id)?.changed_file_count;
          // What a set-up has not finished with is no place to go on from.
          const canReturn = kind !== "base";
          return (
            <li key={checkpoint_id} aria-current={current} data-rewound={rewound || undefined}>
              <button
                type="button"
                className="clip"
                onClick={() => adjust({ tab: "changes", at: run_id ?? checkpoint_id })}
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
                <span className="push" />
                {canReturn && !current && (
                  <Button kind="quiet" icon={History} onClick={() => ask({ to: "rewind", checkpoint })}>
                    Rewind
                  </Button>
                )}
                {canReturn && (
                  <Button kind="quiet" icon={GitFork} onClick={() => ask({ to: "fork", checkpoint })}>
                    Fork
                  </Button>
                )}
              </div>
            </li>
          );
        })}
        {origin && (
          <li>
            <a href={linkTo({ page: "session", sessionId: origin.session_id })}>
              The session that this was forked from
            </a>
          </li>
        )}
      </ol>
      {asked?.to === "fork" && (
        <Dialog title="Fork the session" action={{ title: "Fork", run: fork }} onClose={onClose}>
          <p>
            A new session starts with the files and the conversation as they were after “{title}”. This one is
            unchanged.
          </p>
          <label className="field">
            Name
            <input
              name="name"
              defaultValue={`Fork of ${titleOf(session)}`}
              required
              onFocus={({ target }) => target.select()}
            />
          </label>
        </Dialog>
      )}
      {asked?.to === "rewind" && (
        <Dialog title="Rewind the session?" action={{ title: "Rewind", run: rewind }} onClose={onClose}>
          <p>
            The files and the conversation go back to how they were after “{title}”. Later turns stay here, marked as
            undone. What they did outside the sandbox, such as a push, is not taken back.
          </p>
        </Dialog>
      )}
    </div>
  );
}
