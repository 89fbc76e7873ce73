import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { Run, RunSummary, Service } from "../../../src/client/index.js";
import { may } from "../api/caller.js";
import { client, queries } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { textOf } from "../chat/block.js";
import { causeOf } from "../chat/failure.js";
import { isFinal } from "../ui/status.js";

export const mayExec = (sessionId: string): boolean => may("sessions:exec", sessionId);

export const ASK_FOR_EXEC = "Ask whoever runs this server for the scope sessions:exec.";

/** Reading them wakes no computer. */
export function useServices(sessionId: string, runs: RunSummary[], isWatched: boolean): UseQueryResult<Service[]> {
  const isRunning = runs.some(({ status }) => status === "RUNNING");
  return useQuery({
    queryKey: ["services", sessionId, runs.findLast(({ status }) => isFinal(status))?.run_id],
    queryFn: async ({ signal }) => (await client.services.list(sessionId, { signal })).data,
    placeholderData: (data, query) => (query?.queryKey[1] === sessionId ? data : undefined),
    enabled: isWatched,
    // One that the agent has started is listed from its next savepoint on, which no event announces.
    refetchInterval: isRunning ? 1000 : 2000,
  });
}

export const refreshServices = (sessionId: string): Promise<void> =>
  queries.invalidateQueries({ queryKey: ["services", sessionId] });

/** A change to a service is a run, which the chat shows while it waits. */
export async function changeService(sessionId: string, change: Promise<Run>): Promise<void> {
  void refresh(sessionId);
  const run = await change.finally(() => Promise.all([refresh(sessionId), refreshServices(sessionId)]));
  if (run.status === "ERROR") throw new Error(causeOf({ code: run.error_type, message: textOf(run.content) }));
}
