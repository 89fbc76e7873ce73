import { useQuery } from "@tanstack/react-query";
import { CircleStop, RotateCw } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { type ErrorCode, type Job, TurnholdError } from "../../../src/client/index.js";
import { client, queries } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { linkTo, type Place } from "../shell/place.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { firstLine } from "../ui/format.js";
import { isFinal, type RunStatus, Status } from "../ui/status.js";
import { notify } from "../ui/toasts.js";

const STATUS_OF: Record<Job["status"], RunStatus> = {
  queued: "PENDING",
  running: "RUNNING",
  paused: "PAUSED",
  completed: "COMPLETED",
  failed: "ERROR",
  cancelled: "CANCELLED",
};

const hasEnded = ({ status }: Job): boolean => isFinal(STATUS_OF[status]);
const titleOf = ({ payload }: Job): string => firstLine(payload.input) || "A run with no message";
const placeOf = ({ kind, session_id: sessionId }: Job): Place =>
  kind === "prepare" ? { page: "environments" } : { page: "session", sessionId };
const shortId = (id: string): string => id.slice(0, 8);

function actionOn(job: Job): "Cancel" | "Requeue" | undefined {
  if (!hasEnded(job)) return "Cancel";
  // A member or a step is repeated only with the run that it worked for, and an environment by its next session.
  return job.status === "completed" || job.kind === "prepare" || job.parent_run_id || job.requeued_as
    ? undefined
    : "Requeue";
}

function RunFacts({ job }: { job: Job }): ReactNode {
  return (
    <dl className="run-facts">
      <dt>Message</dt>
      <dd>{titleOf(job).slice(0, 200)}</dd>
      {job.user_id && (
        <>
          <dt>From</dt>
          <dd>{job.user_id}</dd>
        </>
      )}
      <dt>Sent to</dt>
      <dd>{job.component_id}</dd>
      <dt>Status</dt>
      <dd>
        <Status status={STATUS_OF[job.status]} />
      </dd>
    </dl>
  );
}

async function changed({ session_id }: Job): Promise<void> {
  void refresh(session_id);
  await queries.invalidateQueries({ queryKey: ["queue"] }, { cancelRefetch: false });
}

async function cancel(job: Job): Promise<void> {
  const { status } = await client.queue.cancel(job.id);
  if (status === "completed" || status === "failed") notify("That run had already ended, so nothing was cancelled.");
  await changed(job);
}

type Asked = "cancel" | "force" | "refused";

const AFTER_REFUSAL: Partial<Record<ErrorCode, Asked>> = { run_busy: "force", session_moved_on: "refused" };

async function requeue(job: Job, force: boolean, ask: (asked: Asked) => void): Promise<void> {
  try {
    await client.queue.requeue(job.id, { force });
  } catch (failure) {
    const next = failure instanceof TurnholdError && AFTER_REFUSAL[failure.code];
    if (!next) throw failure;
    return ask(next);
  }
  notify(`Requeued “${titleOf(job).slice(0, 60)}”.`);
  await changed(job);
}

function Question({ job, asked, ask }: { job: Job; asked: Asked; ask(next?: Asked): void }): ReactNode {
  const onClose = (): void => ask();
  if (asked === "refused") {
    return (
      <Dialog title="This run cannot be requeued" onClose={onClose}>
        <RunFacts job={job} />
        <p>
          Its session has moved on since, so going on from its unfinished work would undo what came after. That work can
          still go on in a fork: <a href={linkTo({ page: "session", sessionId: job.session_id })}>open the session</a>,
          and press Fork under the turn.
        </p>
      </Dialog>
    );
  }
  if (asked === "force") {
    const action = { title: "Requeue now", busyTitle: "Requeuing…", run: () => requeue(job, true, ask) };
    return (
      <Dialog title="Requeue already?" action={action} onClose={onClose}>
        <RunFacts job={job} />
        <p>This run has only just failed, and a worker that lost touch with the database may still be on it.</p>
      </Dialog>
    );
  }
  const action = { title: "Cancel the run", busyTitle: "Cancelling…", danger: true, run: () => cancel(job) };
  const whose = job.user_id ? `${job.user_id}'s` : "this";
  return (
    <Dialog title={`Cancel ${whose} run?`} action={action} closeTitle="Keep it" onClose={onClose}>
      <RunFacts job={job} />
      {job.parent_run_id && <p>It is part of a team's or a workflow's run, which may fail without it.</p>}
    </Dialog>
  );
}

/** `isListed` is false for a row that no longer belongs in the list, and only stays so that the others keep still. */
export function JobRow({ listed, isListed }: { listed: Job; isListed: boolean }): ReactNode {
  const own = useQuery({
    queryKey: ["queue", "job", listed.id],
    queryFn: ({ signal }) => client.queue.get(listed.id, { signal }),
    enabled: !isListed && actionOn(listed) !== undefined,
    refetchInterval: ({ state: { data } }) => data !== undefined && !hasEnded(data) && 2000,
    gcTime: 0,
  });
  const job = (!isListed && own.data) || listed;
  const { id, attempt, requeued_from: origin, requeued_as: repeat, parent_run_id: parent, error } = job;
  const action = !isListed && own.error ? undefined : actionOn(job);
  const [asked, ask] = useState<Asked>();
  const link = useRef<HTMLAnchorElement>(null);
  const wasPressed = useRef(false);
  useLayoutEffect(() => {
    // The button has gone, and the focus with it.
    if (!action && !asked && wasPressed.current && document.activeElement === document.body) link.current?.focus();
  }, [action, asked]);

  async function act(): Promise<void> {
    if (action === "Cancel") return ask("cancel");
    await requeue(job, false, ask);
  }

  const notes = [
    job.user_id,
    attempt > 1 && `attempt ${attempt}`,
    origin && `goes on from ${shortId(origin)}`,
    parent && `part of ${shortId(parent)}`,
  ];
  return (
    <tr>
      <td>
        <Status status={STATUS_OF[job.status]} />
      </td>
      <td className="wide">
        <a ref={link} id={id} className="clip" href={linkTo(placeOf(job))}>
          {titleOf(job)}
        </a>
        <small className="clip" title={error ?? undefined}>
          <code>{shortId(id)}</code>
          {notes.map((note) => (note ? ` · ${note}` : "")).join("")}
          {error && <span className="problem"> · {error}</span>}
        </small>
      </td>
      <td className="spare clip">{job.component_id}</td>
      <td className="spare">
        <Age of={job.created_at} />
      </td>
      <td className="end">
        {action && (
          <Button
            icon={action === "Cancel" ? CircleStop : RotateCw}
            target={`${action} ${id}`}
            aria-describedby={id}
            onClick={({ detail }) => {
              wasPressed.current = detail === 0;
              return act();
            }}
          >
            {action}
          </Button>
        )}
        {repeat && <small title={`As run ${shortId(repeat)}`}>Requeued</small>}
        {asked && <Question key={asked} {...{ job, asked, ask }} />}
      </td>
    </tr>
  );
}
