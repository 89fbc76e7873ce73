import { useMutation } from "@tanstack/react-query";
import { ArrowUp, CircleStop, ListEnd, Paperclip, X } from "lucide-react";
import { type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";
import type { AcceptedRun } from "../../../src/client/index.js";
import { type ComponentKey, nameOf, runsOf, useComponent } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button, FileButton, IconButton } from "../ui/buttons.js";
import { bytes } from "../ui/format.js";
import { useShortcut } from "../ui/hooks.js";
import { keep, recall } from "../ui/store.js";
import { FactoryInput, readFactoryInput } from "./factory-input.js";
import { useDroppedFiles } from "./use-dropped-files.js";

interface ComposerProps {
  owner: ComponentKey;
  name: string;
  /** Absent for the first message of a new one. */
  sessionId?: string;
  /** The session's user. A message from any other is refused. */
  userId?: string | undefined;
  /** Stops the turn that is under way, if one is. */
  onStop?: (() => void) | undefined;
  onSent(run: AcceptedRun): void;
  /** Drawn above the field, with a way to fill it in. */
  suggest?(fill: (text: string) => void): ReactNode;
}

const newKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A draft stays until the server has it. Sending it again, even after a reload, cannot make a second run. */
function useDraft(name: string): { text: string; key: string; write(text: string): void } {
  const [draft, setDraft] = useState(() => ({
    text: recall("sessionStorage", `draft:${name}`),
    key: recall("sessionStorage", `key:${name}`) || newKey(),
  }));
  function write(text: string): void {
    const key = newKey();
    keep("sessionStorage", `draft:${name}`, text);
    keep("sessionStorage", `key:${name}`, text && key);
    setDraft({ text, key });
  }
  return { ...draft, write };
}

export function Composer({ owner, name, sessionId, userId, onStop, onSent, suggest }: ComposerProps): ReactNode {
  const field = useRef<HTMLTextAreaElement>(null);
  const { text, key, write } = useDraft(sessionId ?? "");
  const [files, setFiles] = useState<{ file: File; key: string }[]>([]);
  const schema = useComponent(owner)?.inputSchema;
  const send = useMutation({
    mutationFn() {
      const request = { message: text.trim() ? text : "See the attached files.", files: files.map(({ file }) => file) };
      const idempotencyKey = [key, nameOf(owner), files.length].join();
      const factory_input = schema && readFactoryInput(owner);
      return runsOf(owner).submit(
        { ...request, session_id: sessionId, user_id: userId, factory_input },
        { idempotencyKey },
      );
    },
    onSuccess({ session_id }) {
      write("");
      setFiles([]);
      void refresh(session_id);
    },
    onError() {},
  });
  const canSend = (text.trim() !== "" || files.length > 0) && !send.isPending;
  const submit = (): void => void (canSend && send.mutate(undefined, { onSuccess: onSent }));

  function change(next: typeof files): void {
    if (send.isPending) return;
    setFiles(next);
    write(text);
    send.reset();
    field.current?.focus();
  }
  const attach = (more: File[]): void => change([...files, ...more.map((file) => ({ file, key: newKey() }))]);
  const isDropping = useDroppedFiles(attach);

  useShortcut("/", () => field.current?.focus());
  useShortcut("mod+.", () => onStop?.());
  useEffect(() => {
    // On a touch screen it would bring up the keyboard.
    if (matchMedia("(pointer: fine)").matches) field.current?.focus();
  }, []);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the field's height follows its text
  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.style.height = "auto";
    field.current.style.height = `${field.current.scrollHeight}px`;
  }, [text]);

  return (
    <div className="composer">
      {text === "" &&
        suggest?.((prompt) => {
          write(prompt);
          field.current?.focus();
        })}
      {send.error && (
        <p className="failure" role="alert">
          Not sent. {send.error.message}
        </p>
      )}
      {schema && <FactoryInput key={nameOf(owner)} owner={owner} schema={schema} />}
      <div className="box" data-dropping={isDropping || undefined}>
        {files.length > 0 && (
          <div className="chips">
            {files.map((each) => (
              <span className="chip" key={each.key}>
                <span className="clip">{each.file.name}</span> <small>{bytes(each.file.size)}</small>
                <IconButton
                  icon={X}
                  label={`Remove ${each.file.name}`}
                  onClick={() => change(files.filter((it) => it !== each))}
                />
              </span>
            ))}
          </div>
        )}
        <textarea
          ref={field}
          rows={1}
          aria-label="Message"
          placeholder={isDropping ? "Drop files to attach them" : onStop ? "Queue another message" : `Message ${name}`}
          value={text}
          readOnly={send.isPending}
          onChange={({ target }) => write(target.value)}
          onPaste={(event) => {
            const { files: pasted, types } = event.clipboardData;
            // Office programs put a picture of the text beside the text.
            if (pasted.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
            event.preventDefault();
            attach([...pasted]);
          }}
          onKeyDown={(event) => {
            if (event.key === "Escape") event.currentTarget.blur();
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            submit();
          }}
        />
        <footer>
          <FileButton icon={Paperclip} label="Attach files" onFiles={attach} />
          <span className="push" />
          {onStop && (
            <Button icon={CircleStop} onClick={onStop}>
              Stop
            </Button>
          )}
          <Button kind="primary" icon={onStop ? ListEnd : ArrowUp} disabled={!canSend} onClick={submit}>
            {send.isPending ? "Sending…" : onStop ? "Queue" : "Send"}
          </Button>
        </footer>
      </div>
    </div>
  );
}
