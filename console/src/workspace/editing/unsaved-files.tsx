import { Pencil } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent } from "react";
import { adjust } from "../../shell/place.js";
import { useEdit, useUnsavedPaths } from "./edits.js";
import { followSave, type SaveTarget } from "./saving.js";

function UnsavedFile({ target, path, isOpen }: { target: SaveTarget; path: string; isOpen: boolean }): ReactNode {
  const file = { sessionId: target.session.session_id, path };
  const edit = useEdit(file);
  const runId = edit?.saving?.runId;
  const follow = useEffectEvent(() => followSave(target, file));
  useEffect(() => {
    if (runId) void follow();
  }, [runId]);
  if (!edit || isOpen) return null;
  return (
    <p className="banner">
      <Pencil aria-hidden />
      <span>
        <button type="button" className="link" onClick={() => adjust({ tab: "files", at: undefined, path })}>
          {path}
        </button>{" "}
        {runId ? "is waiting to be saved." : "has changes that are not saved."}
      </span>
    </p>
  );
}

/** Leads back to each edit but the open one, even if its file is gone from the tree. */
export function UnsavedFiles({ target, openPath }: { target: SaveTarget; openPath: string | undefined }): ReactNode {
  return (
    <div className="unsaved">
      {useUnsavedPaths(target.session.session_id).map((path) => (
        <UnsavedFile key={path} {...{ target, path }} isOpen={path === openPath} />
      ))}
    </div>
  );
}
