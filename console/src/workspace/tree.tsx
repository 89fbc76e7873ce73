import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { ChevronRight, File, FolderOpen, Link2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { FileEntry } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { adjust, place } from "../shell/place.js";
import { baseName, bytes, plural } from "../ui/format.js";
import { Empty, Unready } from "../ui/states.js";
import { useStore } from "../ui/store.js";

/** A session's files at one checkpoint. They never change. */
export interface Snapshot {
  sessionId: string;
  at: string;
}

const indent = (depth: number): { paddingLeft: number } => ({ paddingLeft: 8 + depth * 16 });

function Entry({ entry, depth, ...snapshot }: Snapshot & { entry: FileEntry; depth: number }): ReactNode {
  const { path, type, target } = entry;
  const chosen = useStore(place).path;
  const [toggled, setOpen] = useState<boolean>();
  const isFolder = type === "directory";
  const isOpen = isFolder && (toggled ?? chosen?.startsWith(`${path}/`) ?? false);
  const Icon = isFolder ? ChevronRight : type === "symlink" ? Link2 : File;
  return (
    <li>
      <button
        type="button"
        className="entry"
        style={indent(depth)}
        aria-expanded={isFolder ? isOpen : undefined}
        aria-current={path === chosen}
        onClick={() => (isFolder ? setOpen(!isOpen) : type === "file" && adjust({ path }))}
        onKeyDown={({ key }) => /^Arrow(Left|Right)$/.test(key) && setOpen(key === "ArrowRight")}
        data-stop
      >
        <Icon aria-hidden className={isFolder ? "chevron" : undefined} />
        <span className="clip">{baseName(path)}</span>
        {type === "symlink" && <small className="clip">→ {target}</small>}
        {type === "file" && <small className="push">{bytes(entry.size_bytes)}</small>}
      </button>
      {isOpen && <Folder {...snapshot} directory={path} depth={depth + 1} />}
    </li>
  );
}

export function Folder({ directory, depth, ...snapshot }: Snapshot & { directory: string; depth: number }): ReactNode {
  const { sessionId: session_id, at } = snapshot;
  const pages = useInfiniteQuery({
    queryKey: ["entries", session_id, at, directory],
    queryFn: ({ pageParam: page, signal }) =>
      client.files.entries({ session_id, at, directory, page, limit: 100 }, { signal }),
    initialPageParam: 1,
    getNextPageParam: ({ meta }) => (meta.page < meta.total_pages ? meta.page + 1 : undefined),
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
  });
  if (!pages.data) return depth === 0 || pages.error ? <Unready query={pages} /> : null;
  const entries = pages.data.pages.flatMap((page) => page.entries);
  if (entries.length === 0 && depth === 0) return <Empty icon={FolderOpen} title="The workspace is empty" />;
  const left = (pages.data.pages[0]?.meta.total_count ?? 0) - entries.length;
  return (
    <ul>
      {entries
        .toSorted((a, b) => Number(b.type === "directory") - Number(a.type === "directory"))
        .map((entry) => (
          <Entry key={entry.path} {...snapshot} entry={entry} depth={depth} />
        ))}
      {left > 0 && (
        <li>
          <button
            type="button"
            className="entry link"
            style={indent(depth)}
            onClick={() => pages.fetchNextPage()}
            data-stop
          >
            {plural(left, "more item")}
          </button>
        </li>
      )}
    </ul>
  );
}
