import { useMutation, useQuery } from "@tanstack/react-query";
import { CircleAlert, Clock } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useRef, useState } from "react";
import { client } from "../../api/client.js";
import { useOpenSession } from "../../chat/open-session.js";
import { Button } from "../../ui/buttons.js";
import { Dialog } from "../../ui/dialog.js";
import { useShortcut } from "../../ui/hooks.js";
import { isFinal } from "../../ui/status.js";
import { readVersion } from "../file-version.js";
import type { Snapshot } from "../snapshot.js";
import { Conflict, type Newer } from "./conflict.js";
import { beginEdit, changeEdit, type Edit, type FileKey, isChanged, isUnsaved, readEdit, setEdit } from "./edits.js";
import { toField } from "./file-text.js";
import { readOriginal } from "./read-original.js";
import { type SaveTarget, save } from "./saving.js";

/** The file, if it is no longer the one that the edit began from. One with nothing to lose follows it instead. */
function useNewer(snapshot: Snapshot, file: FileKey, edit: Edit): Newer | undefined {
  const { version } = edit.original;
  const at = snapshot.isOpen ? snapshot.at : "latest";
  const { data } = useQuery({
    queryKey: ["newer", file.sessionId, file.path, version, snapshot.revision],
    async queryFn(): Promise<Newer | null> {
      const now = (await readVersion({ ...file, at }, file.path)) ?? "absent";
      if (now === version) return null;
      return now === "absent" ? { version: now } : readOriginal(file, at);
    },
    enabled: !edit.saving,
    placeholderData: (last, query) => (query?.queryKey[3] === version ? last : undefined),
    gcTime: 0,
  });
  const newer = (!edit.saving && data) || undefined;
  // The same text is there if a save arrived although its answer did not.
  const follows = newer && (!isChanged(edit) || (newer.raw !== undefined && toField(newer.raw) === edit.text));
  useEffect(() => {
    if (!follows) return;
    if (newer.raw === undefined) setEdit(file, undefined);
    else beginEdit(file, { version: newer.version, raw: newer.raw });
  }, [follows, newer, file]);
  return follows ? undefined : newer;
}

function WaitingSave({ target, runId }: { target: SaveTarget; runId: string }): ReactNode {
  const { runs } = useOpenSession();
  const head = runs.find(({ status }) => !isFinal(status));
  const own = runs.find(({ run_id }) => run_id === runId);
  if (!head || own?.status !== "PENDING" || head === own) return null;
  return (
    <div className="banner" role="status">
      <Clock aria-hidden />
      <p>It will be saved when #{head.run_index} has ended, unless that changes the file.</p>
      <Button kind="quiet" target={runId} onClick={() => client.agent(target.agentId).cancel(own)}>
        Cancel the save
      </Button>
    </div>
  );
}

function TextField({ file, text }: { file: FileKey; text: string }): ReactNode {
  const gutter = useRef<HTMLPreElement>(null);
  const count = text.split("\n").length;
  const numbers = useMemo(() => Array.from({ length: count }, (_, at) => at + 1).join("\n"), [count]);
  return (
    <div className="text-field">
      <pre ref={gutter} aria-hidden>
        {numbers}
      </pre>
      <textarea
        aria-label={`The text of ${file.path}`}
        value={text}
        wrap="off"
        spellCheck={false}
        autoCapitalize="off"
        autoCorrect="off"
        onChange={({ target }) => changeEdit(file, { text: target.value })}
        onScroll={({ currentTarget }) => gutter.current?.scrollTo({ top: currentTarget.scrollTop })}
      />
    </div>
  );
}

interface EditorProps {
  snapshot: Snapshot;
  path: string;
  edit: Edit;
  target: SaveTarget;
  /** The user has just asked to edit. */
  takesFocus: boolean;
}

export function Editor({ snapshot, path, edit, target, takesFocus }: EditorProps): ReactNode {
  const { sessionId } = snapshot;
  const file = useMemo(() => ({ sessionId, path }), [sessionId, path]);
  const frame = useRef<HTMLElement>(null);
  const newer = useNewer(snapshot, file, edit);
  const [isAsking, setAsking] = useState(false);
  const sending = useMutation({ mutationFn: () => save(target, file) });
  const close = (): void => setEdit(file, undefined);
  const isSaving = sending.isPending || edit.saving !== undefined;
  const hasMore = edit.saving ? !edit.saving.isRepeated && toField(edit.saving.raw) !== edit.text : isChanged(edit);
  useShortcut("mod+s", () => newer || sending.mutate());
  useEffect(() => {
    if (takesFocus) frame.current?.querySelector("textarea")?.focus();
  }, [takesFocus]);
  useEffect(
    () => () => {
      const left = readEdit(file);
      if (left && !isUnsaved(left)) setEdit(file, undefined);
    },
    [file],
  );
  return (
    <section ref={frame} className="column viewer editor" aria-label={path}>
      <header className="strip">
        <strong className="clip" title={path}>
          {path}
        </strong>
        <small role="status">{isSaving ? "Saving…" : isChanged(edit) ? "Not saved" : "Saved"}</small>
        <Button
          kind="quiet"
          className="push"
          disabled={isSaving}
          onClick={() => (isChanged(edit) ? setAsking(true) : close())}
        >
          {isChanged(edit) ? "Discard" : "Done"}
        </Button>
        <Button kind="primary" disabled={!hasMore || newer !== undefined} onClick={() => sending.mutate()}>
          Save
        </Button>
      </header>
      {edit.saving && <WaitingSave target={target} runId={edit.saving.runId} />}
      {newer && <Conflict {...{ file, edit, newer }} onSave={sending.mutateAsync} onDiscard={() => setAsking(true)} />}
      {edit.problem && !newer && (
        <div className="banner failed" role="alert">
          <CircleAlert aria-hidden />
          <p>{edit.problem}</p>
        </div>
      )}
      <TextField file={file} text={edit.text} />
      {isAsking && (
        <Dialog
          title="Discard your changes?"
          closeTitle="Keep editing"
          action={{ title: "Discard", danger: true, run: async () => close() }}
          onClose={() => setAsking(false)}
        >
          <p>What you have typed in “{path}” since it was last saved will be lost.</p>
        </Dialog>
      )}
    </section>
  );
}
