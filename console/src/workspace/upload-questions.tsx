import { type ReactNode, useRef, useState } from "react";
import { Dialog } from "../ui/dialog.js";
import { plural } from "../ui/format.js";
import { ARCHIVE, namesIn, type Picked } from "./upload-checks.js";
import type { UploadState } from "./uploads.js";

const MOST_NAMED = 8;

type QuestionProps<Step> = Extract<UploadState, { step: Step }> & { onCancel(): void };

interface QuestionDialogProps {
  title: string;
  action: { title: string; danger?: boolean };
  choose(form: FormData): Picked[];
  answer(picks: Picked[]): void;
  onCancel(): void;
  children: ReactNode;
}

/** Answers once it has closed, so that the focus is back where it was before the next question takes it. */
function Question({ title, action, choose, answer, onCancel, children }: QuestionDialogProps): ReactNode {
  const chosen = useRef<Picked[]>(undefined);
  const run = async (form: FormData): Promise<void> => {
    chosen.current = choose(form);
  };
  return (
    <Dialog
      title={title}
      action={{ ...action, run }}
      onClose={() => (chosen.current ? answer(chosen.current) : onCancel())}
    >
      {children}
    </Dialog>
  );
}

function Choice(props: { isChosen: boolean; onChoose(): void; children: ReactNode }): ReactNode {
  return (
    <label className="choice">
      <input type="radio" name="choice" checked={props.isChosen} onChange={props.onChoose} />
      {props.children}
    </label>
  );
}

const stemOf = ({ path }: Picked): string => path.replace(ARCHIVE, "");

export function UnpackQuestion({ picks, archives, answer, onCancel }: QuestionProps<"unpack">): ReactNode {
  const [unpacks, setUnpacks] = useState(true);
  const only = archives.length === 1 ? archives[0] : undefined;

  function choose(form: FormData): Picked[] {
    const folderOf = (archive: Picked): string =>
      namesIn(String(form.get("folder") ?? stemOf(archive)).trim()).join("/");
    return picks.map((pick) =>
      unpacks && archives.includes(pick) ? { ...pick, path: folderOf(pick), extract: true } : pick,
    );
  }

  return (
    <Question
      title={`Unpack ${only?.path ?? plural(archives.length, "archive")}?`}
      action={{ title: "Upload" }}
      {...{ choose, answer, onCancel }}
    >
      <Choice isChosen={unpacks} onChoose={() => setUnpacks(true)}>
        {only ? "Unpack it" : "Unpack each into a folder of its name"}
      </Choice>
      <Choice isChosen={!unpacks} onChoose={() => setUnpacks(false)}>
        {only ? "Keep it as one file" : "Keep them as they are"}
      </Choice>
      {only && (
        <label className="field">
          Into the folder
          <input name="folder" defaultValue={stemOf(only)} placeholder="The top of the workspace" disabled={!unpacks} />
        </label>
      )}
    </Question>
  );
}

export function ReplaceQuestion({ picks, replaced, isLate, answer, onCancel }: QuestionProps<"replace">): ReactNode {
  const [replaces, setReplaces] = useState(true);
  const others = picks.filter((pick) => !replaced.has(pick));
  const names = [...new Set([...replaced.values()].flatMap((each) => each.names))];
  const files = names.length === 1 ? names[0] : plural(names.length, "file");
  const archives = [...replaced.keys()].flatMap(({ extract, file }) => (extract ? file.name : []));
  return (
    <Question
      title={`Replace ${archives.length > 0 ? "files of the same name" : files}?`}
      action={replaces ? { title: "Replace", danger: true } : { title: "Upload" }}
      choose={() => (replaces ? picks : others)}
      {...{ answer, onCancel }}
    >
      <p>
        {isLate
          ? "The workspace changed while your upload waited, so nothing has been written yet. It would now replace:"
          : "The upload would replace what the workspace has under these names:"}
      </p>
      <ul className="replaced">
        {names.slice(0, MOST_NAMED).map((name) => (
          <li key={name}>{name}</li>
        ))}
        {names.length > MOST_NAMED && <li>and {(names.length - MOST_NAMED).toLocaleString("en")} more</li>}
      </ul>
      {others.length > 0 && (
        <>
          <Choice isChosen={replaces} onChoose={() => setReplaces(true)}>
            Replace, and upload everything
          </Choice>
          <Choice isChosen={!replaces} onChoose={() => setReplaces(false)}>
            Upload only the {others.length === 1 ? "other file" : plural(others.length, "other file")}
            {archives.length > 0 && `, and nothing from ${archives.join(" or ")}`}
          </Choice>
        </>
      )}
    </Question>
  );
}
