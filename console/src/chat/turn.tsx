import { useMutation } from "@tanstack/react-query";
import {
  ArchiveRestore,
  Clock,
  CloudUpload,
  CornerDownRight,
  History,
  type LucideIcon,
  Package,
  Pencil,
  RefreshCw,
  Server,
  SquareTerminal,
  Upload,
} from "lucide-react";
import { memo, type ReactNode, type RefObject, useEffect, useRef, useState } from "react";
import type { ErrorCode, RunSummary } from "../../../src/client/index.js";
import { type ComponentKey, mayRun, runsOf } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button, CopyButton } from "../ui/buttons.js";
import { firstLine, short } from "../ui/format.js";
import { useSettled } from "../ui/hooks.js";
import { Spinner } from "../ui/states.js";
import { isFinal, Status, shownStatus } from "../ui/status.js";
import { Approvals, isQuestion, pauseOf } from "./approvals.js";
import { textOf } from "./block.js";
import { Blocks } from "./blocks.js";
import { ChoiceTags } from "./choice-pickers.js";
import { Ending, RolledBack, Warnings } from "./ending.js";
import { ExecRun } from "./exec-run.js";
import { GitResult } from "./git-result.js";
import { Interrupted } from "./interrupted.js";
import { Message } from "./message.js";
import { useOpenSession } from "./open-session.js";
import { Outputs } from "./outputs.js";
import { titleOfRun } from "./related-runs.js";
import { preparationOf } from "./source-words.js";
import { UnreadSteers } from "./steers.js";
import { TurnFacts } from "./turn-facts.js";
import { UnfinishedWork } from "./unfinished-work.js";
import { type Told, useTranscript } from "./use-transcript.js";

export interface TurnProps {
  owner: ComponentKey;
  run: RunSummary;
  /** The run that this one waits behind. */
  ahead: RunSummary | undefined;
  /** The later run that continues this one, or keeps its work. */
  successor: RunSummary | undefined;
}

/** Whether the element has come near the screen, at any time. */
function useWasSeen(element: RefObject<HTMLElement | null>): boolean {
  const [seen, setSeen] = useState(false);
  useEffect(() => {
    if (seen || !element.current) return;
    const options = { root: element.current.closest(".scroll"), rootMargin: "600px" };
    const observer = new IntersectionObserver((all) => all.some((it) => it.isIntersecting) && setSeen(true), options);
    observer.observe(element.current);
    return () => observer.disconnect();
  }, [element, seen]);
  return seen;
}

const OUTAGES: Partial<Record<ErrorCode, string>> = {
  sandbox_unavailable: "The service that runs the agent's computer is down.",
  checkpoint_store_failed: "The storage for this session's files is down or full.",
};

/** The outage that a run waits out, or one of its members or steps does. */
function outageOf(
  run: Pick<RunSummary, "waiting_for" | "member_responses" | "step_executor_runs">,
): string | undefined {
  const code = run.waiting_for?.error_type;
  if (code) return `${OUTAGES[code] ?? "A part of the server is down."} This goes on by itself when it is back.`;
  return (run.member_responses ?? run.step_executor_runs ?? []).map(outageOf).find(Boolean);
}

function Waiting({ owner, run, ahead }: TurnProps): ReactNode {
  const remove = useMutation({ mutationFn: () => runsOf(owner).cancel(run), onSuccess: () => refresh(run.session_id) });
  const outage = outageOf(run);
  const cause = ahead?.status === "PAUSED" ? `${isQuestion(ahead) ? "an answer" : "an approval"} in ` : "";
  return (
    <p className="note waiting" role="status">
      <Clock aria-hidden />
      {outage ? (
        <span>{outage}</span>
      ) : (
        <span className="clip">
          {ahead ? `Queued. Waits on ${cause}“${firstLine(ahead.run_input)}”` : "Waiting for a worker"}
        </span>
      )}
      {!run.parent_run_id && mayRun(owner) && (
        <Button kind="quiet" target={run.run_id} busy={remove.isPending} onClick={() => remove.mutate()}>
          Cancel
        </Button>
      )}
    </p>
  );
}

/** As the Timeline and `turnhold sessions show` number it. */
const RunNumber = ({ run }: { run: RunSummary }): ReactNode => <small className="run-number">#{run.run_index}</small>;

const ICONS: Record<RunSummary["kind"], LucideIcon> = {
  turn: CornerDownRight,
  upload: Upload,
  rewind: History,
  keep: ArchiveRestore,
  push: CloudUpload,
  sync: RefreshCw,
  prepare: Package,
  edit: Pencil,
  exec: SquareTerminal,
  service: Server,
};

