import { Search } from "lucide-react";
import { type ReactNode, useState } from "react";
import { adjust, place } from "../shell/place.js";
import { moveFocus } from "../ui/hooks.js";
import { Store, useStore } from "../ui/store.js";
import { Editor } from "./editing/editor.js";
import { beginEdit, readEdit, useEdit } from "./editing/edits.js";
import { readOriginal } from "./editing/read-original.js";
import type { SaveTarget } from "./editing/saving.js";
import { type Hit, Matches } from "./find.js";
import type { Snapshot } from "./snapshot.js";
import { Folder } from "./tree.js";
import { Viewer } from "./viewer.js";

interface OpenFileProps {
  snapshot: Snapshot;
  path: string;
  line: number | undefined;
  /** Absent where files cannot be saved. */
  target: SaveTarget | undefined;
}

function OpenFile({ snapshot, path, line, target }: OpenFileProps): ReactNode {
  const file = { sessionId: snapshot.sessionId, path };
  const edit = useEdit(file);
  const [takesFocus, setTakesFocus] = useState(false);
  async function begin(): Promise<void> {
    const original = await readOriginal(file, snapshot.at);
    if ("obstacle" in original) throw new Error(original.obstacle);
    setTakesFocus(true);
    // Another tab may have begun meanwhile.
    if (!readEdit(file)) beginEdit(file, original);
  }
  if (target && edit) return <Editor {...{ snapshot, path, edit, target, takesFocus }} />;
  return <Viewer {...snapshot} {...{ path, line }} onEdit={target && begin} />;
}

export function FileBrowser({ snapshot, target }: Pick<OpenFileProps, "snapshot" | "target">): ReactNode {
  const { path } = useStore(place);
  const [typed, setTyped] = useState("");
  const [toggled] = useState(() => new Store(new Map<string, boolean>()));
  const [opened, setOpened] = useState<Hit & { view: string; count: number }>();
  const query = typed.trim();
  // In another turn's copy of the file, that line may be any other.
  const line = opened && opened.path === path && opened.view === snapshot.view ? opened.line : undefined;

  function open(hit: Hit): void {
    setOpened({ ...hit, view: snapshot.view, count: (opened?.count ?? 0) + 1 });
    adjust({ path: hit.path });
  }

  return (
    <>
      <section className="tree" aria-label="Files" data-short={path ? true : undefined} onKeyDown={moveFocus}>
        <label className="search">
          <Search aria-hidden />
          <input
            type="search"
            placeholder="Find by name or content"
            aria-label="Find files"
            maxLength={256}
            value={typed}
            onChange={({ target }) => setTyped(target.value)}
            data-stop
          />
        </label>
        <div className="scroll">
          {query ? (
            <Matches {...snapshot} query={query} onOpen={open} />
          ) : (
            <Folder {...snapshot} toggled={toggled} directory="" depth={0} />
          )}
        </div>
      </section>
      {path && <OpenFile key={`${opened?.count} ${path}`} {...{ snapshot, path, line, target }} />}
    </>
  );
}
