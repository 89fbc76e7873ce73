import { MessageCircleQuestion } from "lucide-react";
import { type ReactNode, useId } from "react";
import type { Approval, Question } from "../../../src/client/index.js";
import { faultInAnswer, MAX_ANSWER_CHARACTERS } from "../../../src/client/index.js";
import { Button } from "../ui/buttons.js";
import { type AnswerProps, choiceOf, MAX_NOTE } from "./answer-buttons.js";
import type { Words } from "./answer-words.js";
import type { Asked } from "./block.js";

/** A question's id is the model's, and may be "constructor". */
const entryOf = <Value,>(all: Record<string, Value> | null | undefined, id: string): Value | undefined =>
  all && Object.hasOwn(all, id) ? all[id] : undefined;

/** Where one answer is taken, an option that is ticked holds. Typing unticks it. */
function answerTo({ id, multiple }: Question, words: Words): string[] {
  const [picked = [], typed] = [entryOf(words.picked, id), entryOf(words.typed, id)?.trim()];
  return typed && (multiple || picked.length === 0) && !picked.includes(typed) ? [...picked, typed] : picked;
}

export const answersIn = (questions: Question[], words: Words): Record<string, string[]> =>
  Object.fromEntries(questions.map((question) => [question.id, answerTo(question, words)]));

const areAnswered = (questions: Question[], words: Words): boolean =>
  questions.every((it) => !faultInAnswer({ ...it, freeText: it.free_text }, answerTo(it, words)));

function Field({ question, answering }: { question: Question; answering: AnswerProps | undefined }): ReactNode {
  const { id, text, header, options, multiple, free_text: takesText } = question;
  const group = useId();
  const words = answering?.words ?? {};
  const picked = entryOf(words.picked, id) ?? [];
  const picking = (labels: string[]): Words => ({ picked: { ...words.picked, [id]: labels } });
  function pick(label: string, isOn: boolean): void {
    const others = multiple ? picked.filter((each) => each !== label) : [];
    answering?.onWrite(picking(isOn ? [...others, label] : others));
  }
  return (
    <fieldset className="asks" disabled={!answering || answering.isSending}>
      <legend>
        {header && <span className="tag">{header}</span>} {text} {multiple && <small>Choose any that apply.</small>}
      </legend>
      {options.map(({ label, description }, at) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: a model may give a label twice
        <label key={at} className="option">
          <input
            type={multiple ? "checkbox" : "radio"}
            name={group}
            checked={picked.includes(label)}
            onChange={({ target }) => pick(label, target.checked)}
          />
          <span>
            {label} {description && <small>{description}</small>}
          </span>
        </label>
      ))}
      {takesText && answering && (
        <textarea
          rows={1}
          aria-label="Your own answer"
          placeholder={options.length > 0 ? "Or in your own words" : "Your answer"}
          maxLength={MAX_ANSWER_CHARACTERS}
          data-unused={(!multiple && picked.length > 0) || undefined}
          value={entryOf(words.typed, id) ?? ""}
          onChange={({ target }) =>
            answering.onWrite({ typed: { ...words.typed, [id]: target.value }, ...(!multiple && picking([])) })
          }
        />
      )}
    </fieldset>
  );
}

interface FormProps {
  questions: Question[];
  member: ReactNode;
  /** Absent for someone who may not answer. */
  answering: AnswerProps | undefined;
}

/** Nothing is ticked for the reader, and nothing but a button sends it. */
export function QuestionForm({ questions, member, answering }: FormProps): ReactNode {
  const title = questions.length === 1 ? "The agent has a question" : `The agent has ${questions.length} questions`;
  return (
    <section className="approval" aria-label={title}>
      <h3>
        <MessageCircleQuestion aria-hidden /> {title} {member}
      </h3>
      {questions.map((question) => (
        <Field key={question.id} {...{ question, answering }} />
      ))}
      {answering && (
        <footer>
          <input
            aria-label="Note"
            placeholder="Add a note (optional)"
            maxLength={MAX_NOTE}
            readOnly={answering.isSending}
            value={answering.words.note ?? ""}
            onChange={({ target }) => answering.onWrite({ note: target.value })}
          />
          <Button {...choiceOf(answering, false)}>{answering.confirmed === false ? "Declined" : "Decline"}</Button>
          <Button
            kind="primary"
            {...choiceOf(answering, true)}
            {...(!areAnswered(questions, answering.words) && { disabled: true })}
          >
            {answering.confirmed ? "Answered" : "Answer"}
          </Button>
        </footer>
      )}
    </section>
  );
}

/** Questions that no longer wait, with what was said to them. */
export function PastQuestions({ questions, answer }: { questions: Asked[]; answer: Approval | undefined }): ReactNode {
  const otherwise = answer ? "Declined" : "Not answered";
  return (
    <div className="answered">
      <MessageCircleQuestion aria-hidden />
      <dl>
        {questions.map(({ id, text }) => (
          <div key={id}>
            <dt>{text}</dt>
            {entryOf(answer?.answers, id)?.map((each) => <dd key={each}>{each}</dd>) ?? (
              <dd className="none">{otherwise}</dd>
            )}
          </div>
        ))}
        {answer?.confirmation_note && (
          <div>
            <dt>Note</dt>
            <dd>{answer.confirmation_note}</dd>
          </div>
        )}
      </dl>
    </div>
  );
}
