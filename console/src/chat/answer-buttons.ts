import type { Words } from "./answer-words.js";

export const MAX_NOTE = 10_000;

/** The answering of one thing that waits. */
export interface AnswerProps {
  /** Names it and its pause. */
  target: string;
  words: Words;
  /** Absent until a button has been pressed. */
  confirmed: boolean | undefined;
  isSending: boolean;
  onWrite(change: Words): void;
  onChoose(confirmed: boolean): void;
}

/** The props of the button that says yes, or of the one that says no. */
export const choiceOf = ({ target, confirmed, isSending, onChoose }: AnswerProps, choice: boolean): object => ({
  target,
  busy: isSending && confirmed === choice,
  disabled: isSending && confirmed !== choice,
  "aria-pressed": confirmed === undefined ? undefined : confirmed === choice,
  onClick: () => onChoose(choice),
});
