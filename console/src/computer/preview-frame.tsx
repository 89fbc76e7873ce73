import { ExternalLink, RotateCw } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { RunSummary, Service } from "../../../src/client/index.js";
import { adjust } from "../shell/place.js";
import { IconButton } from "../ui/buttons.js";
import { Unready } from "../ui/states.js";
import { isVoid } from "../ui/status.js";
import { pageOf, usePreviewUrl } from "./preview-url.js";

/** Nothing that navigates the top page. With `allow-same-origin` it keeps its own origin, which is never the console's. */
const SANDBOX = "allow-scripts allow-same-origin allow-forms allow-modals allow-popups allow-downloads";

/** After such a run the service is another process, perhaps on other files, and a page's live reload is cut off. */
const restartsServices = ({ kind, status, cancellation_stage }: RunSummary): boolean =>
  isVoid(status)
    ? cancellation_stage !== "PENDING" && kind !== "upload"
    : status === "COMPLETED" && ["rewind", "keep", "service"].includes(kind);

interface FrameProps {
  sessionId: string;
  service: Service;
  /** All that have a port. */
  choices: Service[];
  runs: RunSummary[];
  isShown: boolean;
}

export function PreviewFrame({ sessionId, service, choices, runs, isShown }: FrameProps): ReactNode {
  const url = usePreviewUrl(sessionId, service.name);
  const [typed, setTyped] = useState("/");
  const [visit, setVisit] = useState({ path: "/", count: 0 });
  const restart = `${runs.findLast(restartsServices)?.run_id} ${service.port} ${service.command}`;
  const [loadedAfter, setLoadedAfter] = useState(restart);
  // Out of sight, a reload would wake the computer for nobody.
  if (isShown && loadedAfter !== restart) setLoadedAfter(restart);
  const src = url.data && pageOf(url.data, visit.path);

  async function load(path: string): Promise<void> {
    // It may have been revoked.
    await url.refetch();
    setVisit(({ count }) => ({ path, count: count + 1 }));
  }

  return (
    <>
      <form
        className="strip address"
        onSubmit={(event) => {
          event.preventDefault();
          void load(typed.trim());
        }}
      >
        <select aria-label="Service" value={service.name} onChange={({ target }) => adjust({ service: target.value })}>
          {choices.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <input
          aria-label="Path"
          value={typed}
          spellCheck={false}
          autoCapitalize="off"
          enterKeyHint="go"
          onChange={({ target }) => setTyped(target.value)}
        />
        <IconButton icon={RotateCw} label="Reload the preview" onClick={() => load(visit.path)} />
        {src && (
          <a className="button quiet square" href={src} target="_blank" rel="noreferrer" title="Open in a new tab">
            <ExternalLink aria-hidden />
            <span className="unseen">Open in a new tab</span>
          </a>
        )}
      </form>
      {src ? (
        // A new element for each load, since a new `src` would add a step to the console's history.
        <iframe
          key={`${src} ${visit.count} ${loadedAfter}`}
          title={`Preview of ${service.name}`}
          src={src}
          sandbox={SANDBOX}
          referrerPolicy="no-referrer"
        />
      ) : (
        <Unready query={url} />
      )}
    </>
  );
}
