import {
  Ban,
  CircleAlert,
  CircleCheck,
  CirclePause,
  CircleStop,
  Clock,
  LoaderCircle,
  type LucideIcon,
} from "lucide-react";
import type { ReactNode } from "react";
import type { Run } from "../../../src/client/index.js";

export type RunStatus = Run["status"];
export type ShownStatus = RunStatus | "INTERRUPTED" | "PLAN_DENIED";

/** A completed run whose work is unfinished must not look like a success. */
export function shownStatus(status: RunStatus, stopReason: Run["stop_reason"]): ShownStatus {
  if (status !== "COMPLETED" || !stopReason) return status;
  return stopReason === "plan_denied" ? "PLAN_DENIED" : "INTERRUPTED";
}

const LOOKS: Record<ShownStatus, [string, LucideIcon]> = {
  PENDING: ["Waiting", Clock],
  RUNNING: ["Running", LoaderCircle],
  PAUSED: ["Needs an answer", CirclePause],
  COMPLETED: ["Completed", CircleCheck],
  INTERRUPTED: ["Stopped", CircleStop],
  PLAN_DENIED: ["Plan rejected", Ban],
  CANCELLED: ["Cancelled", Ban],
  ERROR: ["Failed", CircleAlert],
};

export const isFinal = (status: RunStatus): boolean => ["COMPLETED", "CANCELLED", "ERROR"].includes(status);

/** It ended, and left the session as it was. */
export const isVoid = (status: RunStatus): boolean => status === "ERROR" || status === "CANCELLED";

interface StatusProps {
  status: ShownStatus;
  bare?: boolean;
  /** For what is no run. */
  title?: string;
}

export function Status({ status, bare = false, title = LOOKS[status][0] }: StatusProps): ReactNode {
  const [, Icon] = LOOKS[status];
  return (
    <span className="status" data-status={status} title={bare ? title : undefined}>
      <Icon aria-hidden className={status === "RUNNING" ? "spinner" : undefined} />
      <span className={bare ? "unseen" : undefined}>{title}</span>
    </span>
  );
}
