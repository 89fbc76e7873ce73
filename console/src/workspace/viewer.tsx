import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { Binary, Download, Eye, File, FileX, Pencil, X } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import { TurnholdError } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { languageOf, spansOf, useTokens } from "../content/highlight.js";
import { Markdown } from "../content/markdown.js";
import { adjust } from "../shell/place.js";
import { Button, IconButton } from "../ui/buttons.js";
import { baseName, bytes } from "../ui/format.js";
import { Empty, Unready } from "../ui/states.js";
import { readVersion } from "./file-version.js";
import { cutLine, Lines } from "./lines.js";
import { cachingOf, type Snapshot, useReread } from "./snapshot.js";

const MAX_PICTURE_BYTES = 20 * 1024 * 1024;
/** Of a part of a file, in bytes. */
const PART = 100_000;

type FileProps = Snapshot & { path: string };

interface SourceProps {
  text: string;
  path: string;
  /** Like the others, it is a line's number in the whole file. */
  first: number;
  marked: number | undefined;
  centred: number | undefined;
}

function Source({ text, path, first, marked, centred }: SourceProps): ReactNode {
  const lines = useMemo(() => text.replace(/\n$/, "").split("\n"), [text]);
  const columns = useMemo(() => lines.reduce((most, { length }) => Math.max(most, length), 0), [lines]);
  const tokens = useTokens(text, languageOf(path));
  const row = (at: number): ReactNode => (
    <div className="line" aria-current={first + at === marked || undefined}>
      <span className="number" style={{ width: `${Math.max(5, `${first + lines.length}`.length + 1)}ch` }}>
        {first + at}
      </span>
      <code>{tokens?.[at] ? spansOf(tokens[at]) : cutLine(lines[at] ?? "")}</code>
    </div>
  );
  return (
    <Lines label="Content" count={lines.length} columns={columns} row={row} centred={centred && centred - first} />
  );
}

function Picture({ sessionId: session_id, at, path, version }: FileProps & { version: string }): ReactNode {
  const [src, setSrc] = useState<string>();
  const file = useQuery({
    queryKey: ["picture", session_id, path, version],
    queryFn: async ({ signal }) => (await client.files.download({ session_id, at, path }, { signal })).blob(),
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  useEffect(() => {
    if (!file.data) return;
    // The server gives an image's type only to bytes that are one, and never to an SVG.
    const url = URL.createObjectURL(file.data);
    setSrc(url);
    return () => URL.revokeObjectURL(url);
  }, [file.data]);
  if (!src) return <Unready query={file} />;
  return (
    <div className="scroll picture">
      <img src={src} alt={path} />
    </div>
  );
}

interface Part {
  line?: number | undefined;
  offset?: number;
  limit?: number;
}

/** The part that ends at this byte. It never leaves a rest before it that is too small to ask for. */
function partBefore(end: number): Part | undefined {
  const offset = end <= PART ? 0 : end - PART / 2;
  return end === 0 ? undefined : { offset, limit: end - offset };
}

interface ViewerProps extends FileProps {
  line: number | undefined;
  /** Absent where the file cannot be saved. */
  onEdit: (() => Promise<void>) | undefined;
}

/** Opens at `line`, without reading what lies far before it. */
export function Viewer({ line, onEdit, ...props }: ViewerProps): ReactNode {
  const { sessionId: session_id, view, at, path } = props;
  const [joint, setJoint] = useState<number>();
  const [isPreview, setPreview] = useState(false);
  const parts = useInfiniteQuery({
    queryKey: ["content", session_id, view, path, line],
    queryFn: ({ pageParam: part, signal }) => client.files.content({ session_id, at, path, ...part }, { signal }),
    initialPageParam: { line } as Part,
    getNextPageParam: ({ next_offset: offset }): Part | undefined => (offset === undefined ? undefined : { offset }),
    getPreviousPageParam: (page, _, asked) => partBefore(page.offset ?? asked.offset ?? 0),
    ...cachingOf(props),
  });
  const [hasChanged, setChanged] = useState(false);
  useReread(props, parts.isFetching, async () => {
    const version = await readVersion(props, path);
    if (!parts.error && parts.data?.pages.every((page) => page.version === version)) return;
    // The line that was found may now be any other.
    setChanged(true);
    await parts.refetch({ throwOnError: true });
  });
  const save = (): Promise<void> => download(client.files.download({ session_id, at, path }), baseName(path));
  const file = parts.data?.pages.at(-1);
  const text = useMemo(() => parts.data?.pages.map(({ content }) => content).join("") ?? "", [parts.data]);
  const first = useMemo(() => {
    const pages = parts.data?.pages ?? [];
    const numbered = pages.findIndex(({ first_line }) => first_line !== undefined);
    const earlier = pages.slice(0, Math.max(0, numbered)).map(({ content }) => content);
    return (pages[numbered]?.first_line ?? 1) - (earlier.join("").split("\n").length - 1);
  }, [parts.data]);

  function loadEarlier(): Promise<unknown> {
    return parts.fetchPreviousPage({ throwOnError: true }).then(() => setJoint(first));
  }

  function content(): ReactNode {
    if (parts.error instanceof TurnholdError && parts.error.code === "file_not_found")
      return <Empty icon={FileX} title="There is no such file at this turn" />;
    if (!file) return <Unready query={parts} />;
    if (file.binary && /\.(png|jpe?g|gif|webp)$/i.test(path) && file.size_bytes <= MAX_PICTURE_BYTES)
      return <Picture {...props} version={file.version} />;
    if (file.binary)
      return <Empty icon={Binary} title="A binary file" action={<Button onClick={save}>Download</Button>} />;
    if (text === "") return <Empty icon={File} title="An empty file" />;
    if (!isPreview)
      return (
        <Source {...{ text, path, first }} marked={hasChanged ? undefined : line} centred={line && (joint ?? line)} />
      );
    return (
      <div className="scroll preview">
        <Markdown text={text} />
      </div>
    );
  }

  return (
    <section className="column viewer" aria-label={path}>
      <header className="strip">
        <strong className="clip" title={path}>
          {path}
        </strong>
        {file && <small>{bytes(file.size_bytes)}</small>}
        <span className="push" />
        {languageOf(path) === "md" && (
          <IconButton icon={Eye} label="Preview" aria-pressed={isPreview} onClick={() => setPreview(!isPreview)} />
        )}
        {onEdit && file && !file.binary && !parts.error && (
          <IconButton icon={Pencil} label="Edit the file" onClick={onEdit} />
        )}
        <IconButton icon={Download} label="Download the file" disabled={!file} onClick={save} />
        <IconButton icon={X} label="Close the file" onClick={() => adjust({ path: undefined })} />
      </header>
      {parts.hasPreviousPage && (
        <div className="strip">
          <small>From line {first.toLocaleString("en")}</small>
          <Button kind="quiet" className="push" onClick={loadEarlier}>
            Load earlier lines
          </Button>
        </div>
      )}
      {content()}
      {file?.next_offset !== undefined && !file.binary && (
        <footer className="strip">
          <small>
            {parts.hasPreviousPage ? "Up to" : "The first"} {bytes(file.next_offset)}
          </small>
          <Button kind="quiet" className="push" onClick={() => parts.fetchNextPage({ throwOnError: true })}>
            Load more
          </Button>
        </footer>
      )}
    </section>
  );
}
