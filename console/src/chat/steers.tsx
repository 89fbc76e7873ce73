import { Ban, Check, Clock } from "lucide-react";
import type { ReactNode } from "react";
import type { RunRef, RunSummary, Steer } from "../../../src/client/index.js";
import { isFinal } from "../ui/status.js";
import type { Block, StoredRun } from "./block.js";
import { Message } from "./message.js";
import { useOpenSession } from "./open-session.js";

const STATES = {
  read: ["Read at this point", Check],
  waiting: ["Waits for the agent's next step", Clock],
  paused: ["Waits until the turn has its answer", Clock],
  unread: ["The turn ended before this was read", Ban],
} as const;

/** Known once the run has ended. One that is stopped may have told of a message that its conversation does not hold. */
export function wasRead({ status, steers }: StoredRun, { steer_id }: Steer): boolean | undefined {
  if (!isFinal(status)) return undefined;
  return steers?.some((each) => each.steer_id === steer_id && each.after_calls !== undefined) ?? false;
}

/** A message that was sent to a turn under way. */
export function SteerView({ run, steer, state }: { run: RunRef; steer: Steer; state: keyof typeof STATES }): ReactNode {
  const [words, Icon] = STATES[state];
  return (
    <div className="steer" data-state={state}>
      <Message run={run} text={steer.message} attachments={steer.attachments} />
      <small role={state === "read" ? undefined : "status"}>
        <Icon aria-hidden /> {words}
      </small>
    </div>
  );
}

interface UnreadProps {
  run: RunSummary;
  steers: Steer[];
}

/** Of those that a run left unread, the first becomes a run and the rest steer that. They are shown there. */
function Left({ run, steers }: UnreadProps): ReactNode {
  const { runs } = useOpenSession();
  const isTakenUp = runs.some(({ run_id }) => steers.some(({ steer_id }) => steer_id === run_id));
  return !isTakenUp && steers.map((steer) => <SteerView key={steer.steer_id} {...{ run, steer }} state="unread" />);
}

/** The messages that the model has yet to read. */
export function UnreadSteers({ run, blocks }: { run: RunSummary; blocks: Block[] }): ReactNode {
  const isRead = (steer: Steer): boolean =>
    wasRead(run, steer) ?? blocks.some((block) => block.kind === "steer" && block.steer.steer_id === steer.steer_id);
  const steers = run.steers?.filter((steer) => !isRead(steer)) ?? [];
  if (steers.length === 0) return null;
  if (isFinal(run.status)) return <Left {...{ run, steers }} />;
  const state = run.status === "PAUSED" ? "paused" : "waiting";
  return steers.map((steer) => <SteerView key={steer.steer_id} {...{ run, steer, state }} />);
}
