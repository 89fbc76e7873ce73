import { useMemo } from "react";
import { getKept, setKept, useKept } from "../api/kept.js";
import { randomKey } from "../ui/format.js";
import { notify } from "../ui/toasts.js";
import type { Chosen } from "./choices.js";

export interface Attached {
  id: string;
  /** A copy in memory. The one on disk may be changed or removed before the message is sent. */
  file: File;
  /** A model can take it without a computer. */
  isReadable: boolean;
}

export interface RepositorySource {
  kind: "repository";
  url: string;
  ref: string;
  setup?: string;
  cache?: boolean;
  /** It stays as typed while `cache` is off, but is not sent. */
  refresh?: string;
}

export type Source = RepositorySource | { kind: "archive" };

/** A message that the server has not been heard to accept. */
export interface Draft {
  /** Its idempotency key, and a new session's id. An edit keeps it, so the server can tell if an earlier form arrived. */
  key: string;
  text: string;
  files: Attached[];
  /** Factory input as typed, by the factory's name. Without one, the session's own is used. */
  inputs: Record<string, string>;
  source?: Source | undefined;
  archive?: Attached | undefined;
  /** Absent until the user picks any, or the message is sent. */
  choices?: Chosen | undefined;
  /** The run that it was last sent to, if it was to steer one. A key holds only there, so a resend goes there too. */
  steers?: string | undefined;
  /** What was last sent under the key, for as long as that may have arrived. */
  unconfirmed?: string | undefined;
}

type Bytes = Pick<Draft, "files" | "archive">;
type Words = Omit<Draft, keyof Bytes>;

/** Undefined for the first message of a new session. */
type SessionId = string | undefined;

// A draft outlasts its session, so deleting that in one tab does not take a message from another.
// The files are kept apart from the text, since each write copies all of a value.
const wordsName = (sessionId: SessionId): string => `${sessionId ?? ""}/draft`;
const bytesName = (sessionId: SessionId): string => `${sessionId ?? ""}/draft-files`;

const NO_WORDS: Words = { key: "", text: "", inputs: {} };
const NO_BYTES: Bytes = { files: [] };

export const hasMessage = ({ text, files }: Draft): boolean => text.trim() !== "" || files.length > 0;

export const readDraft = (sessionId: SessionId): Draft => ({
  ...(getKept<Words>(wordsName(sessionId)) ?? NO_WORDS),
  ...(getKept<Bytes>(bytesName(sessionId)) ?? NO_BYTES),
});

export function useDraft(sessionId: SessionId): Draft {
  const words = useKept<Words>(wordsName(sessionId)) ?? NO_WORDS;
  const bytes = useKept<Bytes>(bytesName(sessionId)) ?? NO_BYTES;
  return useMemo(() => ({ ...words, ...bytes }), [words, bytes]);
}

/** It can be read back at once. Resolves when it would outlast a reload. */
export async function changeDraft(sessionId: SessionId, change: Partial<Draft>): Promise<void> {
  const draft = { ...readDraft(sessionId), ...change };
  // Whatever is written after the field was emptied is another message, even in the same words.
  const fresh = (!draft.key || !hasMessage(draft)) && { key: randomKey(), unconfirmed: undefined };
  const { files, archive, ...words } = { ...draft, ...fresh };
  const [, isKept] = await Promise.all([
    setKept(wordsName(sessionId), words),
    !("files" in change || "archive" in change) || setKept(bytesName(sessionId), { files, archive }),
  ]);
  if (!isKept && (files.length > 0 || archive))
    notify("This browser could not store your files, so a reload would lose them. You can still send them.");
}

export async function dropDraft(sessionId: SessionId): Promise<void> {
  await Promise.all([setKept(wordsName(sessionId), undefined), setKept(bytesName(sessionId), undefined)]);
}

/** Stores a change to the message that is being sent, unless another tab has begun the next one in its place. */
export async function changeSent(sessionId: SessionId, { key }: Draft, change: Partial<Draft>): Promise<void> {
  if (readDraft(sessionId).key === key) await changeDraft(sessionId, change);
}

/** Drops a message that the server has accepted. What another tab has made of it in the meantime is the next one. */
export async function dropSent(sessionId: SessionId, sent: Draft): Promise<void> {
  const contentOf = ({ key, text, files }: Draft): string => JSON.stringify([key, text, files.map(({ id }) => id)]);
  if (contentOf(readDraft(sessionId)) === contentOf(sent)) await dropDraft(sessionId);
  else await changeSent(sessionId, sent, { key: randomKey(), unconfirmed: undefined });
}

/** Puts a message that was never accepted after whatever is being written there. */
export function appendToDraft(
  sessionId: SessionId,
  { text, files, inputs, choices }: Pick<Draft, "text" | "files" | "inputs" | "choices">,
): Promise<void> {
  const draft = readDraft(sessionId);
  return changeDraft(sessionId, {
    text: [draft.text, text].filter(Boolean).join("\n\n"),
    files: [...draft.files, ...files],
    inputs: { ...draft.inputs, ...inputs },
    choices: draft.choices ?? choices,
  });
}
