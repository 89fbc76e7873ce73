import { BookOpen, Contrast, Keyboard, ListOrdered, LogOut, Moon, Package, SquarePen, Sun } from "lucide-react";
import { type ReactNode, useLayoutEffect, useState } from "react";
import type { ServerInfo } from "../../../src/client/index.js";
import { caller, isAdmin, may, mayAny } from "../api/caller.js";
import { mayRunAny, useCatalog } from "../api/catalog.js";
import { SERVER } from "../api/client.js";
import { token } from "../api/credential.js";
import icon from "../icon.svg";
import { useQueueStats } from "../queue/stats.js";
import { IconButton } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { useShortcut } from "../ui/hooks.js";
import { preference, useStore } from "../ui/store.js";
import { signOut } from "./identity.js";
import { drawerOpen } from "./page-bar.js";
import { linkTo, place } from "./place.js";
import { SessionList } from "./session-list.js";

const theme = preference("theme");

function ThemeButton(): ReactNode {
  const current = useStore(theme);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = current;
  }, [current]);
  const [icon, next] = current === "light" ? [Sun, "dark"] : current === "dark" ? [Moon, ""] : [Contrast, "light"];
  return <IconButton icon={icon} label={`Theme: ${current || "system"}`} onClick={() => theme.set(next)} />;
}

const MOD = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";

function shortcuts(): [does: string, keys: string][] {
  const when = (isAllowed: boolean, ...rows: [string, string][]): [string, string][] => (isAllowed ? rows : []);
  return [
    ...when(mayAny("sessions:read"), ["Search sessions", `${MOD} K`]),
    ...when(isAdmin(), ["Queue", "Q"]),
    ...when(
      mayRunAny(),
      ["New session", "N"],
      ["Write a message", "/"],
      ["Send it, or steer the turn", "Enter"],
      ["Queue it instead", "Alt Enter"],
      ["New line", "Shift Enter"],
      ["Leave the message", "Esc"],
      ["Stop the turn", `${MOD} .`],
    ),
    ["Show or hide the workspace", "W"],
    ...when(mayRunAny(), ["Save the file", `${MOD} S`]),
    ...when(mayAny("sessions:exec"), ["Leave the terminal", "Shift Tab"]),
    ["Move in a list", "↑ ↓"],
  ];
}

function ShortcutsButton(): ReactNode {
  const [isOpen, setOpen] = useState(false);
  useShortcut("?", () => setOpen(true));
  return (
    <>
      <IconButton icon={Keyboard} label="Keyboard shortcuts" onClick={() => setOpen(true)} />
      {isOpen && (
        <Dialog title="Keyboard shortcuts" onClose={() => setOpen(false)}>
          <dl className="shortcuts">
            {shortcuts().map(([does, keys]) => (
              <div key={does}>
                <dt>{does}</dt>
                <dd>
                  {keys.split(" ").map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}

export function Sidebar({ info }: { info: ServerInfo }): ReactNode {
  const { page } = useStore(place);
  const { running = 0, queued = 0, paused = 0 } = useQueueStats().data?.counts ?? {};
  const open = running + queued + paused;
  const isOwner = isAdmin() || (may("sessions:read") && caller.get()?.user_id !== undefined);
  const hasEnvironments = useCatalog().data?.some(
    ({ sandboxed, isFactory, type }) => sandboxed || isFactory || type !== "agent",
  );
  const close = (): void => drawerOpen.set(false);
  return (
    <nav className="sidebar" aria-label="Console" onKeyDown={({ key }) => key === "Escape" && close()}>
      <div className="brand">
        <img src={icon} alt="" width={22} height={22} />
        <strong className="clip">{info.name ?? "turnhold"}</strong>
        <small>{info.os_version}</small>
      </div>
      {mayRunAny() && (
        <a className="nav" href={linkTo({ page: "home" })} aria-current={page === "home" && "page"} onClick={close}>
          <SquarePen aria-hidden /> New session
        </a>
      )}
      {isAdmin() && (
        <a className="nav" href={linkTo({ page: "queue" })} aria-current={page === "queue" && "page"} onClick={close}>
          <ListOrdered aria-hidden /> Queue {open > 0 && <span className="count">{open}</span>}
        </a>
      )}
      {isOwner && hasEnvironments && (
        <a
          className="nav"
          href={linkTo({ page: "environments" })}
          aria-current={page === "environments" && "page"}
          onClick={close}
        >
          <Package aria-hidden /> Environments
        </a>
      )}
      {mayAny("sessions:read") ? <SessionList /> : <div className="scroll" />}
      <footer>
        <ThemeButton />
        <ShortcutsButton />
        <a
          className="button quiet square"
          href={`${SERVER}docs`}
          target="_blank"
          rel="noreferrer"
          title="API reference"
        >
          <BookOpen aria-hidden />
          <span className="unseen">API reference</span>
        </a>
        {token.get() && <IconButton className="push" icon={LogOut} label="Sign out" onClick={signOut} />}
      </footer>
    </nav>
  );
}
