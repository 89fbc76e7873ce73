import { Download } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { Button } from "../ui/buttons.js";
import { baseName, bytes, plural } from "../ui/format.js";
import { report } from "../ui/toasts.js";

type Output = NonNullable<RunSummary["outputs"]>[number];

const SHOWN_AT_FIRST = 12;

function Picture({ output }: { output: Output }): ReactNode {
  // Each poll signs the URL anew, which would load the picture again.
  const [src, setSrc] = useState(output.url);
  return src && <img src={src} alt={output.path} loading="lazy" onError={() => setSrc(undefined)} />;
}

/** What a turn wrote under outputs/. */
export function Outputs({ run }: { run: RunSummary }): ReactNode {
  const [limit, setLimit] = useState(SHOWN_AT_FIRST);
  const { outputs = [] } = run;
  const shown = outputs.slice(0, limit);
  /** The URL at hand may have expired in a tab that has long been open. */
  async function save({ path }: Output): Promise<void> {
    const created = Math.floor(Date.parse(run.created_at) / 1000);
    const runs = await client.sessions.runs(run.session_id, { created_after: created, created_before: created });
    const url = runs.find(({ run_id }) => run_id === run.run_id)?.outputs?.find((each) => each.path === path)?.url;
    const response = url ? await fetch(url) : undefined;
    if (!response?.ok) throw new Error(`${path} could not be downloaded. Reload the page, and try again.`);
    await download(Promise.resolve(response), baseName(path));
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
            onClick={() => save(output).catch(report)}
          >
            <span className="clip">{baseName(output.path)}</span> <small>{bytes(output.size_bytes)}</small>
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
