import { CircleAlert, X } from "lucide-react";
import type { ReactNode } from "react";
import { messageOf } from "./format.js";
import { Store, useStore } from "./store.js";

const failures = new Store<string[]>([]);

const dismiss = (message: string): void => failures.set(failures.get().filter((other) => other !== message));

/** For an action that failed and has no place of its own to say so. */
export function report(error: unknown): void {
  const message = messageOf(error);
  dismiss(message);
  failures.set([...failures.get().slice(-2), message]);
  setTimeout(dismiss, 15_000, message);
}

export function Toasts(): ReactNode {
  return (
    <div className="toasts">
      {useStore(failures).map((message) => (
        <div className="toast" role="alert" key={message}>
          <CircleAlert aria-hidden />
          <p>{message}</p>
          <button type="button" className="button quiet square" aria-label="Dismiss" onClick={() => dismiss(message)}>
            <X aria-hidden />
          </button>
        </div>
      ))}
    </div>
  );
}
