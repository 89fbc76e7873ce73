import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { QueueStats } from "../../../src/client/index.js";
import { isAdmin } from "../api/caller.js";
import { client } from "../api/client.js";

export function useQueueStats(ms = 10_000): UseQueryResult<QueueStats> {
  return useQuery({
    queryKey: ["queue", "stats"],
    queryFn: ({ signal }) => client.queue.stats({ signal }),
    enabled: isAdmin(),
    refetchInterval: ms,
  });
}
