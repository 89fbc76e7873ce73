import { Search } from "lucide-react";
import { type ReactNode, useState } from "react";
import { adjust, place } from "../shell/place.js";
import { moveFocus } from "../ui/hooks.js";
import { Store, useStore } from "../ui/store.js";
import { type Hit, Matches } from "./find.js";
import type { Snapshot } from "./snapshot.js";
import { Folder } from "./tree.js";
import { Viewer } from "./viewer.js";

export function FileBrowser(snapshot: Snapshot): ReactNode {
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
      {path && <Viewer key={`${opened?.count} ${path}`} {...snapshot} path={path} line={line} />}
    </>
  );
}
