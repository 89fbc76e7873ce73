import { keepPreviousData, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { Binary, Download, Eye, File, FileX, X } from "lucide-react";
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
import { cutLine, Lines } from "./lines.js";
import type { Snapshot } from "./tree.js";

const MAX_PICTURE_BYTES = 20 * 1024 * 1024;

type FileProps = Snapshot & { path: string };

function Source({ text, path }: { text: string; path: string }): ReactNode {
  const lines = useMemo(() => text.replace(/\n$/, "").split("\n"), [text]);
  const columns = useMemo(() => lines.reduce((most, { length }) => Math.max(most, length), 0), [lines]);
  const tokens = useTokens(text, languageOf(path));
  const row = (at: number): ReactNode => (
    <div className="line">
      <span className="number">{at + 1}</span>
      <code>{tokens?.[at] ? spansOf(tokens[at]) : cutLine(lines[at] ?? "")}</code>
    </div>
  );
  return <Lines label="Content" count={lines.length} columns={columns} row={row} />;
}

function Picture({ sessionId: session_id, at, path }: FileProps): ReactNode {
  const [src, setSrc] = useState<string>();
  const file = useQuery({
    queryKey: ["picture", session_id, at, path],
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

export function Viewer(props: FileProps): ReactNode {
  const { sessionId: session_id, at, path } = props;
  const [isPreview, setPreview] = useState(false);
  const parts = useInfiniteQuery({
    queryKey: ["content", session_id, at, path],
    queryFn: ({ pageParam: offset, signal }) => client.files.content({ session_id, at, path, offset }, { signal }),
    initialPageParam: 0,
    getNextPageParam: ({ next_offset }) => next_offset,
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
  });
  const save = useMutation({
    mutationFn: () => download(client.files.download({ session_id, at, path }), baseName(path)),
  });
  const file = parts.data?.pages.at(-1);
  const text = useMemo(() => parts.data?.pages.map(({ content }) => content).join("") ?? "", [parts.data]);

  function content(): ReactNode {
    if (parts.error instanceof TurnholdError && parts.error.code === "file_not_found")
      return <Empty icon={FileX} title="There is no such file at this turn" />;
    if (!file) return <Unready query={parts} />;
    if (file.binary && /\.(png|jpe?g|gif|webp)$/i.test(path) && file.size_bytes <= MAX_PICTURE_BYTES)
      return <Picture {...props} />;
    if (file.binary)
      return (
        <Empty icon={Binary} title="A binary file" action={<Button onClick={() => save.mutate()}>Download</Button>} />
      );
    if (text === "") return <Empty icon={File} title="An empty file" />;
    if (!isPreview) return <Source text={text} path={path} />;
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
        <IconButton
          icon={Download}
          label="Download the file"
          disabled={!file || save.isPending}
          onClick={() => save.mutate()}
        />
        <IconButton icon={X} label="Close the file" onClick={() => adjust({ path: undefined })} />
      </header>
      {content()}
      {file?.next_offset !== undefined && !file.binary && (
        <footer className="strip">
          <small>The first {bytes(file.next_offset)}</small>
          <Button kind="quiet" className="push" disabled={parts.isFetching} onClick={() => parts.fetchNextPage()}>
            Load more
          </Button>
        </footer>
      )}
    </section>
  );
}
