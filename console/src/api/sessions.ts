import { keepPreviousData, type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { RunSummary, SessionDetail, Timeline } from "../../../src/client/index.js";
import { isFinal } from "../ui/status.js";
import { client, queries } from "./client.js";

export const MOST_RUNS = 10_000;

export function useSession(sessionId: string): UseQueryResult<SessionDetail> {
  return useQuery({
    queryKey: ["session", sessionId],
    queryFn: ({ signal }) => client.sessions.get(sessionId, { signal }),
    staleTime: 60_000,
  });
}

/** A run that has ended changes only by a rewind, so a poll asks from the first one that has not. */
async function readRuns(id: string, limit: number, known: RunSummary[], signal: AbortSignal): Promise<RunSummary[]> {
  const from = known.find(({ status }) => !isFinal(status)) ?? known.at(-1);
  if (from) {
    const created_after = Math.floor(Date.parse(from.created_at) / 1000);
    const fresh = await client.sessions.runs(id, { created_after }, { signal });
    const ended = new Set(known.filter(({ status }) => isFinal(status)).map(({ run_id }) => run_id));
    const kept = known.filter(({ run_id }) => !fresh.some((run) => run.run_id === run_id));
    if (!fresh.some(({ kind, run_id }) => kind === "rewind" && !ended.has(run_id))) return [...kept, ...fresh];
  }
  // The turn under way has to be among them, however many wait behind it.
  for (let count = limit; ; count = Math.min(MOST_RUNS, count * 2)) {
    const runs = await client.sessions.runs(id, { limit: count }, { signal });
    const isCut = runs.some(({ waiting_on: head }) => head && !runs.some(({ run_id }) => run_id === head));
    if (!isCut || count >= MOST_RUNS) return runs;
  }
}

/** The newest `limit` runs and all that come after, the oldest first. */
export function useRuns(sessionId: string, limit: number): UseQueryResult<RunSummary[]> {
  return useQuery({
    queryKey: ["runs", sessionId, limit],
    queryFn: ({ queryKey, signal }) => readRuns(sessionId, limit, queries.getQueryData(queryKey) ?? [], signal),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => (state.data?.some(({ status }) => !isFinal(status)) ? 2000 : 5000),
  });
}

export function useTimeline(sessionId: string, runs: RunSummary[]): UseQueryResult<Timeline> {
  return useQuery({
    queryKey: ["timeline", sessionId, runs.findLast(({ status }) => isFinal(status) && status !== "CANCELLED")?.run_id],
    queryFn: ({ signal }) => client.sessions.checkpoints(sessionId, { signal }),
    placeholderData: keepPreviousData,
  });
}

/** After anything that may have changed a session's runs. Resolves when they have been read again. */
export function refresh(sessionId: string): Promise<void> {
  void queries.invalidateQueries({ queryKey: ["sessions"] });
  void queries.invalidateQueries({ queryKey: ["queue"] });
  return queries.invalidateQueries({ queryKey: ["runs", sessionId] });
}
