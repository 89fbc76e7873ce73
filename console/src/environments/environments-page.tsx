import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Package } from "lucide-react";
import { type ReactNode, useState } from "react";
import { client } from "../api/client.js";
import { PageBar } from "../shell/page-bar.js";
import { Pager } from "../ui/pager.js";
import { Empty, Unready } from "../ui/states.js";
import { EnvironmentRow } from "./environment-row.js";

function Environments(): ReactNode {
  const [page, setPage] = useState(1);
  const environments = useQuery({
    queryKey: ["environments", page],
    queryFn: ({ signal }) => client.environments.list({ page, limit: 50 }, { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: 5000,
  });
  if (!environments.data) return <Unready query={environments} />;
  const { data, meta } = environments.data;
  if (meta.total_count === 0) {
    return (
      <Empty icon={Package} title="No environments yet">
        A session that starts from a repository with the cache on leaves one, so that later sessions need no set-up.
      </Empty>
    );
  }
  return (
    <div className="scroll">
      <table className="jobs environments">
        <thead>
          <tr>
            <th>
              <span>Status</span>
            </th>
            <th>Repository</th>
            <th className="spare">Used by</th>
            <th className="spare figure">Size</th>
            <th className="spare figure">Age</th>
            <th>
              <span className="unseen">Action</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {data.map((environment) => (
            <EnvironmentRow key={environment.environment_id} environment={environment} />
          ))}
        </tbody>
      </table>
      <Pager page={page} pages={meta.total_pages} onTurn={setPage} />
    </div>
  );
}

export function EnvironmentsPage(): ReactNode {
  return (
    <div className="column">
      <PageBar title="Environments" />
      <Environments />
    </div>
  );
}
