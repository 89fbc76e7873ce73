import { Circle, CircleCheck, CircleDot } from "lucide-react";
import type { ReactNode } from "react";
import type { Todo } from "../../../src/client/index.js";
import { Fold } from "./fold.js";

const LOOKS = {
  pending: ["To do", Circle],
  in_progress: ["In progress", CircleDot],
  completed: ["Done", CircleCheck],
} as const;

/** While its agent works it is open, and stays in view as the steps scroll by. */
export function TodoList({ todos = [], isPinned }: { todos: Todo[] | undefined; isPinned: boolean }): ReactNode {
  if (todos.length === 0) return null;
  const done = todos.filter(({ status }) => status === "completed").length;
  const summary = (
    <>
      <strong>To-do list</strong>
      <small>
        {done} of {todos.length} done
      </small>
      {isPinned && <span className="clip now">{todos.find(({ status }) => status === "in_progress")?.text}</span>}
    </>
  );
  return (
    <Fold className={isPinned ? "todos held-in-view" : "todos"} summary={summary} open={isPinned}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: so that the keyboard can scroll it */}
      <ol aria-label="To-do list" tabIndex={0}>
        {todos.map(({ text, status }, at) => {
          const [title, Icon] = LOOKS[status];
          return (
            // biome-ignore lint/suspicious/noArrayIndexKey: an item is its place
            <li key={at} data-status={status}>
              <Icon aria-hidden />
              <span className="unseen">{title}: </span>
              {text}
            </li>
          );
        })}
      </ol>
    </Fold>
  );
}
