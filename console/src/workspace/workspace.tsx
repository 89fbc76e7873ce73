import { X } from "lucide-react";
import type { ReactNode } from "react";
import type { RunSummary, Session } from "../../../src/client/index.js";
import type { ComponentKey } from "../api/catalog.js";
import { LastingPanel } from "../computer/lasting-panel.js";
import { PreviewTab } from "../computer/preview-tab.js";
import { TerminalTab } from "../computer/terminal-tab.js";
import { adjust, place } from "../shell/place.js";
import { IconButton, Tabs } from "../ui/buttons.js";
import { preference, useStore } from "../ui/store.js";
import { UnsavedFiles } from "./editing/unsaved-files.js";
import { StoredFiles } from "./stored-files.js";
import { UploadProgress } from "./upload-status.js";

const TABS = [
  { name: "files", title: "Files" },
  { name: "changes", title: "Changes" },
  { name: "preview", title: "Preview" },
  { name: "terminal", title: "Terminal" },
  { name: "timeline", title: "Timeline" },
] as const;

/** A member's or a step's session is only for reading. */
const READING_TABS = TABS.filter(({ name }) => name !== "preview" && name !== "terminal");

const width = preference("workspace-width");

function Handle(): ReactNode {
  const percent = Number(useStore(width)) || 34;
  const resize = (to: number): void => width.set(Math.min(65, Math.max(22, to)).toFixed(1));
  return (
    <hr
      className="handle"
      aria-label="The workspace's width"
      aria-orientation="vertical"
      aria-valuenow={percent}
      tabIndex={0}
      onKeyDown={({ key }) => resize(percent + ({ ArrowLeft: 2, ArrowRight: -2 }[key] ?? 0))}
      onPointerDown={(event) => {
        event.preventDefault();
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={({ currentTarget, pointerId, clientX }) =>
        currentTarget.hasPointerCapture(pointerId) && resize(100 - (clientX / innerWidth) * 100)
      }
    />
  );
}

interface WorkspaceProps {
  session: Session;
  owner: ComponentKey;
  runs: RunSummary[];
  isBusy: boolean;
  onClose(): void;
}

export function Workspace({ onClose, ...props }: WorkspaceProps): ReactNode {
  const { session, owner } = props;
  const { session_id: sessionId } = session;
  const { tab: asked, at, path } = useStore(place);
  const tabs = session.parent_session_id ? READING_TABS : TABS;
  const tab = tabs.find(({ name }) => name === asked)?.name ?? "files";
  return (
    <aside className="column workspace" aria-label="Workspace" style={{ width: `${Number(useStore(width)) || 34}vw` }}>
      <Handle />
      <header className="bar">
        <Tabs label="Workspace" tabs={tabs} current={tab} onChoose={(name) => adjust({ tab: name })} />
        <IconButton className="push" icon={X} label="Close the workspace" onClick={onClose} />
      </header>
      <UploadProgress sessionId={sessionId} />
      <UnsavedFiles target={{ session, agentId: owner.id }} openPath={tab === "files" && !at ? path : undefined} />
      {tab !== "preview" && tab !== "terminal" && <StoredFiles {...props} tab={tab} />}
      <LastingPanel isShown={tab === "preview"}>
        <PreviewTab isShown={tab === "preview"} />
      </LastingPanel>
      <LastingPanel isShown={tab === "terminal"}>
        <TerminalTab sessionId={sessionId} />
      </LastingPanel>
    </aside>
  );
}
