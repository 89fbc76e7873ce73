import { CircleStop, Undo2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { useTimeline } from "../api/sessions.js";
import { Button } from "../ui/buttons.js";
import { mayRewind, RewindDialog } from "../workspace/point-dialogs.js";
import { useOpenSession } from "./open-session.js";

/** The point just before a turn, while nothing has come after the turn and that point is still kept. */
function usePointBefore(run: RunSummary): string | undefined {
  const { runs } = useOpenSession();
  const { data, isPlaceholderData } = useTimeline(run.session_id, runs);
  const latest = data?.checkpoints.find(({ current }) => current);
  if (isPlaceholderData || runs.at(-1)?.run_id !== run.run_id || latest?.run_id !== run.run_id) return undefined;
  if (latest.parent_id === undefined) return "start";
  return data?.checkpoints.find(({ checkpoint_id }) => checkpoint_id === latest.parent_id)?.checkpoint_id;
}

/** Ends a turn that was stopped, and whose work so far was committed. */
export function Interrupted({ run }: { run: RunSummary }): ReactNode {
  const { session, isBusy } = useOpenSession();
  const before = usePointBefore(run);
  const [asked, ask] = useState<string>();
  return (
    <div className="note interrupted">
      <CircleStop aria-hidden />
      <span>Stopped before it finished.{!run.rewound && " Its work so far is kept."}</span>
      {before && !isBusy && mayRewind(session) && (
        <Button kind="quiet" icon={Undo2} onClick={() => ask(before)}>
          Discard
        </Button>
      )}
      {asked && (
        <RewindDialog
          purpose="discard"
          session={session}
          point={{ name: asked, when: "before this turn" }}
          onClose={() => ask(undefined)}
        />
      )}
    </div>
  );
}
