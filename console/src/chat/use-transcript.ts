import { useEffect, useState } from "react";
import { type RunEvent, type RunSummary, TurnholdError } from "../../../src/client/index.js";
import { type ComponentKey, runsOf } from "../api/catalog.js";
import { token } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { isFinal } from "../ui/status.js";
import { Store, useStore } from "../ui/store.js";
import { advance, type Block, EMPTY, outlineOf, statusAfter, type Transcript } from "./transcript.js";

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

/** A browser has six connections to a server for all of its tabs, so a hidden one gives up its own. */
const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

interface Following {
  owner: ComponentKey;
  runId: string;
  sessionId: string;
  /** The run had ended before this began. */
  isOver: boolean;
  signal: AbortSignal;
  show(transcript: Transcript): void;
}

async function follow({ owner, runId, sessionId, isOver, signal, show }: Following): Promise<void> {
  let transcript = kept.get(runId) ?? EMPTY;
  let timer: ReturnType<typeof setTimeout> | undefined;
  const batch: RunEvent[] = [];
  const flush = (complete = false): void => {
    clearTimeout(timer);
    timer = undefined;
    if (signal.aborted) return;
    const events = batch.splice(0);
    transcript = { ...advance(transcript, events), complete };
    remember(runId, transcript);
    show(transcript);
    if (!isOver && events.some((event) => event.run_id === runId && statusAfter(event))) void refresh(sessionId);
  };
  if (transcript.complete) return show(transcript);
  const options = { lastEventIndex: transcript.index, signal, retrySeconds: Number.POSITIVE_INFINITY };
  for await (const event of runsOf(owner).resume({ run_id: runId }, options)) {
    batch.push(event);
    // A past turn is drawn once, whole.
    if (!isOver) timer ??= setTimeout(flush, BATCH_MS);
  }
  flush(isOver);
}

/** A run's blocks: from its events if `wanted` and they can be had, and otherwise from the run. */
export function useTranscript(owner: ComponentKey, run: RunSummary, wanted: boolean): Block[] {
  const { run_id: runId, session_id: sessionId, status, requirements } = run;
  const { type, id } = owner;
  const [transcript, setTranscript] = useState(() => kept.get(runId));
  const [failures, setFailures] = useState(0);
  const isOn = useStore(visible) && wanted;
  const isOver = isFinal(status);
  // A stream ends at a pause, so each answer to one needs a new stream.
  const pause = status === "PAUSED" ? requirements?.map((each) => each.id).join() : undefined;
  // biome-ignore lint/correctness/useExhaustiveDependencies: `pause` and `failures` are there to start it again
  useEffect(() => {
    if (!isOn) return;
    const leave = new AbortController();
    const { signal } = leave;
    let timer: ReturnType<typeof setTimeout> | undefined;
    follow({ owner: { type, id }, runId, sessionId, isOver, signal, show: setTranscript }).catch((error) => {
      if (signal.aborted) return;
      // The events have expired, the caller may not follow runs, or it is a member that has no routes of its own.
      const isLasting = error instanceof TurnholdError && (error.status === 403 || error.status === 404);
      if (isOver || isLasting) setTranscript(undefined);
      else timer = setTimeout(setFailures, RETRY_MS, failures + 1);
    });
    return () => {
      leave.abort();
      clearTimeout(timer);
    };
  }, [type, id, runId, sessionId, isOn, isOver, pause, failures]);
  return transcript && (isOn || !isOver || transcript.complete) ? transcript.blocks : outlineOf(run);
}
