import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { ChevronRight, ChevronsDownUp, ChevronsUpDown, Download, FileDiff } from "lucide-react";
import { type ReactNode, useCallback, useMemo, useState } from "react";
import type { Checkpoint } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { Highlighted, languageOf } from "../content/highlight.js";
import { IconButton } from "../ui/buttons.js";
import { plural } from "../ui/format.js";
import { Empty, Unready } from "../ui/states.js";
import { cutLine, LINE_HEIGHT, Lines } from "./lines.js";
import { type PatchFile, type PatchLine, parsePatch, readStart } from "./patch.js";

/** Past this, a patch is for downloading. */
const MAX_PATCH = 8_000_000;
/** With more files than this, they start as a list. */
const MANY_FILES = 30;
const HEADER_HEIGHT = 34;
const SIGNS = { added: "+", deleted: "−", same: "", note: "" };

interface Row {
  file: PatchFile;
  /** Absent for the file's header. */
  line?: PatchLine;
}

function Counts({ added, deleted }: { added: number; deleted: number }): ReactNode {
  return (
    <span className="counts">
      {added > 0 && <ins>+{added.toLocaleString("en")}</ins>}
      {deleted > 0 && <del>−{deleted.toLocaleString("en")}</del>}
    </span>
  );
}

function Diff({ files, children }: { files: PatchFile[]; children: ReactNode }): ReactNode {
  const [folded, setFolded] = useState({ all: files.length > MANY_FILES, except: new Set<string>() });
  const rows = useMemo(
    () =>
      files.flatMap((file): Row[] =>
        folded.all !== folded.except.has(file.path)
          ? [{ file }]
          : [{ file }, ...file.lines.map((line) => ({ file, line }))],
      ),
    [files, folded],
  );
  const columns = useMemo(() => rows.reduce((most, { line }) => Math.max(most, line?.text.length ?? 0), 0), [rows]);
  const keyOf = useCallback((at: number) => `${at} ${rows[at]?.line?.kind}`, [rows]);
  const sum = (key: "added" | "deleted"): number => files.reduce((total, file) => total + file[key], 0);

  function toggle(path: string): void {
    const except = new Set(folded.except);
    if (!except.delete(path)) except.add(path);
    setFolded({ ...folded, except });
  }

  function row(at: number): ReactNode {
    const { file, line } = rows[at] as Row;
    if (!line) {
      return (
        <button
          type="button"
          className="file"
          aria-expanded={folded.all === folded.except.has(file.path)}
          onClick={() => toggle(file.path)}
        >
          <ChevronRight className="chevron" aria-hidden />
          <strong className="clip">{file.path}</strong>
          {file.change !== "modified" && <span className="tag">{file.change}</span>}
          <Counts {...file} />
        </button>
      );
    }
    return (
      <div className={`line ${line.kind}-line`}>
        <span className="number">{line.before}</span>
        <span className="number">{line.after}</span>
        <span className="sign">{SIGNS[line.kind]}</span>
        <code>
          <Highlighted text={cutLine(line.text)} language={line.kind === "note" ? "" : languageOf(file.path)} />
        </code>
      </div>
    );
  }

  return (
    <>
      <div className="strip">
        <span>{plural(files.length, "file")}</span>
        <Counts added={sum("added")} deleted={sum("deleted")} />
        <IconButton
          className="push"
          icon={folded.all ? ChevronsUpDown : ChevronsDownUp}
          label={folded.all ? "Unfold all" : "Fold all"}
          onClick={() => setFolded({ all: !folded.all, except: new Set() })}
        />
        {children}
      </div>
      <Lines
        label="Diff"
        count={rows.length}
        heightOf={(at) => (rows[at]?.line ? LINE_HEIGHT : HEADER_HEIGHT)}
        pinned={(at) => rows[at]?.line && <strong className="file">{rows[at].file.path}</strong>}
        {...{ columns, keyOf, row }}
      />
    </>
  );
}

interface ChangesProps {
  sessionId: string;
  checkpoint: Checkpoint;
  /** All that has changed up to the checkpoint, and not only in its own turn. */
  whole: boolean;
}

export function Changes({ sessionId: session_id, checkpoint, whole }: ChangesProps): ReactNode {
  const { run_id, checkpoint_id: to, parent_id: from = "start", kind } = checkpoint;
  const range = whole ? { to } : run_id ? { run_id, include_uploads: kind === "upload" } : { from, to };
  const patch = useQuery({
    queryKey: ["diff", session_id, range],
    async queryFn({ signal }) {
      const { text, isCut } = await readStart(await client.files.diff({ session_id, ...range }, { signal }), MAX_PATCH);
      return { files: parsePatch(text), isCut };
    },
    placeholderData: keepPreviousData,
    structuralSharing: false,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 30_000,
  });
  const save = useMutation({
    mutationFn: () => download(client.files.diff({ session_id, ...range }), "changes.patch"),
  });
  if (!patch.data) return <Unready query={patch} />;
  if (patch.data.files.length === 0) {
    return (
      <Empty icon={FileDiff} title="No changes">
        Files that git ignores are left out.
      </Empty>
    );
  }
  return (
    <>
      <Diff files={patch.data.files}>
        <IconButton
          icon={Download}
          label="Download the patch"
          disabled={save.isPending}
          onClick={() => save.mutate()}
        />
      </Diff>
      {patch.data.isCut && <p className="strip">This is only the start. Download the patch for all of it.</p>}
    </>
  );
}
