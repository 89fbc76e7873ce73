import { type ReactNode, useId, useRef } from "react";
import { flushSync } from "react-dom";

interface FactoryInputProps {
  schema: { properties?: object } | undefined;
  /** The session's own, as JSON text. A new session has none. */
  current: string | undefined;
  /** What is to replace it with the next message. */
  typed: string | undefined;
  readOnly: boolean;
  onChange(typed: string | undefined): void;
}

/** What a factory builds its component from. A session's own is shown, and changes only when the user asks for that. */
export function FactoryInput({ schema, current, typed, readOnly, onChange }: FactoryInputProps): ReactNode {
  const id = useId();
  const field = useRef<HTMLInputElement>(null);
  const isShownOnly = current !== undefined && typed === undefined;
  const names = Object.keys(schema?.properties ?? {}).map((name) => `"${name}": …`);
  function toggle(): void {
    flushSync(() => onChange(isShownOnly ? current : undefined));
    if (isShownOnly) field.current?.focus();
  }
  return (
    <div className="field factory-input">
      <div className="row">
        <label htmlFor={id}>Factory input</label>
        {current !== undefined && (
          <button type="button" className="link" disabled={readOnly} onClick={toggle}>
            {isShownOnly ? "Change" : "Keep the current one"}
          </button>
        )}
      </div>
      <input
        ref={field}
        id={id}
        placeholder={`{${names.join(", ")}}`}
        spellCheck={false}
        value={typed ?? current ?? ""}
        readOnly={readOnly || isShownOnly}
        onChange={({ target }) => onChange(target.value)}
      />
      {current !== undefined && typed !== undefined && (
        <small>
          From your next message on, the session uses this instead of <code className="clip">{current}</code>
        </small>
      )}
    </div>
  );
}
