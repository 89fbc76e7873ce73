import { FileArchive } from "lucide-react";
import { type ReactNode, useId, useRef } from "react";
import { Button } from "../ui/buttons.js";
import { bytes } from "../ui/format.js";
import type { Draft, RepositorySource, Source } from "./draft.js";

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

interface RepositoryProps {
  source: RepositorySource;
  onChange(change: Partial<RepositorySource>): void;
}

function RepositoryFields({ source, onChange }: RepositoryProps): ReactNode {
  const field = (name: "url" | "ref" | "setup" | "refresh", title: string, placeholder: string): ReactNode => (
    <label className="field">
      <small>{title}</small>
      <input
        inputMode={name === "url" ? "url" : undefined}
        placeholder={placeholder}
        autoCapitalize="none"
        spellCheck={false}
        value={source[name] ?? ""}
        onChange={({ target }) => onChange({ [name]: target.value })}
      />
    </label>
  );
  return (
    <>
      <div className="fields">
        {field("url", "Repository URL", "https://…")}
        {field("ref", "Branch, tag or commit", "The default branch")}
      </div>
      <div className="fields">
        {field("setup", "Set-up command", "None, or such as npm ci")}
        {source.cache && field("refresh", "Refresh command", "The set-up again")}
      </div>
      <label className="choice">
        <input
          type="checkbox"
          checked={source.cache ?? false}
          onChange={({ target }) => onChange({ cache: target.checked })}
        />
        Cache the fetch and the set-up, for later sessions
      </label>
    </>
  );
}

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
        <RepositoryFields source={source} onChange={(change) => onChange({ source: { ...source, ...change } })} />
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
