import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { MessagesSquare, Search } from "lucide-react";
import { memo, type ReactNode, useRef, useState } from "react";
import { flushSync } from "react-dom";
import type { Session } from "../../../src/client/index.js";
import { nameOf, ownerOf, useCatalog } from "../api/catalog.js";
import { client } from "../api/client.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { firstLine } from "../ui/format.js";
import { moveFocus, useSettled, useShortcut } from "../ui/hooks.js";
import { Empty, Unready } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { useSteadyRows } from "../ui/steady-rows.js";
import { useStore } from "../ui/store.js";
import { drawerOpen } from "./page-bar.js";
import { linkTo, place } from "./place.js";

const PAGE = 50;
const MOST = 1000;
const NONE: Session[] = [];
const idOf = ({ session_id }: Session): string => session_id;

export const titleOf = ({ session_name }: Session): string => firstLine(session_name) || "Untitled session";

const Row = memo(function Row({ session, isCurrent }: { session: Session; isCurrent: boolean }): ReactNode {
  const { session_id: sessionId, status, user_id: user } = session;
  return (
    <li>
      <a
        href={linkTo({ page: "session", sessionId })}
        aria-current={isCurrent && "page"}
        onClick={() => drawerOpen.set(false)}
        data-stop
      >
        <span className="clip">{titleOf(session)}</span>
        {status && status !== "COMPLETED" && <Status status={status} bare />}
        <small>
          <span className="clip">{[ownerOf(session)?.id, user].filter(Boolean).join(" · ")}</span>
          <Age of={session.updated_at} />
        </small>
      </a>
    </li>
  );
});

export function SessionList(): ReactNode {
  const { sessionId } = useStore(place);
  const input = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState("");
  const [owner, setOwner] = useState("");
  const [limit, setLimit] = useState(PAGE);
  const catalog = useCatalog().data ?? [];
  const only = catalog.find((component) => nameOf(component) === owner);
  const query = { session_name: useSettled(typed.trim()), type: only?.type, component_id: only?.id, limit };
  const sessions = useQuery({
    queryKey: ["sessions", query],
    queryFn: ({ signal }) => client.sessions.list({ ...query, sort_by: "updated_at" }, { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: 4000,
  });
  useShortcut("mod+k", () => {
    flushSync(() => drawerOpen.set(true));
    input.current?.select();
  });
  const { data: listed = NONE, meta } = sessions.data ?? {};
  const list = useRef<HTMLUListElement>(null);
  // The session that the user has just started, or deleted, must not wait for the pointer to leave.
  const view = JSON.stringify([query, listed.some((session) => idOf(session) === sessionId)]);
  const rows = useSteadyRows(list, listed, idOf, sessions.isPlaceholderData ? undefined : view);
  return (
    <section className="sessions" aria-label="Sessions" onKeyDown={moveFocus}>
      <header>
        <h2>Sessions</h2>
        {catalog.length > 1 && (
          <select aria-label="Only the sessions of" value={owner} onChange={({ target }) => setOwner(target.value)}>
            <option value="">All</option>
            {catalog.map((component) => (
              <option key={nameOf(component)} value={nameOf(component)}>
                {component.name}
              </option>
            ))}
          </select>
        )}
      </header>
      <label className="search">
        <Search aria-hidden />
        <input
          ref={input}
          type="search"
          placeholder="Search"
          aria-label="Search sessions"
          value={typed}
          onChange={({ target }) => setTyped(target.value)}
          data-stop
        />
      </label>
      <div className="scroll">
        {!meta && <Unready query={sessions} />}
        {meta && listed.length + rows.length === 0 && (
          <Empty icon={MessagesSquare} title={query.session_name || only ? "No session matches" : "No sessions yet"} />
        )}
        <ul ref={list}>
          {rows.map((session) => (
            <Row key={session.session_id} session={session} isCurrent={session.session_id === sessionId} />
          ))}
        </ul>
        {meta && meta.total_count > limit && (
          <Button kind="quiet" disabled={limit === MOST} onClick={() => setLimit(Math.min(MOST, limit * 2))}>
            {limit === MOST ? "Search to find older ones" : "Show more"}
          </Button>
        )}
      </div>
    </section>
  );
}
