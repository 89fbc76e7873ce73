import { useInfiniteQuery } from "@tanstack/react-query";
import { ChevronRight, File, FolderOpen, Link2 } from "lucide-react";
import type { ReactNode } from "react";
import type { FileEntry } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { adjust, place } from "../shell/place.js";
import { baseName, bytes, plural } from "../ui/format.js";
import { Empty, Unready } from "../ui/states.js";
import { type Store, useStore } from "../ui/store.js";
import { cachingOf, type Snapshot, useReread } from "./snapshot.js";

interface Branch extends Snapshot {
  depth: number;
  /** The folders that the reader has opened or closed. They stay so when another turn's files are shown. */
  toggled: Store<Map<string, boolean>>;
}

const indent = (depth: number): { paddingLeft: number } => ({ paddingLeft: 8 + depth * 16 });

function Entry({ entry, ...branch }: Branch & { entry: FileEntry }): ReactNode {
  const { path, type, target } = entry;
  const chosen = useStore(place).path;
  const { depth, toggled } = branch;
  const wasOpened = useStore(toggled).get(path);
  const setOpen = (isOpen: boolean): void => toggled.set(new Map(toggled.get()).set(path, isOpen));
  const isFolder = type === "directory";
  const isOpen = isFolder && (wasOpened ?? chosen?.startsWith(`${path}/`) ?? false);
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
      {isOpen && <Folder {...branch} directory={path} depth={depth + 1} />}
    </li>
  );
}

export function Folder({ directory, ...branch }: Branch & { directory: string }): ReactNode {
  const { sessionId: session_id, view, at, depth } = branch;
  const pages = useInfiniteQuery({
    queryKey: ["entries", session_id, view, directory],
    queryFn: ({ pageParam: page, signal }) =>
      client.files.entries({ session_id, at, directory, page, limit: 100 }, { signal }),
    initialPageParam: 1,
    getNextPageParam: ({ meta }) => (meta.page < meta.total_pages ? meta.page + 1 : undefined),
    ...cachingOf(branch),
  });
  useReread(branch, pages.isFetching, () => pages.refetch({ throwOnError: true }));
  if (!pages.data) return depth === 0 || pages.error ? <Unready query={pages} /> : null;
  const entries = pages.data.pages.flatMap((page) => page.entries);
  if (entries.length === 0 && depth === 0) return <Empty icon={FolderOpen} title="The workspace is empty" />;
  const left = (pages.data.pages[0]?.meta.total_count ?? 0) - entries.length;
  return (
    <ul>
      {entries
        .toSorted((a, b) => Number(b.type === "directory") - Number(a.type === "directory"))
        .map((entry) => (
          <Entry key={entry.path} {...branch} entry={entry} />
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
