import { type RunRef, type RunRequest, type SteerRequest, TurnholdError } from "../../../src/client/index.js";
import { may } from "../api/caller.js";
import { type ComponentKey, nameOf } from "../api/catalog.js";
import { client } from "../api/client.js";
import { clientWithProgress } from "../api/sending.js";
import { refresh } from "../api/sessions.js";
import { explain, mayHaveArrived } from "../ui/errors.js";
import { randomKey } from "../ui/format.js";
import { Store, useStore } from "../ui/store.js";
import type { Draft, RepositorySource } from "./draft.js";
import { parseInput } from "./draft-checks.js";
import { SOURCE_FIELD } from "./source-words.js";

export interface Address {
  owner: ComponentKey;
  /** Absent for the first message of a new one. */
  sessionId?: string | undefined;
  /** The session's user. A message from any other is refused. */
  userId?: string | undefined;
}

export type Progress =
  | { step: "held" }
  | { step: "sending"; share: number; cancel(): void }
  | { step: "failed"; problem: string /** Where an earlier form of the message went. */; arrivedIn?: string };

/** Has a change to the message stored, wherever that is kept. */
type Save = (change: Partial<Draft>) => Promise<unknown>;

const KEY_FIELD = "console_key";
const RUNS_SEARCHED = 100;

/** By the messages' keys. It is kept apart from any component, so sending goes on whatever the page shows. */
const progress = new Store<ReadonlyMap<string, Progress>>(new Map());

export const progressOf = (key: string): Progress | undefined => progress.get().get(key);
export const useProgress = (key: string): Progress | undefined => useStore(progress).get(key);

export function setProgress(key: string, now: Progress | undefined): void {
  const all = new Map(progress.get());
  if (now) all.set(key, now);
  else all.delete(key);
  progress.set(all);
}

export const isSessionGone = (error: unknown): boolean =>
  error instanceof TurnholdError && error.code === "session_not_found";

const messageOf = ({ text, files }: Draft): SteerRequest => ({
  message: text.trim() ? text : "See the attached files.",
  files: files.map(({ file }) => file),
});

function workspaceOf({ url, ref, setup, cache, refresh }: RepositorySource): RunRequest["workspace"] {
  const given = (text = ""): string | undefined => text.trim() || undefined;
  return {
    repository: url.trim(),
    ref: given(ref),
    setup: given(setup),
    ...(cache && { cache, refresh: given(refresh) }),
  };
}

function requestOf(draft: Draft, address: Address): RunRequest {
  const { key, inputs, source, archive, choices } = draft;
  const { owner, sessionId, userId } = address;
  const input = inputs[nameOf(owner)];
  return {
    ...messageOf(draft),
    ...choices,
    session_id: sessionId ?? key,
    require_session: sessionId !== undefined,
    user_id: userId,
    factory_input: input === undefined ? undefined : parseInput(input),
    workspace: source?.kind === "repository" ? workspaceOf(source) : undefined,
    workspace_archive: archive?.file,
    metadata: {
      [KEY_FIELD]: key,
      [SOURCE_FIELD]: source?.kind === "repository" ? source.url.trim() : archive?.file.name,
    },
  };
}

const formOf = ({ text, files, inputs, source, archive, choices }: Draft, { owner }: Address): string =>
  JSON.stringify([nameOf(owner), text, files.map(({ id }) => id), inputs[nameOf(owner)], source, archive?.id, choices]);

/** The server forgets an idempotency key after its retention, which a draft can outlast. A run's metadata stays. */
async function findSent(key: string, sessionId: string, signal: AbortSignal): Promise<RunRef | undefined> {
  if (!may("sessions:read", sessionId)) return undefined;
  const runs = await client.sessions
    .runs(sessionId, { limit: RUNS_SEARCHED }, { signal })
    .catch((error: unknown) => (isSessionGone(error) ? [] : Promise.reject(error)));
  return runs.find(({ metadata }) => metadata[KEY_FIELD] === key);
}

function refusalOf(error: unknown, { source }: Draft): string {
  if (!(error instanceof TurnholdError) || error.code !== "permission_denied") return explain(error);
  if (source?.kind === "repository" && error.message.includes("allowRepository"))
    return `This server does not allow sessions to start from ${source.url.trim()}. Check the address, or ask whoever runs the server.`;
  // A factory's refusal is in its application's words, which are meant for the user.
  return /\bscopes?\b/.test(error.message) ? explain(error) : error.message;
}

async function submit(draft: Draft, address: Address, save: Save, cancel: AbortController): Promise<RunRef> {
  const { key, unconfirmed, steers, choices } = draft;
  const { signal } = cancel;
  const form = formOf(draft, address);
  // A steer's key is never forgotten.
  const sent = unconfirmed === undefined || steers ? undefined : await findSent(key, address.sessionId ?? key, signal);
  if (sent && form === unconfirmed) return sent;
  if (sent) throw new TurnholdError("idempotency_conflict", "An earlier form of the message has arrived.");
  await save({ unconfirmed: form, steers, choices });
  let attempts = 0;
  const sender = clientWithProgress((share) => {
    if (share === 0) attempts++;
    setProgress(key, { step: "sending", share, cancel: () => cancel.abort() });
  });
  const { type, id } = address.owner;
  try {
    const [runs, options] = [sender[type](id), { idempotencyKey: key, signal }];
    if (steers) return await runs.steer({ run_id: steers }, messageOf(draft), options);
    return await runs.submit(requestOf(draft, address), options);
  } catch (error) {
    // The client tries again by itself, and a refusal says nothing of the attempts before it.
    if (attempts <= 1 && !signal.aborted && !mayHaveArrived(error)) await save({ unconfirmed });
    throw error;
  }
}

/** Resolves with the one run that has the message, however often it has been sent, or with nothing once `useProgress` says why. */
export async function send(draft: Draft, address: Address, save: Save): Promise<RunRef | undefined> {
  const { key } = draft;
  const cancel = new AbortController();
  setProgress(key, { step: "sending", share: 0, cancel: () => cancel.abort() });
  try {
    const run = await submit(draft, address, save, cancel);
    setProgress(key, undefined);
    return run;
  } catch (error) {
    if (error instanceof TurnholdError && error.code === "idempotency_conflict") {
      const problem = "This message had arrived before you changed it. Send it again to send the changed one too.";
      const next = randomKey();
      setProgress(next, { step: "failed", problem, arrivedIn: address.sessionId ?? key });
      await save({ key: next, unconfirmed: undefined });
    } else if (mayHaveArrived(error)) setProgress(key, { step: "failed", problem: explain(error) });
    else if (!cancel.signal.aborted)
      setProgress(key, { step: "failed", problem: `Not sent. ${refusalOf(error, draft)}` });
    if (progressOf(key)?.step === "sending") setProgress(key, undefined);
    return undefined;
  } finally {
    void refresh(address.sessionId ?? key);
  }
}
