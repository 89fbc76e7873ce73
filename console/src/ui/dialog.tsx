import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect, useId, useRef } from "react";
import { Button } from "./buttons.js";

interface DialogProps {
  title: string;
  children: ReactNode;
  /** Without one, the dialog only informs. */
  action?: { title: string; danger?: boolean; run(form: FormData): Promise<unknown> };
  onClose(): void;
}

export function Dialog({ title, children, action, onClose }: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const close = (): void => dialog.current?.close();
  const work = useMutation({ mutationFn: async (form: FormData) => action?.run(form), onSuccess: close, onError() {} });
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby={titleId}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!work.isPending) work.mutate(new FormData(event.currentTarget));
        }}
      >
        <h2 id={titleId}>{title}</h2>
        {children}
        {work.error && (
          <p className="problem" role="alert">
            {work.error.message}
          </p>
        )}
        <footer>
          <Button onClick={close}>{action ? "Cancel" : "Close"}</Button>
          {action && (
            <Button type="submit" kind={action.danger ? "danger" : "primary"} disabled={work.isPending}>
              {action.title}
            </Button>
          )}
        </footer>
      </form>
    </dialog>
  );
}
