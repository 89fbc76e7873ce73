import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Inbox, Lock } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import type { Job } from "../../../src/client/index.js";
import { isAdmin } from "../api/caller.js";
import { client } from "../api/client.js";
import { PageBar } from "../shell/page-bar.js";
import { adjust, place } from "../shell/place.js";
import { Tabs } from "../ui/buttons.js";
import { duration } from "../ui/format.js";
import { Pager } from "../ui/pager.js";
import { Empty, Unready } from "../ui/states.js";
import { useSteadyRows } from "../ui/steady-rows.js";
import { useStore } from "../ui/store.js";
import { JobRow } from "./job-row.js";
import { useQueueStats } from "./stats.js";

const VIEWS = [
  { name: "all", title: "All", none: "No runs yet" },
  { name: "running", title: "Running", none: "Nothing is running" },
  { name: "queued", title: "Waiting", none: "Nothing is waiting" },
  { name: "paused", title: "Needs an answer", none: "Nothing needs an answer" },
  { name: "failed", title: "Failed", none: "Nothing has failed" },
  { name: "cancelled", title: "Cancelled", none: "Nothing was cancelled" },
] as const;

const NONE: Job[] = [];
const idOf = ({ id }: Job): string => id;

function Jobs({ view }: { view: (typeof VIEWS)[number] }): ReactNode {
  const [page, setPage] = useState(1);
  const query = { status: view.name === "all" ? undefined : [view.name], page, limit: 50 };
  const jobs = useQuery({
    queryKey: ["queue", query],
    queryFn: ({ signal }) => client.queue.list(query, { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: 2000,
  });
  const body = useRef<HTMLTableSectionElement>(null);
  const listed = jobs.data?.data ?? NONE;
  const rows = useSteadyRows(body, listed, idOf, jobs.isPlaceholderData ? undefined : String(page));
  if (!jobs.data) return <Unready query={jobs} />;
  const { meta } = jobs.data;
  if (meta.total_count === 0 && rows.length === 0) return <Empty icon={Inbox} title={view.none} />;
  return (
    <div className="scroll">
      <table className="jobs">
        <thead>
          <tr>
            <th>
              <span>Status</span>
            </th>
            <th>Run</th>
            <th className="spare">Sent to</th>
            <th className="spare">Age</th>
            <th>
              <span className="unseen">Action</span>
            </th>
          </tr>
        </thead>
        <tbody ref={body}>
          {rows.map((job) => (
            <JobRow key={job.id} listed={job} isListed={listed.some(({ id }) => id === job.id)} />
          ))}
        </tbody>
      </table>
      <Pager page={page} pages={meta.total_pages} onTurn={setPage} />
    </div>
  );
}

export function QueuePage(): ReactNode {
  const { tab } = useStore(place);
  const view = VIEWS.find(({ name }) => name === tab) ?? VIEWS[0];
  const { counts = {}, oldest_queued_age_seconds: oldest } = useQueueStats(2000).data ?? {};
  if (!isAdmin()) {
    return (
      <div className="column">
        <PageBar title="Queue" />
        <Empty icon={Lock} title="The queue is for administrators">
          Your own turns, and what they wait for, are in your sessions.
        </Empty>
      </div>
    );
  }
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
      <Jobs key={view.name} view={view} />
    </div>
  );
}
