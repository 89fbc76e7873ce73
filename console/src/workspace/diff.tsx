import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { ChevronRight } from "lucide-react";
import { type ReactNode, useCallback, useEffect, useMemo, useState } from "react";
import type { ChangeList } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { Highlighted, languageOf } from "../content/highlight.js";
import { explain } from "../ui/errors.js";
import { bytes } from "../ui/format.js";
import { readVersion } from "./file-version.js";
import { cutLine, LINE_HEIGHT, Lines } from "./lines.js";
import { note, type PatchLine, parseFirstFile, readStart } from "./patch.js";
import type { Snapshot } from "./snapshot.js";

/** Past this, one file's patch is for downloading. */
const MAX_PATCH = 4_000_000;
/** A file with more changed lines than this stays folded until it is asked for by itself. */
const MANY_LINES = 5000;
const HEADER_HEIGHT = 34;
/** What has yet to load keeps about its room, so that few files are in view, and asked for, at once. */
const MOST_LINES_AWAITED = 40;
const SIGNS = { added: "+", deleted: "−", same: "", note: "" };
const IGNORED = ["It is still in the workspace,", "but the patch removes it."].map(note);

export type Range = Parameters<typeof client.files.diff>[0];
type ChangedFile = ChangeList["entries"][number];

export interface Folding {
  all: boolean;
  /** The paths that the reader has turned the other way. */
  except: Set<string>;
}

interface Row {
  file: ChangedFile;
  shows: "header" | "awaited" | PatchLine;
}

const changedLines = ({ added_lines = 0, deleted_lines = 0 }: ChangedFile): number => added_lines + deleted_lines;

const isOpen = (file: ChangedFile, { all, except }: Folding): boolean =>
  (all || changedLines(file) > MANY_LINES) === except.has(file.path);

export function Counts(lines: Pick<ChangedFile, "added_lines" | "deleted_lines">): ReactNode {
  const { added_lines: added = 0, deleted_lines: deleted = 0 } = lines;
  return (
    <span className="counts">
      {added > 0 && <ins>+{added.toLocaleString("en")}</ins>}
      {deleted > 0 && <del>−{deleted.toLocaleString("en")}</del>}
    </span>
  );
}

/** One file's diff, as it was at a revision of the workspace. */
interface Loaded {
  lines: PatchLine[];
  revision: string;
  /** The file's, if it was read from a turn under way. */
  version: string | undefined;
}

interface LoadProps {
  range: Range;
  snapshot: Snapshot;
  path: string;
  known?: Loaded;
  onLoad(path: string, loaded: Loaded): void;
}

function useLoad({ range, snapshot, path, known, onLoad }: LoadProps): UseQueryResult<Loaded> {
  const { revision } = snapshot;
  const query = useQuery({
    queryKey: ["diff", range, revision, path],
    async queryFn({ signal }): Promise<Loaded> {
      const version = snapshot.isOpen ? await readVersion(snapshot, path) : undefined;
      if (version !== undefined && version === known?.version) return { ...known, revision };
      const { text, isCut } = await readStart(await client.files.diff({ ...range, path }, { signal }), MAX_PATCH);
      const { lines, isFollowed } = parseFirstFile(text);
      if (isCut && !isFollowed) lines.push(note("This is only the start. Download the patch for all of it."));
      return { lines, revision, version };
    },
    structuralSharing: false,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 30_000,
  });
  useEffect(() => query.data && onLoad(path, query.data), [query.data, path, onLoad]);
  return query;
}

/** Goes with a line that is in view and may be out of date, which stays until the file's new lines are there. */
function Reload(props: LoadProps): ReactNode {
  useLoad(props);
  return null;
}

/** Stands for a file's lines, and loads them when it comes into view. */
function Awaited(props: LoadProps): ReactNode {
  const { error, refetch } = useLoad(props);
  if (!error) return <div className="awaited">Loading…</div>;
  return (
    <button type="button" className="awaited problem" title={explain(error)} onClick={() => refetch()}>
      This could not be loaded. Try again.
    </button>
  );
}

function heightOf({ file, shows }: Row): number {
  if (shows === "header") return HEADER_HEIGHT;
  return LINE_HEIGHT * (shows === "awaited" ? Math.min(MOST_LINES_AWAITED, changedLines(file) + 1) : 1);
}

interface DiffProps {
  range: Range;
  snapshot: Snapshot;
  files: ChangedFile[];
  folding: Folding;
  onFold(folding: Folding): void;
}

export function Diff({ range, snapshot, files, folding, onFold }: DiffProps): ReactNode {
  const [loaded, setLoaded] = useState(new Map<string, Loaded>());
  const onLoad = useCallback(
    (path: string, file: Loaded) => setLoaded((all) => (all.get(path) === file ? all : new Map(all).set(path, file))),
    [],
  );
  const rows = useMemo(() => {
    const bodyOf = (file: ChangedFile): Row["shows"][] => {
      if (!isOpen(file, folding)) return [];
      if (file.change === "ignored") return IGNORED;
      return file.binary ? [note("A binary file, or a very large one")] : (loaded.get(file.path)?.lines ?? ["awaited"]);
    };
    return files.flatMap((file) => ["header" as const, ...bodyOf(file)].map((shows): Row => ({ file, shows })));
  }, [files, folding, loaded]);
  const columns = useMemo(
    () => rows.reduce((most, { shows }) => Math.max(most, typeof shows === "string" ? 0 : shows.text.length), 0),
    [rows],
  );
  const keyOf = useCallback(
    (at: number) => {
      const { file, shows } = rows[at] as Row;
      // By its file, so that a header keeps the focus, and a load goes on, while lines arrive above.
      return typeof shows === "string" ? `${shows} ${file.path}` : at;
    },
    [rows],
  );

  function toggle(path: string): void {
    const except = new Set(folding.except);
    if (!except.delete(path)) except.add(path);
    onFold({ ...folding, except });
  }

  function row(at: number): ReactNode {
    const { file, shows } = rows[at] as Row;
    const load = { range, snapshot, path: file.path, onLoad };
    if (shows === "awaited") return <Awaited {...load} />;
    if (shows === "header") {
      return (
        <button type="button" className="file" aria-expanded={isOpen(file, folding)} onClick={() => toggle(file.path)}>
          <ChevronRight className="chevron" aria-hidden />
          <strong className="clip">{file.path}</strong>
          {file.change !== "modified" && (
            <span className="tag">{file.change === "ignored" ? "now ignored" : file.change}</span>
          )}
          {file.binary ? <small className="counts">{bytes(file.size_bytes ?? 0)}</small> : <Counts {...file} />}
        </button>
      );
    }
    const known = file.binary || file.change === "ignored" ? undefined : loaded.get(file.path);
    return (
      <div className={`line ${shows.kind}-line`}>
        {known && known.revision !== snapshot.revision && <Reload {...load} known={known} />}
        <span className="number">{shows.before}</span>
        <span className="number">{shows.after}</span>
        <span className="sign">{SIGNS[shows.kind]}</span>
        <code>
          <Highlighted text={cutLine(shows.text)} language={shows.kind === "note" ? "" : languageOf(file.path)} />
        </code>
      </div>
    );
  }

  return (
    <Lines
      label="Diff"
      count={rows.length}
      heightOf={(at) => heightOf(rows[at] as Row)}
      pinned={(at) => rows[at] && rows[at].shows !== "header" && <strong className="file">{rows[at].file.path}</strong>}
      {...{ columns, keyOf, row }}
    />
  );
}
