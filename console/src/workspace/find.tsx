import { useQuery } from "@tanstack/react-query";
import { File, SearchX, TimerOff } from "lucide-react";
import { type ReactNode, useState } from "react";
import { client } from "../api/client.js";
import { Button } from "../ui/buttons.js";
import { explain } from "../ui/errors.js";
import { useSettled } from "../ui/hooks.js";
import { Empty, Spinner } from "../ui/states.js";
import { type Snapshot, useReread } from "./snapshot.js";

const MOST = 50;

export interface Hit {
  path: string;
  /** Absent if only its name matches. */
  line?: number;
  snippet?: string;
}

interface MatchesProps extends Snapshot {
  query: string;
  onOpen(hit: Hit): void;
}

export function Matches({ query, onOpen, ...snapshot }: MatchesProps): ReactNode {
  const { sessionId: session_id, view, at } = snapshot;
  const [include_ignored, setIncludeIgnored] = useState(false);
  const asked = { session_id, at, query, limit: MOST, include_ignored };
  const options = { enabled: useSettled(query) === query, refetchOnWindowFocus: false };
  // Apart, since names are found at once and the search of contents may take ten seconds.
  const named = useQuery({
    ...options,
    queryKey: ["find names", { ...asked, at: view }],
    queryFn: ({ signal }) => client.files.list(asked, { signal }),
  });
  const holding = useQuery({
    ...options,
    queryKey: ["find text", { ...asked, at: view }],
    queryFn: ({ signal }) => client.files.search(asked, { signal }),
  });
  useReread(snapshot, !options.enabled || named.isFetching || holding.isFetching, () =>
    Promise.all([named.refetch(), holding.refetch()]),
  );
  const hits = new Map<string, Hit>();
  for (const hit of [...(named.data?.entries ?? []), ...(holding.data?.entries ?? [])]) hits.set(hit.path, hit);
  const failed = [named, holding].find(({ error }) => error);
  const isSearching = named.isPending || holding.isPending;
  const { timed_out: timedOut, skipped_ignored: skippedIgnored } = holding.data ?? {};
  const isCut = [named, holding].some(({ data }) => data && data.meta.total_pages > 1);
  const searchIgnored = skippedIgnored && (
    <Button onClick={() => setIncludeIgnored(true)} data-stop>
      Search ignored files too
    </Button>
  );

  if (hits.size === 0 && !isSearching && !failed) {
    const title = skippedIgnored ? "Nothing found, but ignored files were skipped" : "No file matches";
    return (
      <Empty
        icon={timedOut ? TimerOff : SearchX}
        title={timedOut ? "The search ran out of time" : title}
        action={searchIgnored}
      >
        {timedOut &&
          "Nothing was found in ten seconds, and some files were not searched. The agent can search them all."}
      </Empty>
    );
  }
  return (
    <>
      <ul>
        {[...hits.values()].map((hit) => (
          <li key={hit.path}>
            <button type="button" className="entry" onClick={() => onOpen(hit)} data-stop>
              <File aria-hidden /> <span className="clip whole">{hit.path}</span>
              {hit.line && <small className="clip">{`${hit.line}: ${hit.snippet}`}</small>}
            </button>
          </li>
        ))}
      </ul>
      <div className="search-notes" role="status">
        {isSearching && (
          <p>
            <Spinner /> Searching…
          </p>
        )}
        {failed && (
          <p className="problem">
            The search did not finish. {explain(failed.error)}
            <Button onClick={() => failed.refetch()} data-stop>
              Try again
            </Button>
          </p>
        )}
        {timedOut && <p>The search ran out of time, so some files were not searched.</p>}
        {isCut && <p>There are more. Type more to narrow them down.</p>}
        {searchIgnored && <p>Files that git ignores were skipped. {searchIgnored}</p>}
      </div>
    </>
  );
}
