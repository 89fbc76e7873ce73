import { Download } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { Button } from "../ui/buttons.js";
import { baseName, bytes, plural } from "../ui/format.js";
import { familyOf, type StoredRun } from "./block.js";

type Output = NonNullable<RunSummary["outputs"]>[number];

const SHOWN_AT_FIRST = 12;

function Picture({ output }: { output: Output }): ReactNode {
  // Each poll signs the URL anew, which would load the picture again.
  const [src, setSrc] = useState(output.url);
  return src && <img src={src} alt={output.path} loading="lazy" onError={() => setSrc(undefined)} />;
}

/** The URL at hand may have expired in a tab that has long been open. Reading the turn again signs a new one. */
async function fetchOutput({ path, url }: Output, turn: RunSummary, runId: string): Promise<Response | undefined> {
  const response = url ? await fetch(url) : undefined;
  if (response && response.status !== 403) return response;
  const created = Math.floor(Date.parse(turn.created_at) / 1000);
  const runs = await client.sessions.runs(turn.session_id, {
    created_after: created,
    created_before: created,
    outline: true,
  });
  const outputs = runs.flatMap(familyOf).find(({ run_id }) => run_id === runId)?.outputs;
  const fresh = outputs?.find((each) => each.path === path)?.url;
  return fresh ? fetch(fresh) : undefined;
}

/** What a run wrote under outputs/: the turn's own, or that of one of its members or steps. */
export function Outputs({ turn, run = turn }: { turn: RunSummary; run?: StoredRun }): ReactNode {
  const [limit, setLimit] = useState(SHOWN_AT_FIRST);
  const { outputs = [] } = run;
  const shown = outputs.slice(0, limit);
  const [gone, setGone] = useState<string[]>([]);
  async function save(output: Output): Promise<void> {
    const response = await fetchOutput(output, turn, run.run_id);
    if (response?.ok) return download(Promise.resolve(response), baseName(output.path));
    const isGone = !response || response.status === 404;
    if (isGone) setGone((all) => [...all, output.path]);
    throw new Error(`“${output.path}” ${isGone ? "is no longer kept." : "could not be downloaded. Try again."}`);
  }
  if (outputs.length === 0) return null;
  return (
    <div className="outputs">
      {shown.map(
        (output) =>
          /^image\/(png|jpeg|gif|webp)$/.test(output.media_type) && <Picture key={output.path} output={output} />,
      )}
      <div className="chips">
        {shown.map((output) => (
          <Button
            key={output.path}
            className="chip"
            icon={Download}
            title={output.path}
            disabled={gone.includes(output.path)}
            onClick={() => save(output)}
          >
            <span className="clip">{baseName(output.path)}</span>{" "}
            <small>{gone.includes(output.path) ? "gone" : bytes(output.size_bytes)}</small>
          </Button>
        ))}
        {outputs.length > limit && (
          <Button kind="quiet" onClick={() => setLimit(outputs.length)}>
            Show {plural(outputs.length - limit, "more file")}
          </Button>
        )}
      </div>
    </div>
  );
}
