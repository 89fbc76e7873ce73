import { useMutation } from "@tanstack/react-query";
import { Ban, CircleAlert, Clock, History, Paperclip, TriangleAlert, Upload } from "lucide-react";
import { memo, type ReactNode, type RefObject, useEffect, useRef, useState } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { type ComponentKey, runsOf } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button, CopyButton } from "../ui/buttons.js";
import { bytes, firstLine } from "../ui/format.js";
import { Spinner } from "../ui/states.js";
import { isFinal, Status } from "../ui/status.js";
import { Approvals } from "./approvals.js";
import { Blocks } from "./blocks.js";
import { Outputs } from "./outputs.js";
import { textOf } from "./transcript.js";
import { TurnFacts } from "./turn-facts.js";
import { useTranscript } from "./use-transcript.js";

export interface TurnProps {
  owner: ComponentKey;
  run: RunSummary;
  /** The run that this one waits behind. */
  ahead: RunSummary | undefined;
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

function Message({ run: { run_input: text, attachments = [] } }: { run: RunSummary }): ReactNode {
  const [isWhole, setWhole] = useState(false);
  const start = text.slice(0, 420).split("\n", 6).join("\n");
  const isLong = text.length > start.length + 80;
  return (
    <div className="message">
      <p>{isLong && !isWhole ? `${start}…` : text}</p>
      {isLong && (
        <button type="button" className="link" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Show less" : "Show all"}
        </button>
      )}
      {attachments.length > 0 && (
        <div className="chips">
          {attachments.map(({ name, size_bytes }) => (
            <span className="chip" key={name}>
              <Paperclip aria-hidden /> <span className="clip">{name}</span> <small>{bytes(size_bytes)}</small>
            </span>
          ))}
        </div>
      )}
    </div>
  );
}

function Waiting({ owner, run, ahead }: TurnProps): ReactNode {
  const remove = useMutation({ mutationFn: () => runsOf(owner).cancel(run), onSuccess: () => refresh(run.session_id) });
  const cause = ahead?.status === "PAUSED" ? "an approval in " : "";
  return (
    <p className="note waiting" role="status">
      <Clock aria-hidden />
      <span className="clip">
        {ahead ? `Queued. Waits on ${cause}“${firstLine(ahead.run_input)}”` : "Waiting for a worker"}
      </span>
      <Button kind="quiet" disabled={remove.isPending} onClick={() => remove.mutate()}>
        Cancel
      </Button>
    </p>
  );
}

function Ending({ run }: { run: RunSummary }): ReactNode {
  if (run.status === "ERROR") {
    return (
      <div className="failure">
        <CircleAlert aria-hidden />
        <p>
          {textOf(run.content)} {run.error_type && <code>{run.error_type}</code>}
        </p>
      </div>
    );
  }
  if (run.status !== "CANCELLED") return null;
  return (
    <p className="note">
      <Ban aria-hidden /> {run.cancellation_stage === "PENDING" ? "Cancelled before it began" : "Stopped"}
    </p>
  );
}

function Warnings({ run }: { run: RunSummary }): ReactNode {
  const { warnings = [] } = run.metadata as { warnings?: string[] };
  return warnings.map((warning) => (
    <p className="note warning" role="status" key={warning}>
      <TriangleAlert aria-hidden /> {warning}
    </p>
  ));
}

/** An upload or a rewind. */
function Operation(props: TurnProps): ReactNode {
  const { run } = props;
  return (
    <article className="turn operation" data-rewound={run.rewound}>
      <p className="divider">
        {run.kind === "upload" ? <Upload aria-hidden /> : <History aria-hidden />}
        <span className="clip">{run.kind === "upload" ? run.run_input : "Rewind"}</span>
        <Status status={run.status} bare />
      </p>
      {run.status === "PENDING" && props.ahead && <Waiting {...props} />}
      <Warnings run={run} />
      <Ending run={run} />
    </article>
  );
}

export const Turn = memo(function Turn(props: TurnProps): ReactNode {
  const { owner, run, ahead } = props;
  const { run_id: runId, status } = run;
  const element = useRef<HTMLElement>(null);
  const wasSeen = useWasSeen(element);
  const [wasLive] = useState(!isFinal(status));
  // Of an agent's completed turn with no calls, the events have nothing that the run has not.
  const isPlain = status === "COMPLETED" && owner.type === "agent" && run.tools.length === 0;
  const wanted = isFinal(status) ? wasLive || (wasSeen && !isPlain) : !ahead;
  const blocks = useTranscript(owner, run, wanted);
  if (run.kind !== "turn") return <Operation {...props} />;
  return (
    <article
      ref={element}
      className="turn"
      data-status={status}
      data-rewound={run.rewound}
      aria-busy={!isFinal(status)}
    >
      <Message run={run} />
      {run.rewound && (
        <p className="note">
          <History aria-hidden /> Undone by a rewind
        </p>
      )}
      <div className="blocks">
        <Blocks blocks={Map.groupBy(blocks, ({ parent }) => parent)} parent={runId} status={status} calls={run.tools} />
      </div>
      {status === "PENDING" && <Waiting {...props} />}
      {status === "RUNNING" && (
        <p className="note">
          <Spinner /> Working…
        </p>
      )}
      {status === "PAUSED" && run.parent_run_id && <Status status={status} />}
      {status === "PAUSED" && !run.parent_run_id && (
        <Approvals key={run.requirements?.map(({ id }) => id).join()} runs={runsOf(owner)} run={run} />
      )}
      <Outputs run={run} />
      <Warnings run={run} />
      <Ending run={run} />
      {isFinal(status) && run.cancellation_stage !== "PENDING" && (
        <TurnFacts run={run}>
          {status === "COMPLETED" && <CopyButton text={textOf(run.content)} label="Copy the answer" />}
        </TurnFacts>
      )}
    </article>
  );
});
