import { MessageSquare, PanelRight } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import type { RunSummary, Session, SessionDetail } from "../../../src/client/index.js";
import { caller, isBoundElsewhere, may } from "../api/caller.js";
import { type ComponentKey, ICONS, mayRun, ownerOf, useCatalog, useComponent } from "../api/catalog.js";
import { queries } from "../api/client.js";
import { MOST_RUNS, useRuns, useSession } from "../api/sessions.js";
import { OpenFile } from "../content/markdown.js";
import { PageBar } from "../shell/page-bar.js";
import { linkTo } from "../shell/place.js";
import { titleOf } from "../shell/session-list.js";
import { Button, IconButton } from "../ui/buttons.js";
import { useShortcut } from "../ui/hooks.js";
import { Empty, Unready } from "../ui/states.js";
import { isFinal, isVoid, type ShownStatus, shownStatus } from "../ui/status.js";
import { stretchesOf } from "../ui/stretches.js";
import { useUploading } from "../workspace/uploads.js";
import { showInWorkspace, useWorkspaceShown } from "../workspace/visibility.js";
import { Workspace } from "../workspace/workspace.js";
import { isQuestion } from "./approvals.js";
import { Composer } from "./composer.js";
import { EditRuns, isQuietEdit } from "./edit-runs.js";
import { Gone } from "./gone.js";
import { OpenSession } from "./open-session.js";
import { successorOf } from "./related-runs.js";
import { isSessionGone } from "./sending.js";
import { SessionActions } from "./session-actions.js";
import { StopButton } from "./stop-button.js";
import { suggestions } from "./suggestions.js";
import { Thread } from "./thread.js";
import { Turn } from "./turn.js";
import { UnsentAnswers } from "./unsent-answers.js";

const PAGE = 50;

const SPOKEN: Partial<Record<ShownStatus, string>> = {
  RUNNING: "The turn is running",
  PAUSED: "The turn needs an approval",
  COMPLETED: "The turn has completed",
  INTERRUPTED: "The turn was stopped, and its work so far is kept",
  PLAN_DENIED: "The plan was rejected, and the turn has ended",
  ERROR: "The turn has failed",
  CANCELLED: "The turn was stopped",
};

const spokenOf = (run: RunSummary): string | undefined =>
  isQuestion(run) ? "The agent has a question" : SPOKEN[shownStatus(run.status, run.stop_reason)];

const areFolded = (one: RunSummary, other: RunSummary): boolean =>
  isQuietEdit(one) && isQuietEdit(other) && one.rewound === other.rewound;

const openFile = (path: string): void => showInWorkspace({ tab: "files", at: undefined, path });

/** Why the server would refuse a message from this caller, if it would. */
function useObstacle(session: Session, owner: ComponentKey): ReactNode {
  const { session_id: sessionId, user_id: userId, parent_session_id: parentId } = session;
  const isListed = useComponent(owner) !== undefined;
  const isKnown = useCatalog().isSuccess && may(`${owner.type}s:read`, owner.id);
  if (parentId !== undefined) {
    return (
      <>
        This is a member's or a step's session. Send messages, answer approvals and stop turns in{" "}
        <a href={linkTo({ page: "session", sessionId: parentId })}>the session that it works for</a>.
      </>
    );
  }
  if (!mayRun(owner))
    return `You can read this session, but do not have permission to send messages to its ${owner.type}.`;
  if ((caller.get()?.user_id ?? userId) !== userId)
    return "This session is not yours, so you cannot send messages to it.";
  if (isBoundElsewhere(sessionId))
    return "Your sign-in is for another session, so you cannot send messages to this one.";
  if (isKnown && !isListed) return `This session's ${owner.type} is no longer on this server, so it takes no messages.`;
  return undefined;
}

function Chat({ session, owner }: { session: SessionDetail; owner: ComponentKey }): ReactNode {
  const { session_id: sessionId, parent_session_id: parentId } = session;
  const [limit, setLimit] = useState(PAGE);
  const [sent, setSent] = useState(0);
  const query = useRuns(sessionId, limit);
  const runs = query.data ?? [];
  const head = runs.find(({ status }) => !isFinal(status));
  const component = useComponent(owner);
  const { name = owner.id, scripted = false } = component ?? {};
  const hasFiles = component?.sandboxed === true || runs.some(({ metadata, draft }) => metadata.sandbox || draft);
  const isBusy = useUploading(sessionId) || head !== undefined;
  const [isShown, setShown] = useWorkspaceShown();
  const obstacle = useObstacle(session, owner);
  const hasBegun = !query.data || session.session_data?.sandbox || runs.some(({ status }) => !isVoid(status));
  const latest = runs.at(-1);
  // A run from any tab may have changed the session's factory input, or given it its first files.
  const news = latest && `${latest.run_id} ${isFinal(latest.status)}`;
  useEffect(() => {
    if (news) void queries.invalidateQueries({ queryKey: ["session", sessionId] });
  }, [news, sessionId]);
  useShortcut("w", () => setShown(!isShown));
  const Icon = ICONS[owner.type];
  const spoken = head ?? runs.findLast(({ kind }) => kind !== "edit");
  if (isSessionGone(query.error)) return <Gone {...{ sessionId, session }} />;
  return (
    <OpenSession value={{ session, runs, isBusy, hasFiles, maySend: !obstacle }}>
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
              {stretchesOf(runs, areFolded).map((stretch) => {
                const [run] = stretch;
                if (isQuietEdit(run)) return <EditRuns key={run.run_id} runs={stretch} />;
                return (
                  <Turn
                    key={run.run_id}
                    {...{ owner, run }}
                    ahead={run.status === "PENDING" && run !== head ? head : undefined}
                    successor={successorOf(run, runs)}
                  />
                );
              })}
            </OpenFile>
          </Thread>
        )}
        <span className="unseen" aria-live="polite">
          {spoken && spokenOf(spoken)}
        </span>
        {obstacle ? (
          <div className="composer">
            <div className="notice">
              <p>{obstacle}</p>
              {head && parentId === undefined && mayRun(owner) && <StopButton owner={owner} run={head} />}
            </div>
          </div>
        ) : (
          <Composer
            {...{ name, head }}
            address={{ owner, sessionId, userId: session.user_id }}
            sessionInput={session.factory_input ?? (component?.isFactory && session.run_count > 0 ? {} : undefined)}
            noSourceTitle={hasBegun ? undefined : runs.length > 0 ? "The same as before" : "Nothing"}
            suggest={scripted ? suggestions : undefined}
            lastChosen={runs.findLast(({ kind }) => kind === "turn")?.choices}
            onSent={() => setSent(sent + 1)}
          >
            <UnsentAnswers {...{ sessionId, runs }} />
          </Composer>
        )}
      </div>
      {hasFiles && isShown && query.data && (
        <Workspace {...{ session, owner, runs, isBusy }} onClose={() => setShown(false)} />
      )}
    </OpenSession>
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
  if (isSessionGone(query.error)) return <Gone {...{ sessionId, session }} />;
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
