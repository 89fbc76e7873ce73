import { offersServices, SERVICE_TOOLS } from "./service-tools.js";
import type { SharedSettings } from "./settings.js";
import type { TurnRequest, TurnResult } from "./turn.js";
import type { TurnReport } from "./turn-report.js";

/** What becomes of the commands and subagents that still run when the model has answered. */

const DEFAULT_BACKGROUND_WAIT_SECONDS = 600;

/** A server never ends, and only the model can tell it from a build. So after this long it is asked. */
const ASK_AFTER_MS = 30_000;
/** Each note is a paid request, and a model could start something new in answer to every one. */
const MAX_NOTES = 3;
/** Kept of the turn's time for the last request and the commit. */
const MAX_RESERVE_MS = 60_000;
const MAX_NAMED = 20;
const MAX_DESCRIPTION = 200;

export interface Work {
  /** As the model can refer to it, such as "process 57". */
  id: string;
  description: string;
  /** The harness has promised the model news of its end. */
  reportsBack?: boolean;
  /** The model did not start it and cannot stop it, so it is not asked, and the wait is short. */
  isHook?: boolean;
}

/** A turn that has an answer, and can be made to go on. */
export interface AnsweredTurn {
  /** It stopped before a call that waits for an approval. */
  readonly isPaused: boolean;
  /** It is not paused, and its limits leave room for another request. */
  readonly mayGoOn: boolean;
  running(): Work[];
  /** Waits this long for news of background work. True if that had the model answer again. */
  awaitNews?(ms: number): Promise<boolean>;
  /** Has the model answer a note of ours. */
  tell(note: string): Promise<void>;
  /** Has the model answer the steering messages that it was given too late to read. Does nothing if there are none. */
  answerSteers(): Promise<void>;
  end(): Promise<TurnResult>;
}

function listed(work: Work[], line: (name: string, item: Work) => string): string[] {
  const lines = work.slice(0, MAX_NAMED).map((item) => {
    const text = item.description.replace(/\s+/g, " ").trim();
    return line(text.length > MAX_DESCRIPTION ? `${text.slice(0, MAX_DESCRIPTION).toWellFormed()}…` : text, item);
  });
  return work.length > MAX_NAMED ? [...lines, `And ${work.length - MAX_NAMED} more were still running.`] : lines;
}

function noteOn(work: Work[], secondsLeft: (item: Work) => number, request: TurnRequest): string {
  const fate = (item: Work): string => {
    const seconds = secondsLeft(item);
    return seconds > 0 ? `you will be told if it ends within ${seconds} s, and then it is killed` : "it will be killed";
  };
  return [
    "<turn_note>",
    "This note is from the system that runs you, not from the user. What you started is still running:",
    ...listed(work, (name, item) => `- ${item.id}, ${JSON.stringify(name)}: once you reply, ${fate(item)}.`),
    "If the task needs its result, wait until it has finished and check the result. If not, as with a server, stop it.",
    ...(offersServices(request)
      ? [`If it should go on after your turn, stop it and start it with ${SERVICE_TOOLS.start}.`]
      : []),
    request.outputSchema
      ? "Then give your whole structured answer again."
      : "The user already has your answer. End with only what must be added to it or corrected in it.",
    "</turn_note>",
  ].join("\n");
}

/** What one turn has seen and said of its background work. A steer must not begin the waits anew. */
export class WorkSeen {
  readonly firstSeen = new Map<string, number>();
  readonly told = new Set<string>();
  notes = 0;
}

/** Waits for what reports back, and lets the model deal with the rest. Resolves with what is still running. */
export async function seeWorkThrough(
  turn: AnsweredTurn,
  strays: () => Work[],
  request: TurnRequest<SharedSettings & { backgroundWaitSeconds?: number }>,
  report: TurnReport,
  seen: WorkSeen,
): Promise<Work[]> {
  const { settings, timeLeftMs = Number.POSITIVE_INFINITY } = request;
  const deadline = report.startedAt + timeLeftMs - Math.min(MAX_RESERVE_MS, timeLeftMs / 4);
  const { firstSeen, told } = seen;
  const after = ({ id, reportsBack }: Work, ms: number): number =>
    reportsBack ? Math.min((firstSeen.get(id) ?? 0) + ms, deadline) : 0;
  const waitMs = (settings.backgroundWaitSeconds ?? DEFAULT_BACKGROUND_WAIT_SECONDS) * 1000;
  const askAt = (item: Work): number => after(item, Math.min(ASK_AFTER_MS, waitMs / 2));
  const giveUpAt = (item: Work): number => (item.isHook ? askAt(item) : after(item, waitMs));

  let running: Work[];
  for (let waitMs = 0; ; ) {
    const answeredAgain = turn.mayGoOn && (await turn.awaitNews?.(waitMs));
    running = [...turn.running(), ...strays()];
    const now = performance.now();
    if (!turn.mayGoOn || (answeredAgain && now >= deadline)) break;
    for (const { id } of running) if (!firstSeen.has(id)) firstSeen.set(id, now);
    waitMs = 0;
    if (answeredAgain) {
      // Something that reports without end, such as a watched log, would else hold the turn until its time limit.
      const awaited = running.filter(({ reportsBack }) => reportsBack);
      if (awaited.length > 0 && awaited.every((item) => giveUpAt(item) <= now)) break;
      continue;
    }

    const untold =
      seen.notes < MAX_NOTES && now < deadline ? running.filter(({ id, isHook }) => !isHook && !told.has(id)) : [];
    if (untold.some((item) => askAt(item) <= now)) {
      for (const { id } of untold) told.add(id);
      seen.notes++;
      await turn.tell(noteOn(untold, (item) => Math.floor((giveUpAt(item) - now) / 1000), request));
      continue;
    }
    const moments = [...untold.map(askAt), ...running.map(giveUpAt)].filter((moment) => moment > now);
    if (moments.length === 0) break;
    waitMs = Math.min(...moments) - now;
  }
  return running;
}

export async function warnOfKilled(running: Work[], turn: AnsweredTurn, report: TurnReport): Promise<void> {
  const when = turn.isPaused ? "paused" : "ended";
  for (const line of listed(running, (name) => `Killed when the turn ${when}: ${name}`)) await report.warn(line);
}
