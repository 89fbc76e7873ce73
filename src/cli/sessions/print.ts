import { pipeline } from "node:stream/promises";
import { systemCodeOf } from "../../core/errors.js";
import type { WireCheckpoint } from "../../wire/files.js";
import type { WireRunSummary } from "../../wire/run.js";
import type { WireSession } from "../../wire/sessions.js";
import { outcomeOf } from "../outcome.js";
import { brief, count, note, oneLine, print, printable, printJson, printTable } from "../terminal.js";
import type { ListedFile, SessionHistory } from "./source.js";

/** Ends quietly if the reader has gone. */
export async function toStandardOutput(pieces: AsyncIterable<Uint8Array | string>): Promise<void> {
  await pipeline(pieces, process.stdout, { end: false }).catch((error: unknown) => {
    if (systemCodeOf(error) !== "EPIPE") throw error;
  });
}

export function printChanges(changes: AsyncIterable<{ change: string; path: string }>): Promise<void> {
  async function* lines(): AsyncGenerator<string> {
    for await (const { change, path } of changes) yield printable(`${change[0]?.toUpperCase()}\t${oneLine(path)}\n`);
  }
  return toStandardOutput(lines());
}

export function printFiles(files: AsyncIterable<ListedFile>): Promise<void> {
  async function* lines(): AsyncGenerator<string> {
    for await (const { path, type, version } of files)
      yield printable(`${version}\t${oneLine(type === "directory" ? `${path}/` : path)}\n`);
  }
  return toStandardOutput(lines());
}

/** Only a terminal is spared the exact bytes. */
export function printPatch(pieces: AsyncIterable<Uint8Array>): Promise<void> {
  async function* text(): AsyncGenerator<string> {
    const decoder = new TextDecoder();
    for await (const piece of pieces) yield printable(decoder.decode(piece, { stream: true }));
  }
  return toStandardOutput(process.stdout.isTTY ? text() : pieces);
}

const componentOf = ({ agent_id, team_id, workflow_id }: WireSession): string | undefined =>
  agent_id ?? team_id ?? workflow_id;

export function printSessions(sessions: (WireSession & { run_count?: number })[], json: boolean | undefined): void {
  if (json) printJson(sessions);
  else if (sessions.length === 0) note('There are no sessions yet. Begin one: turnhold run "Hello" --session s1');
  else {
    printTable([
      ["SESSION", "AGENT", "USER", "RUNS", "LAST USED", "NAME"],
      ...sessions.map((session) => [
        session.session_id,
        componentOf(session) ?? "-",
        session.user_id ?? "-",
        String(session.run_count ?? "-"),
        session.updated_at.replace(/\.\d+/, ""),
        brief(session.session_name, 60),
      ]),
    ]);
  }
}

type RunWithChildren = Pick<WireRunSummary, "metadata" | "member_responses" | "step_executor_runs">;

/** With those of its members and steps, such as that a loop ran out of rounds. */
function warningsOf({ metadata, member_responses = [], step_executor_runs = [] }: RunWithChildren): string[] {
  const own = Array.isArray(metadata.warnings) ? metadata.warnings.map(String) : [];
  return [...own, ...([...member_responses, ...step_executor_runs] as RunWithChildren[]).flatMap(warningsOf)];
}

const DONE: Partial<Record<WireRunSummary["kind"], string>> = {
  keep: "KEPT",
  push: "PUSHED",
  sync: "SYNCED",
  edit: "EDITED",
};

function statusOf(run: WireRunSummary): string {
  if (run.rewound) return "REWOUND";
  if (run.status !== "COMPLETED") return outcomeOf(run);
  if (run.exec) return run.exec.timed_out ? "TIMED OUT" : `EXIT ${run.exec.exit_code}`;
  return run.sync?.conflicts.length ? "CONFLICTS" : (DONE[run.kind] ?? outcomeOf(run));
}

function checkpointOf({ draft }: WireRunSummary, checkpoint: WireCheckpoint | undefined): string {
  if (draft) return draft.can_continue ? "draft" : "old draft";
  return checkpoint ? (checkpoint.current ? "current" : "kept") : "-";
}

function printRuns(runs: WireRunSummary[], checkpoints: WireCheckpoint[]): void {
  const byRun = new Map(checkpoints.map((checkpoint) => [checkpoint.run_id, checkpoint]));
  print("");
  printTable([
    ["#", "RUN", "STATUS", "CHECKPOINT", "CHANGED", "MESSAGE"],
    ...runs.map((run) => [
      String(run.run_index),
      run.run_id,
      statusOf(run),
      checkpointOf(run, byRun.get(run.run_id)),
      String(run.changed_file_count ?? "-"),
      brief(run.run_input, 60),
    ]),
  ]);
  for (const run of runs)
    for (const warning of new Set(warningsOf(run))) print(`Warning in #${run.run_index}: ${printable(warning)}`);
  const outputs = runs.flatMap(({ outputs = [], run_index }) =>
    outputs.map(({ path, media_type, size_bytes }) => [
      String(run_index),
      oneLine(path),
      media_type,
      String(size_bytes),
    ]),
  );
  if (outputs.length === 0) return;
  print("");
  printTable([["#", "OUTPUT", "TYPE", "BYTES"], ...outputs]);
}

export function printSession(session: SessionHistory, json: boolean | undefined): void {
  const { session_id, session_type, user_id, forked_from, checkpoints, runs } = session;
  const facts = [
    componentOf(session) && `${session_type} ${componentOf(session)}`,
    user_id && `user ${user_id}`,
    forked_from && `forked from ${forked_from.session_id}`,
    count(checkpoints.length, "kept checkpoint"),
  ];
  if (json) printJson(session);
  else print(`Session ${session_id}: ${facts.filter(Boolean).join(", ")}`);
  if (!json && runs.length > 0) printRuns(runs, checkpoints);
}
