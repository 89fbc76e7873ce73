import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useId, useLayoutEffect, useRef, useState } from "react";
import { Button } from "./buttons.js";
import { explain } from "./errors.js";
import { randomKey } from "./format.js";
import { report } from "./toasts.js";

interface Action {
  title: string;
  /** Shown while it runs, as in "Forking…". */
  busyTitle?: string;
  danger?: boolean;
  /** `key` is the same for each try in one dialog, so that trying again after a lost answer need not do it twice. */
  run(form: FormData, key: string): Promise<unknown>;
}

interface DialogProps {
  title: string;
  children: ReactNode;
  /** Without one, the dialog only informs. */
  action?: Action;
  /** For when "Cancel" would be unclear. */
  closeTitle?: string;
  onClose(): void;
}

export function Dialog({ title, children, action, closeTitle, onClose }: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [key] = useState(randomKey);
  // Whoever has typed in it has read it.
  const [isEdited, setEdited] = useState(false);
  const close = (): void => dialog.current?.close();
  const work = useMutation({
    mutationFn: async (form: FormData) => action?.run(form, key),
    onSuccess: close,
    // A browser lets a second Escape close it, whatever the page says.
    onError: (error) => dialog.current?.open || report(error),
  });
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog
      ref={dialog}
      onClose={onClose}
      onCancel={(event) => work.isPending && event.preventDefault()}
      aria-labelledby={titleId}
    >
      <form
        onInput={() => setEdited(true)}
        onKeyDown={(event) => event.key === "Enter" && event.repeat && event.preventDefault()}
        onSubmit={(event) => {
          event.preventDefault();
          if (!work.isPending) work.mutate(new FormData(event.currentTarget));
        }}
      >
        <h2 id={titleId}>{title}</h2>
        {children}
        {work.error && (
          <p className="problem" role="alert">
            {explain(work.error)}
          </p>
        )}
        <footer>
          <Button onClick={close} disabled={work.isPending}>
            {closeTitle ?? (action ? "Cancel" : "Close")}
          </Button>
          {action && (
            <Button
              type="submit"
              kind={action.danger ? "danger" : "primary"}
              busy={work.isPending}
              target={isEdited ? undefined : title}
            >
              {(work.isPending && action.busyTitle) || action.title}
            </Button>
          )}
        </footer>
      </form>
    </dialog>
  );
}
