import { TriangleAlert } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { Fold } from "../../chat/fold.js";
import { Code } from "../../content/code.js";
import { Button } from "../../ui/buttons.js";
import { useSettled } from "../../ui/hooks.js";
import { changeEdit, type Edit, type FileKey } from "./edits.js";
import { differences, merge, toField } from "./file-text.js";

/** The file as the session has it now. It has no `raw` if it was deleted, or is no longer text. */
export interface Newer {
  version: string;
  raw?: string;
}

interface ConflictProps {
  file: FileKey;
  edit: Edit;
  newer: Newer;
  onSave(): Promise<void>;
  onDiscard(): void;
}

/** The file has changed under an edit. Nothing of either side goes until the user has chosen. */
export function Conflict({ file, edit, newer: { version, raw }, onSave, onDiscard }: ConflictProps): ReactNode {
  const [base, theirs] = [toField(edit.original.raw), raw === undefined ? undefined : toField(raw)];
  const settled = useSettled(edit.text);
  const canMerge = useMemo(
    () => theirs !== undefined && merge(base, settled, theirs) !== undefined,
    [base, settled, theirs],
  );
  const changes = useMemo(() => theirs !== undefined && differences(base, theirs), [base, theirs]);
  const isDeleted = version === "absent";
  const original = { version, raw: raw ?? edit.original.raw };

  function takeBoth(): void {
    const text = theirs === undefined ? undefined : merge(base, edit.text, theirs);
    if (text !== undefined) changeEdit(file, { original, text, problem: undefined });
  }

  function overwrite(): Promise<void> {
    changeEdit(file, { original, problem: undefined });
    return onSave();
  }

  return (
    <div className="banner conflict" role="alert">
      <TriangleAlert aria-hidden />
      <div>
        <p>
          <strong>This file has {isDeleted ? "been deleted" : "changed"} since you began to edit it.</strong> Your text
          is not saved.
        </p>
        {changes && (
          <Fold className="their-changes" summary="What changed">
            <Code text={changes} language="diff" />
          </Fold>
        )}
        <div className="chips">
          {canMerge && (
            <Button kind="primary" onClick={takeBoth}>
              Merge both
            </Button>
          )}
          <Button target={version} onClick={overwrite}>
            {isDeleted ? "Save it again" : "Overwrite with mine"}
          </Button>
          <Button onClick={onDiscard}>Discard mine</Button>
        </div>
      </div>
    </div>
  );
}
