import { Ban, Check, Clock } from "lucide-react";
import type { ReactNode } from "react";
import type { RunRef, RunSummary, Steer } from "../../../src/client/index.js";
import { isFinal } from "../ui/status.js";
import type { Block, StoredRun } from "./block.js";
import { Message } from "./message.js";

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

/** The messages that the model has yet to read. Those that a turn leaves behind move to the next, unless it is a retry. */
export function UnreadSteers({ run, blocks }: { run: RunSummary; blocks: Block[] }): ReactNode {
  const isRead = (steer: Steer): boolean =>
    wasRead(run, steer) ?? blocks.some((block) => block.kind === "steer" && block.steer.steer_id === steer.steer_id);
  const state = isFinal(run.status) ? "unread" : run.status === "PAUSED" ? "paused" : "waiting";
  return run.steers?.map((steer) => !isRead(steer) && <SteerView key={steer.steer_id} {...{ run, steer, state }} />);
}
