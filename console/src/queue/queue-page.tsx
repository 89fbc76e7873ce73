import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight, CircleStop, Inbox, RotateCw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type Ticket, TurnholdError } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { PageBar } from "../shell/page-bar.js";
import { adjust, linkTo, place } from "../shell/place.js";
import { Age } from "../ui/age.js";
import { Button, IconButton, Tabs } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { duration, firstLine } from "../ui/format.js";
import { Empty, Unready } from "../ui/states.js";
import { isFinal, type RunStatus, Status } from "../ui/status.js";
import { useStore } from "../ui/store.js";
import { report } from "../ui/toasts.js";
import { pollUnlessRefused, useQueueStats } from "./stats.js";

type State = Ticket["status"];

const STATUS_OF: Record<State, RunStatus> = {
  queued: "PENDING",
  running: "RUNNING",
  paused: "PAUSED",
  completed: "COMPLETED",
  failed: "ERROR",
  cancelled: "CANCELLED",
};

const VIEWS = [
  { name: "all", title: "All", none: "No runs yet" },
  { name: "running", title: "Running", none: "Nothing is running" },
  { name: "queued", title: "Waiting", none: "Nothing is waiting" },
  { name: "paused", title: "Needs approval", none: "Nothing needs an approval" },
  { name: "failed", title: "Failed", none: "Nothing has failed" },
  { name: "cancelled", title: "Cancelled", none: "Nothing was cancelled" },
] as const;

function Action({ ticket }: { ticket: Ticket }): ReactNode {
  const { id, status, session_id: sessionId } = ticket;
  const [doubt, setDoubt] = useState<string>();
  const onSuccess = (): Promise<void> => refresh(sessionId);
  const cancel = useMutation({ mutationFn: () => client.queue.cancel(id), onSuccess });
  const requeue = useMutation({
    mutationFn: () => client.queue.requeue(id),
    onSuccess,
    onError: (error) =>
      error instanceof TurnholdError && error.status === 409 ? setDoubt(error.message) : report(error),
  });
  if (status === "completed") return null;
  if (!isFinal(STATUS_OF[status])) {
    return (
      <Button icon={CircleStop} disabled={cancel.isPending || cancel.isSuccess} onClick={() => cancel.mutate()}>
        Cancel
      </Button>
    );
  }
  const force = { title: "Requeue now", run: () => client.queue.requeue(id, { force: true }).then(onSuccess) };
  return (
    <>
      <Button icon={RotateCw} disabled={requeue.isPending} onClick={() => requeue.mutate()}>
        Requeue
      </Button>
      {doubt && (
        <Dialog title="Requeue already?" action={force} onClose={() => setDoubt(undefined)}>
          <p>This run has only just failed, and a worker that lost touch with the database may still be on it.</p>
        </Dialog>
      )}
    </>
  );
}

function Row({ ticket }: { ticket: Ticket }): ReactNode {
  const { attempt, requeued_from: origin, user_id: user, error } = ticket;
  const notes = [user, attempt > 1 && `attempt ${attempt}`, origin && `repeats ${origin.slice(0, 8)}`];
  return (
    <tr>
      <td>
        <Status status={STATUS_OF[ticket.status]} />
      </td>
      <td className="wide">
        <a className="clip" href={linkTo({ page: "session", sessionId: ticket.session_id })}>
          {firstLine(ticket.payload.input)}
        </a>
        <small className="clip" title={error ?? undefined}>
          <code>{ticket.id.slice(0, 8)}</code>
          {notes.map((note) => (note ? ` · ${note}` : "")).join("")}
          {error && <span className="problem"> · {error}</span>}
        </small>
      </td>
      <td className="spare">{ticket.component_id}</td>
      <td className="spare">
        <Age of={ticket.created_at} />
      </td>
      <td className="end">
        <Action ticket={ticket} />
      </td>
    </tr>
  );
}

function Tickets({ view }: { view: (typeof VIEWS)[number] }): ReactNode {
  const [page, setPage] = useState(1);
  const query = { status: view.name === "all" ? undefined : [view.name], page, limit: 50 };
  const tickets = useQuery({
    queryKey: ["queue", query],
    queryFn: ({ signal }) => client.queue.list(query, { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: pollUnlessRefused(2000),
  });
  if (!tickets.data) return <Unready query={tickets} />;
  const { data: rows, meta } = tickets.data;
  if (meta.total_count === 0) return <Empty icon={Inbox} title={view.none} />;
  return (
    <div className="scroll">
      <table className="tickets">
        <thead>
          <tr>
            <th>Status</th>
            <th>Run</th>
            <th className="spare">Sent to</th>
            <th className="spare">Age</th>
            <th>
              <span className="unseen">Action</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {rows.map((ticket) => (
            <Row key={ticket.id} ticket={ticket} />
          ))}
        </tbody>
      </table>
      {Math.max(page, meta.total_pages) > 1 && (
        <div className="pager">
          <IconButton icon={ChevronLeft} label="Newer" disabled={page === 1} onClick={() => setPage(page - 1)} />
          Page {page} of {meta.total_pages}
          <IconButton
            icon={ChevronRight}
            label="Older"
            disabled={page >= meta.total_pages}
            onClick={() => setPage(page + 1)}
          />
        </div>
      )}
    </div>
  );
}

export function QueuePage(): ReactNode {
  const { tab } = useStore(place);
  const view = VIEWS.find(({ name }) => name === tab) ?? VIEWS[0];
  const { counts = {}, oldest_queued_age_seconds: oldest } = useQueueStats(2000).data ?? {};
  return (
    <div className="column queue">
      <PageBar title="Queue">
        {typeof oldest === "number" && <small className="push">Longest wait: {duration(oldest * 1000)}</small>}
      </PageBar>
      <div className="bar">
        <Tabs
          label="Runs by status"
          tabs={VIEWS.map((each) => ({ ...each, count: counts[each.name] }))}
          current={view.name}
          onChoose={(name) => adjust({ tab: name })}
        />
      </div>
      <Tickets key={view.name} view={view} />
    </div>
  );
}
