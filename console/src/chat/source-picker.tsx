import { FileArchive } from "lucide-react";
import { type ReactNode, useId, useRef } from "react";
import { Button } from "../ui/buttons.js";
import { bytes } from "../ui/format.js";
import type { Draft, Source } from "./draft.js";

interface SourcePickerProps {
  /** Those that the server takes. */
  kinds: Source["kind"][];
  draft: Draft;
  /** What it is called to choose none. */
  noneTitle: string;
  disabled: boolean;
  onChange(change: Partial<Draft>): void;
  onArchive(file: File): void;
}

const TITLES = { repository: "A repository", archive: "An archive" };
const BLANK = { repository: { kind: "repository", url: "", ref: "" }, archive: { kind: "archive" } } as const;

/** What a session's workspace starts from. */
export function SourcePicker({ kinds, draft, noneTitle, disabled, onChange, onArchive }: SourcePickerProps): ReactNode {
  const group = useId();
  const picker = useRef<HTMLInputElement>(null);
  const { source, archive } = draft;
  return (
    <fieldset className="source" disabled={disabled}>
      <legend>Start from</legend>
      {[undefined, ...kinds].map((kind) => (
        <label key={kind ?? ""} className="choice">
          <input
            type="radio"
            name={group}
            checked={kind === source?.kind}
            onChange={() => onChange({ source: kind && BLANK[kind] })}
          />
          {kind ? TITLES[kind] : noneTitle}
        </label>
      ))}
      {source?.kind === "repository" && (
        <div className="fields">
          <label className="field">
            <small>Repository URL</small>
            <input
              inputMode="url"
              placeholder="https://…"
              autoCapitalize="none"
              spellCheck={false}
              value={source.url}
              onChange={({ target }) => onChange({ source: { ...source, url: target.value } })}
            />
          </label>
          <label className="field">
            <small>Branch, tag or commit</small>
            <input
              placeholder="The default branch"
              autoCapitalize="none"
              spellCheck={false}
              value={source.ref}
              onChange={({ target }) => onChange({ source: { ...source, ref: target.value } })}
            />
          </label>
        </div>
      )}
      {source?.kind === "archive" && (
        <div className="row">
          <Button icon={FileArchive} onClick={() => picker.current?.click()}>
            {archive ? "Choose another" : "Choose an archive"}
          </Button>
          {archive && <span className="clip">{archive.file.name}</span>}
          <small>{archive ? bytes(archive.file.size) : "zip, tar or tar.gz"}</small>
          <input
            ref={picker}
            type="file"
            accept=".zip,.tar,.gz,.tgz"
            hidden
            onChange={({ target }) => {
              if (target.files?.[0]) onArchive(target.files[0]);
              target.value = "";
            }}
          />
        </div>
      )}
    </fieldset>
  );
}
