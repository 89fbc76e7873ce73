import { Ban, ChevronRight, CircleSlash2, CircleStop, FileDiff, type LucideIcon, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { may } from "../api/caller.js";
import { linkTo } from "../shell/place.js";
import { plural } from "../ui/format.js";
import { isFinal, type RunStatus, Status } from "../ui/status.js";
import type { Group, StoredRun, Verdict } from "./block.js";
import { RolledBack, Warnings } from "./ending.js";
import { Outputs } from "./outputs.js";
import { useKeptChanges } from "./turn-facts.js";

const VERDICTS: Record<Verdict, [string, LucideIcon]> = {
  denied: ["Denied", Ban],
  skipped: ["Skipped", CircleSlash2],
  exhausted: ["Ran out of rounds", TriangleAlert],
  interrupted: ["Stopped", CircleStop],
  plan_denied: ["Plan rejected", Ban],
};

/**
 * A run that ends tells of no end for what was under way in it. A child's own record says how that ended, and anything
 * else was stopped, even if what holds it failed.
 */
export function statusOf(group: Group, record: StoredRun | undefined, holder: RunStatus): RunStatus {
  if (isFinal(group.status) || holder === "RUNNING") return group.status;
  if (record && isFinal(record.status)) return record.status;
  return isFinal(holder) ? "CANCELLED" : holder;
}

function Mark({ verdict, status }: Pick<Group, "verdict" | "status">): ReactNode {
  if (!verdict) return <Status status={status} bare={status !== "CANCELLED" && status !== "ERROR"} />;
  const [title, Icon] = VERDICTS[verdict];
  return (
    <span className="status" data-verdict={verdict}>
      <Icon aria-hidden />
      <span>{title}</span>
    </span>
  );
}

function ChangesLink({ run }: { run: StoredRun }): ReactNode {
  const count = useKeptChanges(run);
  if (count === 0 && !run.draft) return null;
  return (
    <a
      className="changes"
      href={linkTo({ page: "session", sessionId: run.session_id, tab: "changes", at: run.run_id })}
    >
      <FileDiff aria-hidden /> {run.draft ? "Show its unfinished work" : `${plural(count, "file")} changed`}
    </a>
  );
}

interface GroupProps {
  turn: RunSummary;
  group: Group;
  status: RunStatus;
  /** The stored run of its member or component. */
  record: StoredRun | undefined;
  children: ReactNode;
}

export function GroupView({
  turn,
  group: { title, label, verdict, child },
  status,
  record,
  children,
}: GroupProps): ReactNode {
  const isInterrupted = record?.stop_reason === "interrupted";
  const mayOpen = child && may("sessions:read", child.session_id);
  return (
    <details className="group" open>
      <summary>
        <ChevronRight className="chevron" aria-hidden />
        <strong className="clip">{title}</strong>
        {label && <small className="clip">{label}</small>}
        <Mark verdict={record?.stop_reason ?? verdict} status={status} />
        {mayOpen && (
          <a className="push" href={linkTo({ page: "session", sessionId: child.session_id })}>
            Open its session
          </a>
        )}
      </summary>
      <div className="blocks">
        {children}
        {record && <Outputs turn={turn} run={record} />}
        {record && mayOpen && <ChangesLink run={record} />}
        {record && <Warnings run={record} />}
        {isInterrupted && <p className="note">Its work so far is kept in its own session.</p>}
        {record && <RolledBack run={record} />}
      </div>
    </details>
  );
}
