import { CircleAlert, Info, X } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef } from "react";
import { explain } from "./errors.js";
import { Store, useStore } from "./store.js";

interface Toast {
  message: string;
  role: "alert" | "status";
}

const toasts = new Store<Toast[]>([]);

const dismiss = (toast: Toast): void => toasts.set(toasts.get().filter((other) => other !== toast));

function show(toast: Toast, ms: number): void {
  const others = toasts.get().filter(({ message }) => message !== toast.message);
  toasts.set([...others.slice(-2), toast]);
  setTimeout(dismiss, ms, toast);
}

/** For an action that failed and has no place of its own to say so. */
export const report = (error: unknown): void => show({ message: explain(error), role: "alert" }, 15_000);

/** For what is worth a word, and is no failure. */
export const notify = (message: string): void => show({ message, role: "status" }, 5000);

export function Toasts(): ReactNode {
  const shown = useStore(toasts);
  const list = useRef<HTMLDivElement>(null);
  // Only a popover that was shown after a dialog is drawn above it.
  useLayoutEffect(() => {
    list.current?.togglePopover(false);
    list.current?.togglePopover(shown.length > 0);
  }, [shown]);
  return (
    <div className="toasts" ref={list} popover="manual">
      {shown.map((toast) => (
        <div className="toast" role={toast.role} key={toast.message}>
          {toast.role === "alert" ? <CircleAlert aria-hidden /> : <Info aria-hidden />}
          <p>{toast.message}</p>
          <button type="button" className="button quiet square" aria-label="Dismiss" onClick={() => dismiss(toast)}>
            <X aria-hidden />
          </button>
        </div>
      ))}
    </div>
  );
}
