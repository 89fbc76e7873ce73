import { useQuery } from "@tanstack/react-query";
import { CircleStop, RotateCw } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { type Ticket, TurnholdError } from "../../../src/client/index.js";
import { client, queries } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { linkTo } from "../shell/place.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { firstLine } from "../ui/format.js";
import { isFinal, type RunStatus, Status } from "../ui/status.js";
import { notify } from "../ui/toasts.js";

const STATUS_OF: Record<Ticket["status"], RunStatus> = {
  queued: "PENDING",
  running: "RUNNING",
  paused: "PAUSED",
  completed: "COMPLETED",
  failed: "ERROR",
  cancelled: "CANCELLED",
};

const hasEnded = ({ status }: Ticket): boolean => isFinal(STATUS_OF[status]);
const titleOf = ({ payload }: Ticket): string => firstLine(payload.input) || "A run with no message";
const shortId = (id: string): string => id.slice(0, 8);

function actionOn(ticket: Ticket): "Cancel" | "Requeue" | undefined {
  if (!hasEnded(ticket)) return "Cancel";
  // A member or a step is repeated only with the run that it worked for.
  return ticket.status === "completed" || ticket.parent_run_id || ticket.requeued_as ? undefined : "Requeue";
}

function RunFacts({ ticket }: { ticket: Ticket }): ReactNode {
  return (
    <dl className="run-facts">
      <dt>Message</dt>
      <dd>{titleOf(ticket).slice(0, 200)}</dd>
      {ticket.user_id && (
        <>
          <dt>From</dt>
          <dd>{ticket.user_id}</dd>
        </>
      )}
      <dt>Sent to</dt>
      <dd>{ticket.component_id}</dd>
      <dt>Status</dt>
      <dd>
        <Status status={STATUS_OF[ticket.status]} />
      </dd>
    </dl>
  );
}

async function changed({ session_id }: Ticket): Promise<void> {
  void refresh(session_id);
  await queries.invalidateQueries({ queryKey: ["queue"] }, { cancelRefetch: false });
}

async function cancel(ticket: Ticket): Promise<void> {
  const { status } = await client.queue.cancel(ticket.id);
  if (status === "completed" || status === "failed") notify("That run had already ended, so nothing was cancelled.");
  await changed(ticket);
}

async function requeue(ticket: Ticket, force: boolean): Promise<void> {
  await client.queue.requeue(ticket.id, { force });
  notify(`Requeued “${titleOf(ticket).slice(0, 60)}”.`);
  await changed(ticket);
}

function Question({ ticket, asked, onClose }: { ticket: Ticket; asked: Asked; onClose(): void }): ReactNode {
  if (asked === "force") {
    const action = { title: "Requeue now", busyTitle: "Requeuing…", run: () => requeue(ticket, true) };
    return (
      <Dialog title="Requeue already?" action={action} onClose={onClose}>
        <RunFacts ticket={ticket} />
        <p>This run has only just failed, and a worker that lost touch with the database may still be on it.</p>
      </Dialog>
    );
  }
  const action = { title: "Cancel the run", busyTitle: "Cancelling…", danger: true, run: () => cancel(ticket) };
  const whose = ticket.user_id ? `${ticket.user_id}'s` : "this";
  return (
    <Dialog title={`Cancel ${whose} run?`} action={action} closeTitle="Keep it" onClose={onClose}>
      <RunFacts ticket={ticket} />
      {ticket.parent_run_id && <p>It is part of a team's or a workflow's run, which may fail without it.</p>}
    </Dialog>
  );
}

type Asked = "cancel" | "force";

/** `isListed` is false for a row that no longer belongs in the list, and only stays so that the others keep still. */
export function TicketRow({ listed, isListed }: { listed: Ticket; isListed: boolean }): ReactNode {
  const own = useQuery({
    queryKey: ["queue", "ticket", listed.id],
    queryFn: ({ signal }) => client.queue.get(listed.id, { signal }),
    enabled: !isListed && actionOn(listed) !== undefined,
    refetchInterval: ({ state: { data } }) => data !== undefined && !hasEnded(data) && 2000,
    gcTime: 0,
  });
  const ticket = (!isListed && own.data) || listed;
  const { id, attempt, requeued_from: origin, requeued_as: repeat, parent_run_id: parent, error } = ticket;
  const action = !isListed && own.error ? undefined : actionOn(ticket);
  const [asked, ask] = useState<Asked>();
  const link = useRef<HTMLAnchorElement>(null);
  const wasPressed = useRef(false);
  useLayoutEffect(() => {
    // The button has gone, and the focus with it.
    if (!action && !asked && wasPressed.current && document.activeElement === document.body) link.current?.focus();
  }, [action, asked]);

  async function act(): Promise<void> {
    if (action === "Cancel") return ask("cancel");
    await requeue(ticket, false).catch((failure) =>
      failure instanceof TurnholdError && failure.code === "run_busy" ? ask("force") : Promise.reject(failure),
    );
  }

  const notes = [
    ticket.user_id,
    attempt > 1 && `attempt ${attempt}`,
    origin && `repeats ${shortId(origin)}`,
    parent && `part of ${shortId(parent)}`,
  ];
  return (
    <tr>
      <td>
        <Status status={STATUS_OF[ticket.status]} />
      </td>
      <td className="wide">
        <a ref={link} id={id} className="clip" href={linkTo({ page: "session", sessionId: ticket.session_id })}>
          {titleOf(ticket)}
        </a>
        <small className="clip" title={error ?? undefined}>
          <code>{shortId(id)}</code>
          {notes.map((note) => (note ? ` · ${note}` : "")).join("")}
          {error && <span className="problem"> · {error}</span>}
        </small>
      </td>
      <td className="spare clip">{ticket.component_id}</td>
      <td className="spare">
        <Age of={ticket.created_at} />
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
        {asked && <Question {...{ ticket, asked }} onClose={() => ask(undefined)} />}
      </td>
    </tr>
  );
}
