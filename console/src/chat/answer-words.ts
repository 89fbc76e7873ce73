import { getKept, setKept, useKept } from "../api/kept.js";

/** What a person has filled in for one thing that waits. It is kept as a message's draft is. */
export interface Words {
  note?: string;
  /** By each question's id, the labels that are ticked. */
  picked?: Record<string, string[]>;
  /** By each question's id, the person's own answer. */
  typed?: Record<string, string>;
}

/** By the target that they answer, which begins with its run's id. */
type AllWords = Record<string, Words>;

const NONE: AllWords = {};

const nameOf = (sessionId: string): string => `${sessionId}/answers`;
const wordsIn = (sessionId: string): AllWords => getKept<AllWords>(nameOf(sessionId)) ?? NONE;

export const useWords = (sessionId: string): AllWords => useKept<AllWords>(nameOf(sessionId)) ?? NONE;

export function changeWords(sessionId: string, target: string, change: Words): void {
  const all = wordsIn(sessionId);
  void setKept(nameOf(sessionId), { ...all, [target]: { ...all[target], ...change } });
}

export function dropWords(sessionId: string, targets: string[]): void {
  const left = Object.entries(wordsIn(sessionId)).filter(([target]) => !targets.includes(target));
  void setKept(nameOf(sessionId), left.length > 0 ? Object.fromEntries(left) : undefined);
}
