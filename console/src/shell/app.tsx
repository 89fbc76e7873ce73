import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import { client, offline, refused, token } from "../api/client.js";
import { Home } from "../chat/home.js";
import { SessionPage } from "../chat/session-page.js";
import { QueuePage } from "../queue/queue-page.js";
import { useShortcut } from "../ui/hooks.js";
import { Boundary, Spinner, Unready } from "../ui/states.js";
import { useStore } from "../ui/store.js";
import { Toasts } from "../ui/toasts.js";
import { drawerOpen } from "./page-bar.js";
import { go, place } from "./place.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./sign-in.js";

function Page(): ReactNode {
  const { page, sessionId } = useStore(place);
  useShortcut("n", () => go({ page: "home" }));
  useShortcut("q", () => go({ page: "queue" }));
  return (
    <Boundary key={`${page} ${sessionId}`}>
      {sessionId ? <SessionPage sessionId={sessionId} /> : page === "queue" ? <QueuePage /> : <Home />}
    </Boundary>
  );
}

export function App(): ReactNode {
  const [isRefused, isOffline, isOpen] = [useStore(refused), useStore(offline), useStore(drawerOpen)];
  const credential = useStore(token);
  const info = useQuery({ queryKey: ["info"], queryFn: () => client.info(), staleTime: Number.POSITIVE_INFINITY });
  useEffect(() => place.subscribe(() => drawerOpen.set(false)), []);
  if (!info.data) return <Unready query={info} />;
  const lacksToken = !credential && (info.data.auth_mode === "security_key" || info.data.auth_mode === "jwt");
  if (isRefused || lacksToken) return <SignIn info={info.data} />;
  return (
    <div className="app" data-drawer={isOpen || undefined}>
      <Sidebar info={info.data} />
      <button type="button" className="scrim" aria-label="Close the menu" onClick={() => drawerOpen.set(false)} />
      <main>
        <Page />
      </main>
      {isOffline && (
        <div className="offline" role="status">
          <Spinner /> The server is not answering. Reconnecting…
        </div>
      )}
      <Toasts />
    </div>
  );
}