/** Heads a run that has no new message. */
function Divider({ run, children }: { run: RunSummary; children?: ReactNode }): ReactNode {
  const Icon = ICONS[run.kind];
  return (
    <p className="divider">
      <RunNumber run={run} />
      <Icon aria-hidden />
      <span className="clip">{titleOfRun(run, useOpenSession().runs)}</span>
      {children}
    </p>
  );
}

/** What became of the work of a turn that failed or was cancelled. */
function Remains({ owner, run, successor }: TurnProps): ReactNode {
  if (!successor) return run.draft ? <UnfinishedWork {...{ owner, run }} work={run.draft} /> : <RolledBack run={run} />;
  return (
    <p className="note">
      <CornerDownRight aria-hidden /> {successor.kind === "keep" ? "Kept" : "Continued"} in #{successor.run_index}
    </p>
  );
}

/** A turn waits for a moment as it passes from one server to another, which is nothing to tell of. */
const HANDOVER_MS = 5000;

/** A run that is no turn. It may have had to set its workspace up first. */
function Operation({ told, ...props }: TurnProps & { told: Told }): ReactNode {
  const { run } = props;
  const blocks = told.blocks.filter(({ kind }) => kind !== "text");
  return (
    <article className="turn operation" data-rewound={run.rewound}>
      <Divider run={run}>
        <Status status={run.status} bare />
      </Divider>
      {run.status === "PENDING" && (props.ahead || run.waiting_for) && <Waiting {...props} />}
      <Blocks run={run} told={{ ...told, blocks }} />
      {run.kind === "exec" && <ExecRun run={run} printed={told.printed} />}
      <Outputs turn={run} />
      <Warnings run={run} />
      <Ending run={run} />
      <GitResult run={run} />
    </article>
  );
}

export const Turn = memo(function Turn(props: TurnProps): ReactNode {
  const { owner, run, ahead, successor } = props;
  const { status } = run;
  const element = useRef<HTMLElement>(null);
  const wasSeen = useWasSeen(element);
  const [wasLive] = useState(!isFinal(status));
  const told = useTranscript(run, isFinal(status) ? wasLive || wasSeen : !ahead);
  const { blocks, from } = told;
  const tokens = Object.values(told.tokens).reduce((sum, each) => sum + each, 0);
  const hasWaited = useSettled(status, HANDOVER_MS) === "PENDING";
  const isWorking = status === "RUNNING" || (status === "PENDING" && !hasWaited && !run.waiting_for);
  const isDelayed =
    status === "RUNNING" &&
    blocks.some(({ kind, parent }) => (kind === "delay" || kind === "progress") && parent === run.run_id);
  if (run.kind !== "turn") return <Operation {...props} told={told} />;
  return (
    <article
      ref={element}
      className="turn"
      data-status={shownStatus(status, run.stop_reason)}
      data-from={from}
      data-rewound={run.rewound}
      aria-busy={!isFinal(status)}
    >
      {run.requeued_from ? (
        <Divider run={run} />
      ) : (
        <header className="asked">
          <RunNumber run={run} />
          <Message run={run} text={run.run_input} attachments={run.attachments}>
            <ChoiceTags chosen={run.choices} />
          </Message>
        </header>
      )}
      {run.rewound && (
        <p className="note">
          <History aria-hidden /> Undone by a rewind
        </p>
      )}
      <Blocks run={run} told={told} />
      {status === "PENDING" && !isWorking && <Waiting {...props} />}
      {isWorking && !isDelayed && (
        <div className="working">
          <p className="note">
            <Spinner /> {outageOf(run) ?? (blocks.length === 0 ? preparationOf(run) : undefined) ?? "Working…"}
          </p>
          {tokens > 0 && <small>{short(tokens)} tokens so far</small>}
        </div>
      )}
      <Outputs turn={run} />
      <Warnings run={run} />
      {status === "PAUSED" && <Approvals key={pauseOf(run)} owner={owner} run={run} />}
      <UnreadSteers run={run} blocks={blocks} />
      <Ending run={run} blocks={blocks} isTakenUp={successor !== undefined} />
      {run.stop_reason === "interrupted" && <Interrupted run={run} />}
      <Remains {...props} />
      {isFinal(status) && run.cancellation_stage !== "PENDING" && (
        <TurnFacts run={run}>
          {status === "COMPLETED" && !run.stop_reason && (
            <CopyButton text={textOf(run.content)} label="Copy the answer" />
          )}
        </TurnFacts>
      )}
    </article>
  );
});
