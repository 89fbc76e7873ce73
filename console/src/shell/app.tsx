import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import { isAdmin } from "../api/caller.js";
import { mayRunAny } from "../api/catalog.js";
import { client, offline } from "../api/client.js";
import { token } from "../api/credential.js";
import { Home } from "../chat/home.js";
import { SessionPage } from "../chat/session-page.js";
import { EnvironmentsPage } from "../environments/environments-page.js";
import { QueuePage } from "../queue/queue-page.js";
import { useShortcut } from "../ui/hooks.js";
import { Boundary, Spinner, Unready } from "../ui/states.js";
import { useStore } from "../ui/store.js";
import { Toasts } from "../ui/toasts.js";
import { identify, leaving, refused } from "./identity.js";
import { drawerOpen } from "./page-bar.js";
import { go, place } from "./place.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./sign-in.js";

const PAGES = { home: Home, queue: QueuePage, environments: EnvironmentsPage };

function Page(): ReactNode {
  const { page, sessionId } = useStore(place);
  useShortcut("n", () => mayRunAny() && go({ page: "home" }));
  useShortcut("q", () => isAdmin() && go({ page: "queue" }));
  const Other = PAGES[page === "session" ? "home" : page];
  return (
    <Boundary key={`${page} ${sessionId}`}>{sessionId ? <SessionPage sessionId={sessionId} /> : <Other />}</Boundary>
  );
}

export function App(): ReactNode {
  const [isRefused, isOffline, isOpen] = [useStore(refused), useStore(offline), useStore(drawerOpen)];
  const credential = useStore(token);
  const info = useQuery({ queryKey: ["info"], queryFn: () => client.info(), staleTime: Number.POSITIVE_INFINITY });
  const mode = info.data?.auth_mode;
  const lacksToken = !credential && (mode === "security_key" || mode === "jwt");
  const me = useQuery({
    queryKey: ["me", credential],
    queryFn: ({ signal }) => identify(signal),
    enabled: mode !== undefined && !lacksToken,
    // The user may sign in to the application in another window.
    refetchInterval: isRefused && mode === "custom" && 3000,
  });
  useEffect(() => place.subscribe(() => drawerOpen.set(false)), []);
  if (useStore(leaving)) return null;
  if (!info.data) return <Unready query={info} />;
  if (isRefused || lacksToken) return <SignIn info={info.data} />;
  if (!me.data) return <Unready query={me} />;
  return (
    <div className="app" key={JSON.stringify(me.data)} data-drawer={isOpen || undefined}>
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
