import { useInfiniteQuery } from "@tanstack/react-query";
import { ChevronsDownUp, ChevronsUpDown, Download, FileDiff, FolderOpen, History } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import { type Checkpoint, TurnholdError } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { adjust } from "../shell/place.js";
import { Button, IconButton } from "../ui/buttons.js";
import { explain } from "../ui/errors.js";
import { plural } from "../ui/format.js";
import { Empty, Unready } from "../ui/states.js";
import { Counts, Diff, type Folding, type Range } from "./diff.js";
import { cachingOf, type Snapshot, useReread } from "./snapshot.js";

const PAGE = 500;
/** With more files than this, they start as a list. */
const MANY_FILES = 30;

function ChangedFiles({ range, snapshot }: { range: Range; snapshot: Snapshot }): ReactNode {
  const list = useInfiniteQuery({
    queryKey: ["changes", snapshot.sessionId, snapshot.view],
    queryFn: ({ pageParam: page, signal }) =>
      client.files.changes({ ...range, page, limit: PAGE, count_lines: true }, { signal }),
    initialPageParam: 1,
    getNextPageParam: ({ meta }) => (meta.page < meta.total_pages ? meta.page + 1 : undefined),
    ...cachingOf(snapshot),
  });
  useReread(snapshot, list.isFetching, () => list.refetch({ throwOnError: true }));
  const { data, error, hasNextPage, fetchNextPage } = list;
  const [chosen, setFolding] = useState<Folding>();
  const files = useMemo(() => data?.pages.flatMap(({ entries }) => entries) ?? [], [data]);
  // The totals need every page.
  useEffect(() => {
    if (data && hasNextPage && !error) void fetchNextPage({ cancelRefetch: false });
  }, [data, hasNextPage, error, fetchNextPage]);
  const total = data?.pages[0]?.meta.total_count ?? 0;
  const folding = useMemo(() => chosen ?? { all: total > MANY_FILES, except: new Set<string>() }, [chosen, total]);

  if (error instanceof TurnholdError && error.code === "checkpoint_not_found") {
    const action = <Button onClick={() => adjust({ tab: "files" })}>Show its files</Button>;
    return <Empty icon={History} title="The files from before this turn are no longer kept" action={action} />;
  }
  if (!data) return <Unready query={list} />;
  if (total === 0) {
    return (
      <Empty icon={FileDiff} title={snapshot.isOpen ? "No changes yet" : "No changes"}>
        Files that git ignores are left out.
      </Empty>
    );
  }
  const sum = (key: "added_lines" | "deleted_lines"): number => files.reduce((all, file) => all + (file[key] ?? 0), 0);
  return (
    <>
      <div className="strip totals">
        <span>{plural(total, "file")}</span>
        {!hasNextPage && <Counts added_lines={sum("added_lines")} deleted_lines={sum("deleted_lines")} />}
        {hasNextPage && !error && <small role="status">Counting lines…</small>}
        <IconButton
          className="push"
          icon={folding.all ? ChevronsUpDown : ChevronsDownUp}
          label={folding.all ? "Unfold all" : "Fold all"}
          onClick={() => setFolding({ all: !folding.all, except: new Set() })}
        />
        <IconButton
          icon={Download}
          label="Download the patch"
          onClick={() => download(client.files.diff(range), "changes.patch")}
        />
      </div>
      <Diff {...{ range, snapshot, files, folding }} onFold={setFolding} />
      {error && hasNextPage && (
        <footer className="strip" role="alert">
          <span className="clip problem" title={explain(error)}>
            {plural(total - files.length, "more file")} could not be listed.
          </span>
          <Button kind="quiet" className="push" onClick={() => fetchNextPage()}>
            Try again
          </Button>
        </footer>
      )}
    </>
  );
}

/** What the workspace can be shown at: a checkpoint, a turn's unfinished work, or the turn under way. */
export type Shown = Pick<Checkpoint, "checkpoint_id" | "kind" | "run_id" | "run_index" | "current" | "rewound"> & {
  isSetAside?: boolean;
  /** Of the turn under way. It changes whenever the files do. */
  revision?: string;
};

interface ChangesProps {
  snapshot: Snapshot;
  checkpoint: Shown;
  /** All that has changed up to the checkpoint, and not only in its own turn. */
  whole: boolean;
}

export function Changes({ snapshot, checkpoint, whole }: ChangesProps): ReactNode {
  const { sessionId: session_id, view } = snapshot;
  const { run_id, checkpoint_id: to, kind } = checkpoint;
  if (kind === "base" && !whole) {
    const action = <Button onClick={() => adjust({ tab: "files" })}>Show them</Button>;
    return (
      <Empty icon={FolderOpen} title="The session began with these files" action={action}>
        Nothing came before them, so there is nothing to compare them with.
      </Empty>
    );
  }
  // A set-up has no run of its own, and what it changed is all that there is since the base.
  const range = whole || !run_id ? { session_id, to } : { session_id, run_id, include_uploads: kind === "upload" };
  return <ChangedFiles key={view} {...{ range, snapshot }} />;
}
