import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { File, Search, SearchX } from "lucide-react";
import { type ReactNode, useState } from "react";
import { client } from "../api/client.js";
import { adjust, place } from "../shell/place.js";
import { moveFocus, useSettled } from "../ui/hooks.js";
import { Empty, Unready } from "../ui/states.js";
import { useStore } from "../ui/store.js";
import { Folder, type Snapshot } from "./tree.js";
import { Viewer } from "./viewer.js";

const MOST = 50;

function Matches({ sessionId: session_id, at, query }: Snapshot & { query: string }): ReactNode {
  const found = useQuery({
    queryKey: ["find", session_id, at, query],
    placeholderData: keepPreviousData,
    async queryFn({ signal }) {
      const asked = { session_id, at, query, limit: MOST, include_ignored: false };
      const [named, holding] = await Promise.all([
        client.files.list(asked, { signal }),
        client.files.search(asked, { signal }),
      ]);
      const rows = new Map<string, string | undefined>(named.entries.map(({ path }) => [path, undefined]));
      for (const { path, line, snippet } of holding.entries) rows.set(path, `${line}: ${snippet.trim()}`);
      return {
        rows: [...rows],
        isCut: holding.truncated || Math.max(named.meta.total_pages, holding.meta.total_pages) > 1,
      };
    },
  });
  if (!found.data) return <Unready query={found} />;
  if (found.data.rows.length === 0) return <Empty icon={SearchX} title="No file matches" />;
  return (
    <ul>
      {found.data.rows.map(([path, snippet]) => (
        <li key={path}>
          <button type="button" className="entry" onClick={() => adjust({ path })} data-stop>
            <File aria-hidden /> <span className="clip whole">{path}</span> <small className="clip">{snippet}</small>
          </button>
        </li>
      ))}
      {found.data.isCut && <li className="entry">There are more. Type more to narrow them down.</li>}
    </ul>
  );
}

export function FileBrowser(snapshot: Snapshot): ReactNode {
  const { path } = useStore(place);
  const [typed, setTyped] = useState("");
  const query = useSettled(typed.trim());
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
          {query ? <Matches {...snapshot} query={query} /> : <Folder {...snapshot} directory="" depth={0} />}
        </div>
      </section>
      {path && <Viewer key={path} {...snapshot} path={path} />}
    </>
  );
}
