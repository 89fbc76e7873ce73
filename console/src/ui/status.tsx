import { Ban, CircleAlert, CircleCheck, CirclePause, Clock, LoaderCircle, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import type { Run } from "../../../src/client/index.js";

export type RunStatus = Run["status"];

const LOOKS: Record<RunStatus, [string, LucideIcon]> = {
  PENDING: ["Waiting", Clock],
  RUNNING: ["Running", LoaderCircle],
  PAUSED: ["Needs approval", CirclePause],
  COMPLETED: ["Completed", CircleCheck],
  CANCELLED: ["Cancelled", Ban],
  ERROR: ["Failed", CircleAlert],
};

export const isFinal = (status: RunStatus): boolean => ["COMPLETED", "CANCELLED", "ERROR"].includes(status);

export function Status({ status, bare = false }: { status: RunStatus; bare?: boolean }): ReactNode {
  const [title, Icon] = LOOKS[status];
  return (
    <span className="status" data-status={status} title={bare ? title : undefined}>
      <Icon aria-hidden className={status === "RUNNING" ? "spinner" : undefined} />
      <span className={bare ? "unseen" : undefined}>{title}</span>
    </span>
  );
}
