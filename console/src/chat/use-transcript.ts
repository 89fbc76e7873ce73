import { useEffect, useMemo, useState } from "react";
import { type RunEvent, type RunSummary, TurnholdError } from "../../../src/client/index.js";
import { client, token } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { followServiceCalls } from "../computer/show-preview.js";
import { usePageVisible } from "../ui/hooks.js";
import { isFinal } from "../ui/status.js";
import { expectSavepoint } from "../workspace/work-in-progress.js";
import { pauseOf } from "./approvals.js";
import { outlineOf } from "./outline.js";
import { advance, EMPTY, statusAfter, type Transcript } from "./transcript.js";

/** Events are drawn in batches, however fast they come. */
const BATCH_MS = 40;
const RETRY_MS = 5000;
const MAX_KEPT = 200;

/** So that coming back to a session replays nothing. */
const kept = new Map<string, Transcript>();
token.subscribe(() => kept.clear());

function remember(runId: string, transcript: Transcript): void {
  kept.delete(runId);
  kept.set(runId, transcript);
  if (kept.size > MAX_KEPT) kept.delete(kept.keys().next().value as string);
}

interface Following {
  runId: string;
  sessionId: string;
  /** The run had ended before this began. */
  isOver: boolean;
  signal: AbortSignal;
  show(transcript: Transcript): void;
}

async function follow({ runId, sessionId, isOver, signal, show }: Following): Promise<void> {
  let transcript = kept.get(runId) ?? EMPTY;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let hasEnded = isOver;
  // The first batch has all that happened before this began.
  let isReplay = true;
  const batch: RunEvent[] = [];
  const flush = (complete = false): void => {
    clearTimeout(timer);
    timer = undefined;
    if (signal.aborted) return;
    const events = batch.splice(0);
    transcript = { ...advance(transcript, events), complete };
    remember(runId, transcript);
    show(transcript);
    const own = isOver ? [] : events.filter(({ run_id }) => run_id === runId);
    if (own.some(statusAfter)) void refresh(sessionId);
    if (own.some(({ event }) => event === "ToolCallCompleted" || event === "RunPaused")) expectSavepoint(runId);
    followServiceCalls(sessionId, own, isReplay);
    isReplay = false;
  };
  if (transcript.complete) return show(transcript);
  const options = { lastEventIndex: transcript.index, signal, retrySeconds: Number.POSITIVE_INFINITY };
  for await (const event of client.sessions.follow({ run_id: runId, session_id: sessionId }, options)) {
    batch.push(event);
    hasEnded ||= event.run_id === runId && isFinal(statusAfter(event) ?? "RUNNING");
    // A past turn is drawn once, whole.
    if (!isOver) timer ??= setTimeout(flush, BATCH_MS);
  }
  flush(hasEnded);
}

/** What is shown of a run. Without its events, its to-do lists are those of the stored runs. */
export type Told = Pick<Transcript, "blocks" | "tokens" | "printed"> & {
  from: "events" | "run";
  todos?: Transcript["todos"];
};

/** A run's blocks: from its events if `wanted` and they can be had, and otherwise from the run. */
export function useTranscript(run: RunSummary, wanted: boolean): Told {
  const { run_id: runId, session_id: sessionId, status } = run;
  const [transcript, setTranscript] = useState(() => kept.get(runId));
  const [failures, setFailures] = useState(0);
  const isOn = usePageVisible() && wanted;
  const isOver = isFinal(status);
  // A stream ends at a pause, so each answer to one needs a new stream, even if no poll saw the pause.
  const pause = pauseOf(run);
  // biome-ignore lint/correctness/useExhaustiveDependencies: `pause` and `failures` are there to start it again
  useEffect(() => {
    if (!isOn) return;
    const leave = new AbortController();
    const { signal } = leave;
    let timer: ReturnType<typeof setTimeout> | undefined;
    follow({ runId, sessionId, isOver, signal, show: setTranscript }).catch((error) => {
      if (signal.aborted) return;
      // The events have expired, or the session is no longer there for this caller.
      const isLasting = error instanceof TurnholdError && (error.status === 403 || error.status === 404);
      if (isOver || isLasting) setTranscript(undefined);
      else timer = setTimeout(setFailures, RETRY_MS, failures + 1);
    });
    return () => {
      leave.abort();
      clearTimeout(timer);
    };
  }, [runId, sessionId, isOn, isOver, pause, failures]);
  const hasEvents = transcript && transcript.index >= 0 && (isOn || !isOver || transcript.complete);
  return useMemo(
    () => (hasEvents ? { ...transcript, from: "events" } : { blocks: outlineOf(run), tokens: {}, from: "run" }),
    [hasEvents, transcript, run],
  );
}
