import { z } from "zod";
import type { Session } from "../../../core/session.js";
import { DEFAULT_RUNS_PER_PAGE, findRunRange, type RunRange, runsInRange } from "../../../sessions/run-list.js";
import { runSummarySchema, wireRunSummary } from "../../../wire/run.js";
import type { RunListQuery } from "../../../wire/sessions.js";
import { type AdmittedCall, jsonAnswer } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { jsonFrom, listText } from "../json-text.js";
import { unlessDeleted } from "../sessions/lookup.js";
import { runsText } from "./view.js";

export const RUN_LIST = {
  summary: "List a session's runs",
  description:
    "Without limit or page it has every run. X-Total-Count says how many match on all pages, and Link has the query " +
    'for the older runs as rel="next" and for the newer as rel="prev".',
  answers: { 200: jsonAnswer("The runs, oldest first", z.array(runSummarySchema)) },
};

/** Each link is a query alone, so it holds behind a proxy that changes the host or the path. */
function linksTo({ from, to, hasOlder, hasNewer }: RunRange, { url }: Request, limit: number | undefined): string[] {
  const link = (cursor: string, index: number | null, relation: string): string => {
    const query = new URL(url).searchParams;
    for (const name of ["page", "before_run_index", "after_run_index"]) query.delete(name);
    if (limit !== undefined) query.set("limit", String(limit));
    query.set(cursor, String(index));
    return `<?${query}>; rel="${relation}"`;
  };
  return [
    ...(hasOlder ? [link("before_run_index", from, "next")] : []),
    ...(hasNewer ? [link("after_run_index", to, "prev")] : []),
  ];
}

/** The runs of a session that the caller may see, as a bare array. */
export async function runList(
  context: RouteContext,
  call: AdmittedCall & { query: RunListQuery },
  session: Session,
): Promise<Response> {
  const { sessionId, userId } = session;
  const { status = [], created_after: after, created_before: before, page, ...query } = call.query;
  // Both bounds take in the whole of their second.
  const createdAfter = after === undefined ? undefined : new Date(after * 1000);
  const createdBefore = before === undefined ? undefined : new Date(before * 1000 + 999);
  const limit = query.limit ?? (page && DEFAULT_RUNS_PER_PAGE);
  const range = await findRunRange(
    call.sql,
    { sessionId, userId, statuses: [status].flat(), createdAfter, createdBefore },
    { limit, page, before: query.before_run_index, after: query.after_run_index },
  );
  const links = linksTo(range, call.request, limit);
  const headers = { "x-total-count": String(range.total), ...(links.length > 0 && { link: links.join(", ") }) };
  const runs = runsText(context, call, runsInRange(call.sql, range), { wire: wireRunSummary, outlines: query.outline });
  return jsonFrom(call, listText(unlessDeleted(call.sql, session, runs)), { headers });
}
