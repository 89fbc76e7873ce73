import { useQuery } from "@tanstack/react-query";
import { ChevronDown, FileDiff, Flame, Snowflake } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { Age } from "../ui/age.js";
import { Button, CopyButton } from "../ui/buttons.js";
import { bytes, duration, plural, short } from "../ui/format.js";
import { showInWorkspace } from "../workspace/visibility.js";
import type { StoredRun } from "./block.js";

/** A turn's steps in their order, each with its title and colour. */
const STEPS: Record<string, [string, number]> = {
  queue: ["Waiting", 8],
  resume: ["Waking the computer", 3],
  start: ["Starting a computer", 2],
  source: ["Fetching the workspace", 6],
  setup: ["Setting up", 5],
  environment: ["Waiting for the environment", 7],
  attach: ["Placing attachments", 7],
  upload: ["Writing the upload", 7],
  harness: ["The agent's work", 1],
  history: ["Reading the conversation", 3],
  model: ["The agent's work", 1],
  steps: ["The steps", 1],
  capture: ["Taking the checkpoint", 4],
  changes: ["Listing changes", 6],
  commit: ["Committing", 5],
};

interface Metadata {
  sandbox?: { resumed: boolean; provider: string; checkpoint_bytes: number; stored_bytes: number };
  timings?: Record<string, number>;
  forked_from?: object;
  prepared_environment?: { refreshed: boolean };
}

interface Spent {
  name: string;
  title: string;
  color: string;
  ms: number;
}

function spentIn(timings: Record<string, number>): Spent[] {
  return [...new Set([...Object.keys(STEPS), ...Object.keys(timings)])].flatMap((name) => {
    const [title, series] = STEPS[name] ?? [name, 8];
    const ms = timings[name];
    return ms ? [{ name, title, color: `var(--series-${series})`, ms }] : [];
  });
}

function TimeBar({ spent }: { spent: Spent[] }): ReactNode {
  return (
    <span className="time-bar" aria-hidden>
      {spent.map(({ name, color, ms }) => (
        <i key={name} style={{ flexGrow: ms, background: color }} />
      ))}
    </span>
  );
}

function Details({ run, spent }: { run: RunSummary; spent: Spent[] }): ReactNode {
  const { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens } = run.metrics;
  const { sandbox, prepared_environment: environment } = run.metadata as Metadata;
  const figures = [
    ["Input tokens", input_tokens.toLocaleString("en")],
    ["  read from the cache", cache_read_tokens.toLocaleString("en")],
    ["  written to the cache", cache_write_tokens.toLocaleString("en")],
    ["Output tokens", output_tokens.toLocaleString("en")],
    ...(sandbox ? [["Checkpoint", `${bytes(sandbox.checkpoint_bytes)}, ${bytes(sandbox.stored_bytes)} stored`]] : []),
    ...(environment ? [["Environment", environment.refreshed ? "cached, then refreshed" : "cached"]] : []),
  ];
  return (
    <div className="details">
      {spent.length > 0 && (
        <dl aria-label="Where the time went">
          {spent.map(({ name, title, color, ms }) => (
            <div key={name}>
              <dt>
                <i style={{ background: color }} /> {title}
              </dt>
              <dd>{duration(ms)}</dd>
            </div>
          ))}
        </dl>
      )}
      <dl>
        {figures.map(([title, value]) => (
          <div key={title}>
            <dt>{title}</dt>
            <dd>{value}</dd>
          </div>
        ))}
        <div>
          <dt>Run</dt>
          <dd>
            <code title={run.run_id}>{run.run_id.slice(0, 8)}</code>
            <CopyButton text={run.run_id} label="Copy the run's id" />
          </dd>
        </div>
      </dl>
    </div>
  );
}

/** How many files the run changed, or 0 once its checkpoint is no longer there to show them. */
export function useKeptChanges(run: StoredRun): number {
  const { session_id: id, changed_file_count: count = 0, created_at: at } = run;
  const created = typeof at === "number" ? at * 1000 : Date.parse(at);
  // A turn that ends asks again, and only such a turn pushes a checkpoint out.
  const { data: isGone } = useQuery({
    queryKey: ["kept checkpoints", id],
    queryFn: ({ signal }) => client.sessions.checkpoints(id, { signal }),
    // A list from before the run lacks it too.
    select: ({ checkpoints }) =>
      checkpoints.every(({ run_id }) => run_id !== run.run_id) &&
      checkpoints.some(({ created_at }) => new Date(created_at).getTime() > created),
    enabled: count > 0,
  });
  return isGone ? 0 : count;
}

export function TurnFacts({ run, children }: { run: RunSummary; children: ReactNode }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const { sandbox, timings = {}, forked_from: isCopy } = run.metadata as Metadata;
  const { total_tokens: tokens, duration: seconds } = run.metrics;
  const spent = spentIn(timings);
  const total = spent.reduce((sum, { ms }) => sum + ms, 0) || (seconds ?? 0) * 1000;
  const [changed, kept] = [run.changed_file_count ?? 0, useKeptChanges(run)];
  // A turn that did not commit has only its timings to tell.
  const isWarm = sandbox?.resumed ?? ("start" in timings ? false : "resume" in timings || undefined);
  const warmth = isWarm ? "The session's computer was still there" : "A computer was started for this turn";
  return (
    <>
      <footer className="facts">
        <Button kind="quiet" aria-expanded={isOpen} title="Show where the time went" onClick={() => setOpen(!isOpen)}>
          {isWarm !== undefined && (
            <span className={isWarm ? "warm" : "cold"} title={warmth}>
              {isWarm ? <Flame aria-hidden /> : <Snowflake aria-hidden />}
              {isWarm ? "warm" : "cold"}
            </span>
          )}
          {spent.length > 0 && <TimeBar spent={spent} />}
          {total > 0 && <span>{duration(total)}</span>}
          <span>{isCopy ? "before the fork" : `${short(tokens)} tokens`}</span>
          <ChevronDown aria-hidden />
        </Button>
        {changed > 0 && (
          <Button
            kind="quiet"
            icon={FileDiff}
            disabled={kept === 0}
            title={kept === 0 ? "These changes are no longer kept" : undefined}
            onClick={() => showInWorkspace({ tab: "changes", at: run.run_id })}
          >
            {plural(changed, "file")} changed
          </Button>
        )}
        <span className="push extras">
          {children}
          <Age of={run.created_at} />
        </span>
      </footer>
      {isOpen && <Details run={run} spent={spent} />}
    </>
  );
}
