import { useMutation } from "@tanstack/react-query";
import { MessageSquare, PanelRight, SearchX } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { type Session, TurnholdError } from "../../../src/client/index.js";
import { type ComponentKey, ICONS, ownerOf, runsOf, useCatalog, useComponent } from "../api/catalog.js";
import { MOST_RUNS, refresh, useRuns, useSession } from "../api/sessions.js";
import { OpenFile } from "../content/markdown.js";
import { PageBar } from "../shell/page-bar.js";
import { linkTo } from "../shell/place.js";
import { titleOf } from "../shell/session-list.js";
import { Button, IconButton } from "../ui/buttons.js";
import { useShortcut } from "../ui/hooks.js";
import { Empty, Unready } from "../ui/states.js";
import { isFinal, type RunStatus } from "../ui/status.js";
import { showInWorkspace, useWorkspaceShown } from "../workspace/visibility.js";
import { Workspace } from "../workspace/workspace.js";
import { Composer } from "./composer.js";
import { SessionActions } from "./session-actions.js";
import { suggestions } from "./suggestions.js";
import { Thread } from "./thread.js";
import { Turn } from "./turn.js";

const PAGE = 50;

const SPOKEN: Partial<Record<RunStatus, string>> = {
  RUNNING: "The turn is running",
  PAUSED: "The turn needs an approval",
  COMPLETED: "The turn has completed",
  ERROR: "The turn has failed",
  CANCELLED: "The turn was stopped",
};

const openFile = (path: string): void => showInWorkspace({ tab: "files", at: undefined, path });
const isGone = (error: unknown): boolean => error instanceof TurnholdError && error.code === "session_not_found";

function Gone(): ReactNode {
  return (
    <div className="column">
      <PageBar title="Session" />
      <Empty icon={SearchX} title="There is no such session">
        It may have been deleted, or be another user's.
      </Empty>
    </div>
  );
}

function Chat({ session, owner }: { session: Session; owner: ComponentKey }): ReactNode {
  const { session_id: sessionId, parent_session_id: parentId } = session;
  const [limit, setLimit] = useState(PAGE);
  const [sent, setSent] = useState(0);
  const query = useRuns(sessionId, limit);
  const runs = query.data ?? [];
  const head = runs.find(({ status }) => !isFinal(status));
  const component = useComponent(owner);
  const { name = owner.id, scripted = false } = component ?? {};
  const hasFiles = component?.sandboxed || runs.some(({ metadata }) => metadata.sandbox);
  const [isShown, setShown] = useWorkspaceShown();
  const stop = useMutation({
    mutationFn: (run_id: string) => runsOf(owner).cancel({ run_id }),
    onSuccess: () => refresh(sessionId),
  });
  useShortcut("w", () => setShown(!isShown));
  const Icon = ICONS[owner.type];
  if (isGone(query.error)) return <Gone />;
  return (
    <>
      <div className="column chat">
        <PageBar title={titleOf(session)}>
          <span className="tag spare">
            <Icon aria-hidden /> {name}
          </span>
          {scripted && (
            <span className="tag amber" title="The server has no key for this agent, so a scripted model answers">
              scripted
            </span>
          )}
          <SessionActions session={session} />
          {hasFiles && (
            <IconButton icon={PanelRight} label="Workspace" aria-pressed={isShown} onClick={() => setShown(!isShown)} />
          )}
        </PageBar>
        {!query.data && <Unready query={query} />}
        {query.data?.length === 0 && <Empty icon={MessageSquare} title="No messages yet" />}
        {runs.length > 0 && (
          <Thread sent={sent} first={runs[0]?.run_id}>
            {((runs.length >= limit && limit < MOST_RUNS) || query.isPlaceholderData) && (
              <Button
                className="earlier"
                disabled={query.isPlaceholderData}
                onClick={() => setLimit(Math.min(MOST_RUNS, runs.length + PAGE))}
              >
                Show earlier turns
              </Button>
            )}
            <OpenFile value={hasFiles ? openFile : undefined}>
              {runs.map((run) => (
                <Turn
                  key={run.run_id}
                  {...{ owner, run }}
                  ahead={run.status === "PENDING" && run !== head ? head : undefined}
                />
              ))}
            </OpenFile>
          </Thread>
        )}
        <span className="unseen" aria-live="polite">
          {SPOKEN[(head ?? runs.at(-1))?.status ?? "PENDING"]}
        </span>
        {parentId === undefined ? (
          <Composer
            {...{ owner, name, sessionId }}
            userId={session.user_id}
            suggest={scripted ? suggestions : undefined}
            onStop={head && (() => stop.mutate(head.run_id))}
            onSent={() => setSent(sent + 1)}
          />
        ) : (
          <div className="composer">
            <p className="notice">
              <span>
                This is a member's or a step's session. Send messages, answer approvals and stop turns in{" "}
                <a href={linkTo({ page: "session", sessionId: parentId })}>the session that it works for</a>.
              </span>
            </p>
          </div>
        )}
      </div>
      {hasFiles && isShown && query.data && <Workspace {...{ session, owner, runs }} onClose={() => setShown(false)} />}
    </>
  );
}

export function SessionPage({ sessionId }: { sessionId: string }): ReactNode {
  const query = useSession(sessionId);
  const catalog = useCatalog();
  const session = query.data;
  // One that was created empty goes to whichever is first sent a message.
  const owner = useMemo(
    () => session && (ownerOf(session) ?? catalog.data?.find(({ type }) => type === session.session_type)),
    [session, catalog.data],
  );
  if (isGone(query.error)) return <Gone />;
  if (session && owner) return <Chat session={session} owner={owner} />;
  return (
    <div className="column">
      <PageBar title="Session" />
      {session && catalog.data ? (
        <Empty icon={MessageSquare} title="No messages yet" />
      ) : (
        <Unready query={session ? catalog : query} />
      )}
    </div>
  );
}
