import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { client, queries } from "../api/client.js";

const POLL_MS = 3000;
/** A savepoint is taken once the model has been asked for the next step. */
const AFTER_STEP_MS = 600;
const MOST_PAGES = 10;

/** An open run, whose id names its latest savepoint. */
export interface WorkInProgress extends Pick<RunSummary, "run_id" | "run_index"> {
  revision: string;
}

/** No event announces a savepoint. A folder's version covers all that is in it, so the top folder tells of any change. */
async function readRevision({ session_id, run_id: at }: RunSummary, signal: AbortSignal): Promise<string> {
  const parts: string[] = [];
  for (let page = 1; ; page++) {
    const { entries, meta } = await client.files.entries({ session_id, at, page, limit: 100 }, { signal });
    if (meta.total_pages > MOST_PAGES) return String(Date.now());
    parts.push(...entries.map(({ path, version, mode }) => `${path} ${version} ${mode}`));
    if (page >= meta.total_pages) return parts.join("\n");
  }
}

/** For when one of a run's calls has ended. */
export function expectSavepoint(runId: string): void {
  setTimeout(
    () => queries.invalidateQueries({ queryKey: ["savepoint", runId] }, { cancelRefetch: false }),
    AFTER_STEP_MS,
  );
}

/**
 * The turn under way, once its files can be read. With `lingers` it stays after its end, so that the files from before
 * it do not show until its checkpoint is known.
 */
export function useWorkInProgress(turn: RunSummary | undefined, lingers: boolean): WorkInProgress | undefined {
  const { data } = useQuery({
    queryKey: ["savepoint", turn?.run_id],
    async queryFn({ signal }) {
      const run = turn as RunSummary;
      return { run_id: run.run_id, run_index: run.run_index, revision: await readRevision(run, signal) };
    },
    enabled: turn !== undefined,
    refetchInterval: POLL_MS,
    gcTime: 0,
  });
  const [last, setLast] = useState(data);
  const shown = data ?? (lingers ? last : undefined);
  if (shown !== last) setLast(shown);
  return shown;
}
