import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { Run, RunSummary, SessionDetail, Timeline } from "../../../src/client/index.js";
import { isFinal } from "../ui/status.js";
import { client, queries } from "./client.js";

export const MOST_RUNS = 10_000;
const [FIRST_POLL_MS, LAST_POLL_MS] = [250, 2000];

export function useSession(sessionId: string): UseQueryResult<SessionDetail> {
  return useQuery({
    queryKey: ["session", sessionId],
    queryFn: ({ signal }) => client.sessions.get(sessionId, { signal }),
    staleTime: 60_000,
  });
}

/** A run's draft can be used, discarded or left behind at any time. A session has at most five. */
async function withCurrentDraft(run: RunSummary, signal: AbortSignal): Promise<RunSummary> {
  if (!run.draft) return run;
  const query = { before_run_index: run.run_index + 1, limit: 1, outline: true };
  const [current] = await client.sessions.runs(run.session_id, query, { signal });
  return { ...run, draft: current?.draft };
}

/** Apart from its draft, a run that has ended changes only by a rewind. So a poll asks from the first that has not. */
async function withNewer(id: string, known: RunSummary[], signal: AbortSignal): Promise<RunSummary[]> {
  const open = known.findIndex(({ status }) => !isFinal(status));
  const kept = open < 0 ? known : known.slice(0, open);
  const after_run_index = kept.at(-1)?.run_index ?? (known[0]?.run_index ?? 1) - 1;
  const fresh = await client.sessions.runs(id, { after_run_index }, { signal });
  const rewinds = (runs: RunSummary[]): number =>
    runs.filter(({ kind, status }) => kind === "rewind" && status === "COMPLETED").length;
  const runs = [...(await Promise.all(kept.map((run) => withCurrentDraft(run, signal)))), ...fresh];
  return rewinds(runs) > rewinds(known) ? [] : runs;
}

async function readRuns(id: string, limit: number, signal: AbortSignal): Promise<RunSummary[]> {
  // Those of a smaller limit will do, so that showing earlier runs reads only them.
  const [known = []] = queries
    .getQueriesData<RunSummary[]>({ queryKey: ["runs", id] })
    .flatMap(([key, data]) => (data && Number(key[2]) <= limit ? [{ limit: Number(key[2]), data }] : []))
    .sort((a, b) => b.limit - a.limit)
    .map(({ data }) => data);
  let runs = known.length > 0 ? await withNewer(id, known, signal) : [];
  if (runs.length === 0)
    runs = await client.sessions.runs(id, { limit: Math.min(MOST_RUNS, Math.max(limit, known.length)) }, { signal });
  for (;;) {
    const before_run_index = runs[0]?.run_index ?? 1;
    // The turn under way has to be among them, however many wait behind it.
    const ids = new Set(runs.map(({ run_id }) => run_id));
    const isCut = runs.some(({ waiting_on: head }) => head && !ids.has(head));
    const wanted = Math.min(MOST_RUNS, isCut ? Math.max(limit, runs.length * 2) : limit) - runs.length;
    if (wanted <= 0 || before_run_index === 1) return runs;
    const older = await client.sessions.runs(id, { before_run_index, limit: wanted }, { signal });
    if (older.length === 0) return runs;
    runs = [...older, ...runs];
  }
}

/** An edit that finds nothing to commit is deleted again. While it lasts there is nothing in it to see, stop or steer. */
const withoutOpenEdits = (runs: RunSummary[]): RunSummary[] =>
  runs.filter(({ kind, status }) => kind !== "edit" || isFinal(status));

/** The newest `limit` runs and all that come after, the oldest first. */
export function useRuns(sessionId: string, limit: number): UseQueryResult<RunSummary[]> {
  return useQuery({
    queryKey: ["runs", sessionId, limit],
    queryFn: ({ signal }) => readRuns(sessionId, limit, signal),
    select: withoutOpenEdits,
    placeholderData: (data, query) => (query?.queryKey[1] === sessionId ? data : undefined),
    refetchInterval: ({ state }) => (state.data?.some(({ status }) => !isFinal(status)) ? 2000 : 5000),
  });
}

export function useTimeline(sessionId: string, runs: RunSummary[]): UseQueryResult<Timeline> {
  return useQuery({
    queryKey: ["timeline", sessionId, runs.findLast(({ status }) => isFinal(status) && status !== "CANCELLED")?.run_id],
    queryFn: ({ signal }) => client.sessions.checkpoints(sessionId, { signal }),
    placeholderData: (data, query) => (query?.queryKey[1] === sessionId ? data : undefined),
  });
}

/** Polled: a stream for each upload that waits behind a long turn would use up the browser's six connections. */
export async function endOfRun(agentId: string, accepted: Pick<Run, "run_id" | "session_id">): Promise<Run> {
  for (let ms = FIRST_POLL_MS; ; ms = Math.min(2 * ms, LAST_POLL_MS)) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    const run = await client.agent(agentId).get(accepted);
    if (isFinal(run.status)) return run;
  }
}

/** After anything that may have changed a session's runs. Resolves when they have been read again. */
export function refresh(sessionId: string): Promise<void> {
  void queries.invalidateQueries({ queryKey: ["sessions"] });
  void queries.invalidateQueries({ queryKey: ["queue"] });
  return queries.invalidateQueries({ queryKey: ["runs", sessionId] });
}
