import { useQuery } from "@tanstack/react-query";
import { Archive, Check, FileDiff, GitFork, Play, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type RunSummary, TurnholdError } from "../../../src/client/index.js";
import { type ComponentKey, runsOf } from "../api/catalog.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { adjust, place } from "../shell/place.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { explain } from "../ui/errors.js";
import { day, plural } from "../ui/format.js";
import { Counts } from "../workspace/diff.js";
import { ForkDialog, mayFork, mayRewind } from "../workspace/point-dialogs.js";
import { showInWorkspace } from "../workspace/visibility.js";
import { useOpenSession } from "./open-session.js";
import { lastRetryOf } from "./related-runs.js";

/** What the API calls a run's draft. In the console, a draft is a message that has not been sent. */
type Unfinished = NonNullable<RunSummary["draft"]>;

const FILES_SHOWN = 5;

function FirstFiles({ run: { session_id, run_id } }: { run: RunSummary }): ReactNode {
  const { data, error } = useQuery({
    queryKey: ["first changes", session_id, run_id],
    queryFn: ({ signal }) =>
      client.files.changes({ session_id, run_id, limit: FILES_SHOWN, count_lines: true }, { signal }),
    staleTime: Number.POSITIVE_INFINITY,
  });
  if (!data) return <small>{error ? `Its changes could not be listed. ${explain(error)}` : "Listing changes…"}</small>;
  const total = data.meta.total_count;
  if (total === 0) return <small>It had changed no files.</small>;
  return (
    <div className="files">
      <Button kind="quiet" icon={FileDiff} onClick={() => showInWorkspace({ tab: "changes", at: run_id })}>
        {plural(total, "file")} changed
      </Button>
      <ul>
        {data.entries.map((file) => (
          <li key={file.path}>
            <code className="clip">{file.path}</code>
            {file.change === "deleted" && <span className="tag">deleted</span>}
            <Counts {...file} />
          </li>
        ))}
        {total > FILES_SHOWN && <li>and {plural(total - FILES_SHOWN, "more file")}</li>}
      </ul>
    </div>
  );
}

/** The page is out of date after a refusal too. The workspace stops showing work that is no longer set aside. */
async function settle({ session_id, run_id }: RunSummary, request: Promise<unknown>): Promise<void> {
  try {
    await request;
    if (place.get().at === run_id) adjust({ at: undefined });
  } finally {
    await refresh(session_id);
  }
}

function DiscardDialog({ run, onClose }: { run: RunSummary; onClose(): void }): ReactNode {
  const discard = (): Promise<void> =>
    client.sessions.discard(run).catch((error: unknown) => {
      // An earlier try has arrived, or someone else's.
      if (!(error instanceof TurnholdError && error.code === "draft_not_found")) throw error;
    });
  const action = { title: "Discard", busyTitle: "Discarding…", danger: true, run: () => settle(run, discard()) };
  return (
    <Dialog title="Discard this turn's work?" action={action} onClose={onClose}>
      <p>What turn #{run.run_index} had done is deleted for good. The session's own files stay as they are.</p>
    </Dialog>
  );
}

interface UnfinishedProps {
  owner: ComponentKey;
  run: RunSummary;
  work: Unfinished;
}

function Choices({ owner, run, work }: UnfinishedProps): ReactNode {
  const { session, runs, isBusy, maySend } = useOpenSession();
  const [asked, ask] = useState<"fork" | "discard">();
  const onClose = (): void => ask(undefined);
  const { run_id: id } = run;
  const [mayContinue, mayChange] = [work.can_continue && maySend, mayRewind(session)];
  const mayKeep = work.can_continue && mayChange;
  return (
    <footer>
      {mayContinue && !isBusy && (
        <Button
          kind="primary"
          icon={Play}
          target={id}
          title="Have the agent go on from where it stopped"
          onClick={() => settle(run, runsOf(owner).retry(lastRetryOf(run, runs)))}
        >
          Continue
        </Button>
      )}
      {mayKeep && !isBusy && (
        <Button
          icon={Check}
          target={id}
          title="Make this work part of the session, as it is"
          onClick={() => settle(run, client.sessions.keep(run))}
        >
          Keep
        </Button>
      )}
      {(!work.can_continue || isBusy) && mayFork(session) && (
        <Button icon={GitFork} onClick={() => ask("fork")}>
          Fork
        </Button>
      )}
      {mayChange && (
        <Button kind="quiet" icon={Trash2} onClick={() => ask("discard")}>
          Discard
        </Button>
      )}
      {asked === "fork" && (
        <ForkDialog {...{ session, onClose }} point={{ name: id, when: `when turn #${run.run_index} stopped` }} />
      )}
      {asked === "discard" && <DiscardDialog {...{ run, onClose }} />}
    </footer>
  );
}

function standingOf({ can_continue }: Unfinished, isBusy: boolean): string {
  if (!can_continue) return "The session has moved on since, so this work can only go on in a fork.";
  if (isBusy) return "The session is going on without it. You can still take it up in a fork.";
  return "It is not part of the session yet, so a new message would start without it.";
}

/** What a failed or cancelled turn had done, and what can be done with it. */
export function UnfinishedWork(props: UnfinishedProps): ReactNode {
  const { run, work } = props;
  const { session, isBusy } = useOpenSession();
  return (
    <section className="unfinished" aria-label="Unfinished work">
      <h3>
        <Archive aria-hidden /> Its work so far is saved until {day(new Date(work.expires_at))}
      </h3>
      {!session.parent_session_id && <p>{standingOf(work, isBusy)}</p>}
      <FirstFiles run={run} />
      <Choices {...props} />
    </section>
  );
}
