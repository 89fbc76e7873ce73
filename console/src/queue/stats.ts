import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { type QueueStats, TurnholdError } from "../../../src/client/index.js";
import { client } from "../api/client.js";

/** The queue is for admins, and nobody else should keep asking. */
export const pollUnlessRefused =
  (ms: number) =>
  ({ state: { error } }: { state: { error: Error | null } }): number | false =>
    !(error instanceof TurnholdError && error.status === 403) && ms;

export function useQueueStats(ms = 10_000): UseQueryResult<QueueStats> {
  return useQuery({
    queryKey: ["queue", "stats"],
    queryFn: ({ signal }) => client.queue.stats({ signal }),
    refetchInterval: pollUnlessRefused(ms),
  });
}
