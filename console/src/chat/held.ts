import { getKept, setKept, useKept } from "../api/kept.js";
import { afterUploads } from "../workspace/uploads.js";
import type { Draft } from "./draft.js";
import { type Address, progressOf, send, setProgress } from "./sending.js";

export type SessionAddress = Address & { sessionId: string };

const NONE: Draft[] = [];

const heldName = (sessionId: string): string => `${sessionId}/held`;
const heldIn = (sessionId: string): Draft[] => getKept<Draft[]>(heldName(sessionId)) ?? NONE;

/** The messages that were sent during an upload, and that the server does not have yet. The oldest is first. */
export const useHeld = (sessionId: string): Draft[] => useKept<Draft[]>(heldName(sessionId)) ?? NONE;

/** For each session that this tab is sending held messages to: whether the last of them went. */
const lastInLine = new Map<string, Promise<boolean>>();

export const isSendingHeld = (sessionId: string): boolean => lastInLine.has(sessionId);

export function dropHeld(sessionId: string, key: string): Promise<boolean> {
  const left = heldIn(sessionId).filter((each) => each.key !== key);
  return setKept(heldName(sessionId), left.length > 0 ? left : undefined);
}

/** Resolves with false if the message is still there. */
export async function sendHeld(address: SessionAddress, key: string): Promise<boolean> {
  const { sessionId } = address;
  const draft = heldIn(sessionId).find((each) => each.key === key);
  if (!draft) return true;
  const run = await send(draft, address, (change) =>
    setKept(
      heldName(sessionId),
      heldIn(sessionId).map((each) => (each.key === key ? { ...each, ...change } : each)),
    ),
  );
  if (run) await dropHeld(sessionId, key);
  return run !== undefined;
}

async function sendInTurn(
  address: SessionAddress,
  key: string,
  before: Promise<boolean> | undefined,
): Promise<boolean> {
  const [isUploaded, isNext = true] = await Promise.all([afterUploads(address.sessionId), before]);
  if (progressOf(key)?.step !== "held") return isNext;
  if (isUploaded && isNext) return sendHeld(address, key);
  const cause = isUploaded ? "the message before it" : "the upload";
  setProgress(key, { step: "failed", problem: `Not sent, because ${cause} did not go through.` });
  return false;
}

/**
 * Keeps a message, and sends it once the uploads and the held messages before it have gone. If one of those fails or
 * the page is closed, it stays until the user decides: it may be about files that never came.
 */
export function hold(address: SessionAddress, draft: Draft): void {
  const { sessionId } = address;
  setProgress(draft.key, { step: "held" });
  void setKept(heldName(sessionId), [...heldIn(sessionId), draft]);
  const sent = sendInTurn(address, draft.key, lastInLine.get(sessionId));
  lastInLine.set(sessionId, sent);
  void sent.finally(() => lastInLine.get(sessionId) === sent && lastInLine.delete(sessionId));
}
