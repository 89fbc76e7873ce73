import { Ban, TriangleAlert, Undo2 } from "lucide-react";
import type { ReactNode } from "react";
import { isVoid } from "../ui/status.js";
import { type Block, familyOf, type StoredRun, textOf } from "./block.js";
import { type Advice, Failure } from "./failure.js";

export function Warnings({ run }: { run: StoredRun }): ReactNode {
  const { warnings = [] } = run.metadata as { warnings?: string[] };
  return warnings.map((warning) => (
    <p className="note warning" role="status" key={warning}>
      <TriangleAlert aria-hidden /> {warning}
    </p>
  ));
}

/** With no draft left, its calls are still shown as done, which would suggest that their files are there. */
export function RolledBack({ run }: { run: StoredRun }): ReactNode {
  const { timings = {} } = run.metadata as { timings?: object };
  const hadComputer = "start" in timings || "resume" in timings;
  if (!isVoid(run.status) || run.draft || !hadComputer || run.tools.every(({ result }) => result === null)) return null;
  return (
    <p className="note">
      <Undo2 aria-hidden /> Any changes that it made to the workspace were undone
    </p>
  );
}

function stopOf(run: StoredRun, blocks: Block[]): string {
  const { cancellation_stage: stage, approvals = [], metrics } = run;
  // A run also waits between two attempts, and after an approval.
  const hadBegun = blocks.length > 0 || approvals.length > 0 || metrics.total_tokens > 0;
  if (stage === "PENDING" && !hadBegun) return "Cancelled before it began";
  const denied = blocks.findLast((block) => block.kind === "group" && block.verdict === "denied");
  const last = familyOf(run).flatMap(({ step_results = [] }) => step_results.slice(-1));
  const isByDenial = stage === "PAUSED" && last.some(({ confirmed }) => confirmed === false);
  return isByDenial && denied?.kind === "group" ? `Stopped after “${denied.title}” was denied` : "Stopped";
}

interface EndingProps {
  run: StoredRun;
  blocks?: Block[];
  /** A later run has continued it, or kept its work. */
  isTakenUp?: boolean;
}

function adviceFor({ draft }: StoredRun, isTakenUp: boolean): Advice {
  if (isTakenUp || draft?.can_continue === false) return "none";
  return draft ? "continue" : "repeat";
}

/** How a run ended, if that was not by completing. */
export function Ending({ run, blocks = [], isTakenUp = false }: EndingProps): ReactNode {
  if (run.status === "ERROR")
    return <Failure code={run.error_type} message={textOf(run.content)} advice={adviceFor(run, isTakenUp)} />;
  if (run.status !== "CANCELLED") return null;
  return (
    <p className="note">
      <Ban aria-hidden /> {stopOf(run, blocks)}
    </p>
  );
}
