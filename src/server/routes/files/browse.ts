import type { FileInfo, FileView } from "../../../agents/files/file-view.js";
import { sessionsWithFiles } from "../../../sessions/timeline.js";
import { rangeOf, wirePageMeta } from "../../../wire/fields.js";
import {
  contentQuerySchema,
  directorySchema,
  entriesQuerySchema,
  fileContentSchema,
  fileListSchema,
  filesQuerySchema,
  namespacesQuerySchema,
  namespacesSchema,
  searchQuerySchema,
  searchResultSchema,
  type WireFileEntry,
} from "../../../wire/files.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { readableSessionIds, userFilter } from "../sessions/lookup.js";
import { type FileLookup, READING } from "./lookup.js";
import { pageOf } from "./paging.js";
import { textPage } from "./text-page.js";

function wireEntry({ path, type, sizeBytes, mode, modifiedAt, version, target }: FileInfo): WireFileEntry {
  return { path, type, size_bytes: sizeBytes, mode, version, updated_at: modifiedAt.toISOString(), target };
}

const SORT_KEYS = { size_bytes: "sizeBytes", updated_at: "modifiedAt" } as const;

async function* filesIn(
  view: FileView,
  { directory, query = "", include_ignored }: { directory: string; query?: string; include_ignored: boolean },
): AsyncGenerator<FileInfo & { place: number }> {
  const part = query.toLowerCase();
  let place = 0;
  for await (const info of view.list(directory, { recursive: true, includeIgnored: include_ignored })) {
    if (info.type !== "directory" && info.path.toLowerCase().includes(part)) yield { ...info, place: place++ };
  }
}

/** AgentOS's own FileSystem routes. A namespace is a session. */
export function browseRoutes(lookup: FileLookup): Route[] {
  return [
    route(
      {
        ...READING,
        errors: {},
        path: "/filesystem/namespaces",
        operationId: "list_namespaces",
        summary: "List the sessions that have files",
        query: namespacesQuerySchema,
        answers: { 200: jsonAnswer("The most recently used first", namespacesSchema) },
      },
      async ({ caller, query, sql }) => {
        const started = performance.now();
        const filter = {
          sessionIds: readableSessionIds(caller),
          userId: userFilter(caller, query),
          agentId: query.agent_id,
        };
        const { ids, total } = await sessionsWithFiles(sql, filter, rangeOf(query));
        return json({ namespaces: ids, meta: wirePageMeta(total, query, started) });
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/entries",
        operationId: "list_entries",
        summary: "List a directory",
        query: entriesQuerySchema,
        answers: { 200: jsonAnswer("Its entries, by name", directorySchema) },
      },
      async (call) => {
        const view = await lookup.view(call, "listing");
        const { path: directory } = await view.stat(call.query.directory);
        const entries = view.list(directory, { recursive: false, includeIgnored: true });
        const { data, meta } = await pageOf(entries, call.query);
        const { entryCount, sizeBytes, maxBytes } = view.usage;
        const usage = { file_count: entryCount, total_bytes: sizeBytes, bytes_limit: maxBytes };
        return json({ directory, entries: data.map(wireEntry), usage, checkpoint_id: view.checkpointId, meta });
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/files",
        operationId: "list_files",
        summary: "List files, at any depth",
        query: filesQuerySchema,
        answers: { 200: jsonAnswer("Files and links", fileListSchema) },
      },
      async (call) => {
        const { sort_by, sort_order } = call.query;
        const key = sort_by === "path" ? "place" : SORT_KEYS[sort_by];
        const sign = sort_order === "asc" ? 1 : -1;
        const view = await lookup.view(call, "listing");
        const { data, meta } = await pageOf(
          filesIn(view, call.query),
          call.query,
          key === "place" && sign === 1 ? undefined : (a, b) => sign * (Number(a[key]) - Number(b[key])),
        );
        return json({ entries: data.map(wireEntry), checkpoint_id: view.checkpointId, meta });
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/content",
        operationId: "read_file",
        summary: "Read a file as text",
        query: contentQuerySchema,
        answers: { 200: jsonAnswer("A part of the file", fileContentSchema) },
      },
      async (call) => {
        const view = await lookup.view(call, "file");
        const file = await view.open(call.query.path);
        const { path, size_bytes, version, updated_at } = wireEntry(file.info);
        const page = await textPage(file, call.query);
        return json({ path, size_bytes, version, updated_at, ...page, checkpoint_id: view.checkpointId });
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/search",
        operationId: "search_files",
        summary: "Search the text files",
        query: searchQuerySchema,
        answers: { 200: jsonAnswer("Each file that matches, with its first match", searchResultSchema) },
      },
      async (call) => {
        const started = performance.now();
        const { query, directory, include_ignored: includeIgnored } = call.query;
        const view = await lookup.view(call, "contents");
        const {
          matches,
          truncated,
          timedOut = false,
          skippedIgnored = false,
        } = await view.search(query, { directory, includeIgnored, limit: 1000 });
        const { data, meta } = await pageOf(matches, call.query, undefined, started);
        const entries = data.map(({ sizeBytes, matchCount, ...rest }) => ({
          ...rest,
          size_bytes: sizeBytes,
          match_count: matchCount,
        }));
        return json({
          entries,
          truncated,
          timed_out: timedOut,
          skipped_ignored: skippedIgnored,
          checkpoint_id: view.checkpointId,
          meta,
        });
      },
    ),
  ];
}
