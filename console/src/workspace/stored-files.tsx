import { Download, FolderOpen, Hammer, History } from "lucide-react";
import type { ReactNode } from "react";
import type { RunSummary, Session } from "../../../src/client/index.js";
import { isBoundElsewhere } from "../api/caller.js";
import { type ComponentKey, mayRun } from "../api/catalog.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { useTimeline } from "../api/sessions.js";
import { successorOf } from "../chat/related-runs.js";
import { adjust, place } from "../shell/place.js";
import { Button, IconButton } from "../ui/buttons.js";
import { plural } from "../ui/format.js";
import { Boundary, Empty, Loading, Unready } from "../ui/states.js";
import { isFinal } from "../ui/status.js";
import { useStore } from "../ui/store.js";
import { Changes, type Shown } from "./changes.js";
import { FileBrowser } from "./file-browser.js";
import type { Snapshot } from "./snapshot.js";
import { describe, Timeline } from "./timeline.js";
import { UploadButtons } from "./upload-button.js";
import { useWorkInProgress, type WorkInProgress } from "./work-in-progress.js";

/** The unfinished work of failed and cancelled turns is in no list of checkpoints, and goes by its run's id. */
function withUnfinished(checkpoints: Shown[], runs: RunSummary[]): Shown[] {
  const setAside = { kind: "turn", current: false, rewound: false, isSetAside: true } as const;
  const unfinished = runs
    .filter((run) => run.draft && !successorOf(run, runs))
    .map(({ run_id, run_index }) => ({ ...setAside, checkpoint_id: run_id, run_id, run_index }));
  return [...checkpoints, ...unfinished].sort((one, other) => (one.run_index ?? 0) - (other.run_index ?? 0));
}

/** The turn under way goes by its run's id too, and is the latest that there is to see. */
function withOpen(checkpoints: Shown[], work: WorkInProgress | undefined): Shown[] {
  if (!work) return checkpoints;
  const others = checkpoints
    .filter(({ run_id }) => run_id !== work.run_id)
    .map((each) => ({ ...each, current: false }));
  return [...others, { ...work, checkpoint_id: work.run_id, kind: "turn", current: true, rewound: false }];
}

function snapshotOf(sessionId: string, view: string, { checkpoint_id: at, revision }: Shown): Snapshot {
  return { sessionId, view, at, revision: revision ?? at, isOpen: revision !== undefined };
}

interface StoredFilesProps {
  tab: "files" | "changes" | "timeline";
  session: Session;
  owner: ComponentKey;
  runs: RunSummary[];
  isBusy: boolean;
}

/** The tabs that read checkpoints, and so need no computer. */
export function StoredFiles({ tab, session, owner, runs, isBusy }: StoredFilesProps): ReactNode {
  const { session_id: sessionId } = session;
  const { at } = useStore(place);
  const mayUpload = !session.parent_session_id && mayRun(owner) && !isBoundElsewhere(sessionId);
  const target = mayUpload && !at ? { session, agentId: owner.id } : undefined;
  const timeline = useTimeline(sessionId, runs);
  const head = runs.find(({ status }) => !isFinal(status));
  const isFollowed = head?.kind === "turn" && tab !== "timeline";
  const work = useWorkInProgress(isFollowed ? head : undefined, timeline.isPlaceholderData && tab !== "timeline");
  const checkpoints = withOpen(withUnfinished(timeline.data?.checkpoints ?? [], runs), work);
  const idOf = (checkpoint: Shown): string => checkpoint.run_id ?? checkpoint.checkpoint_id;
  const latest = checkpoints.find(({ current }) => current);
  // The Timeline has no choice of turn, so there the latest files are the ones that are meant.
  const isLatest = !at || tab === "timeline";
  const shown = isLatest ? latest : checkpoints.find((checkpoint) => idOf(checkpoint) === at);
  const earlier = shown?.current ? undefined : shown;
  const snapshot = shown && snapshotOf(sessionId, at || "latest", shown);
  const hasChoice = tab !== "timeline" && checkpoints.length > 0;

  function downloadArchive(): Promise<void> {
    const name = earlier ? `workspace-${earlier.run_index ?? earlier.kind}` : "workspace";
    const point = isLatest && !work ? "latest" : shown?.checkpoint_id;
    const archive = client.files.archive({ session_id: sessionId, at: point });
    return download(archive, `${name}.tar.gz`);
  }

  function content(): ReactNode {
    if (!timeline.data) return <Unready query={timeline} />;
    if (tab === "timeline")
      return <Timeline {...{ session, runs, isBusy }} timeline={timeline.data} isStale={timeline.isPlaceholderData} />;
    if (snapshot && tab === "files") return <FileBrowser {...{ snapshot, target }} />;
    if (snapshot) return <Changes snapshot={snapshot} checkpoint={shown} whole={!at} />;
    // The list in hand is from before the last run ended.
    if (timeline.isPlaceholderData) return <Loading />;
    if (at) {
      const action = <Button onClick={() => adjust({ at: undefined })}>Show the latest</Button>;
      return <Empty icon={History} title="That turn's checkpoint is no longer kept" action={action} />;
    }
    const last = checkpoints.findLast(({ isSetAside }) => isSetAside);
    const action = last && <Button onClick={() => adjust({ at: last.run_id })}>Show the unfinished work</Button>;
    return (
      <Empty icon={FolderOpen} title="No files yet" action={action}>
        They appear here as a turn saves its work.
      </Empty>
    );
  }

  return (
    <>
      <div className="strip">
        {hasChoice ? (
          <select aria-label="Turn" value={at ?? ""} onChange={({ target }) => adjust({ at: target.value })}>
            <option value="">{tab === "files" ? "Latest" : "The whole session"}</option>
            {at && !shown && <option value={at}>Another turn</option>}
            {checkpoints.toReversed().map((checkpoint) => (
              <option key={checkpoint.checkpoint_id} value={idOf(checkpoint)}>
                {describe(checkpoint, runs).slice(0, 70)}
                {checkpoint.rewound && " (undone)"}
                {checkpoint.isSetAside && " (not in the session)"}
                {checkpoint.revision !== undefined && " (in progress)"}
              </option>
            ))}
          </select>
        ) : (
          <small className="clip">{timeline.data && plural(timeline.data.checkpoints.length, "checkpoint")}</small>
        )}
        {hasChoice && at && !shown?.current && (
          <Button kind="quiet" icon={History} onClick={() => adjust({ at: undefined })}>
            Back to the latest
          </Button>
        )}
        <span className="push actions">
          {mayUpload && <UploadButtons session={session} owner={owner} />}
          <IconButton
            icon={Download}
            label={
              earlier
                ? `Download the workspace as it was at “${describe(earlier, runs).slice(0, 70)}”`
                : "Download the workspace"
            }
            disabled={!shown}
            onClick={downloadArchive}
          />
        </span>
      </div>
      {snapshot?.isOpen && (
        <p className="banner" role="status">
          <Hammer aria-hidden />
          <span>
            <strong>Work in progress.</strong> As turn #{shown?.run_index} last saved it.
          </span>
        </p>
      )}
      <Boundary key={tab}>{content()}</Boundary>
    </>
  );
}
