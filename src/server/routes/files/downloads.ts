import type { z } from "zod";
import type { DiffOptions } from "../../../agents/files/options.js";
import type { CountableChange } from "../../../agents/session.js";
import { TurnholdError } from "../../../core/errors.js";
import { readRunHead } from "../../../queue/records.js";
import { findSession } from "../../../sessions/records.js";
import {
  archiveQuerySchema,
  changeListSchema,
  changesQuerySchema,
  diffQuerySchema,
  downloadQuerySchema,
  outputQuerySchema,
  rangeHeadersSchema,
  type WireChangeList,
} from "../../../wire/files.js";
import { json } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { byteResponse, bytesAnswer, FILE_ANSWERS, fileResponse, RANGE_ERROR } from "./byte-response.js";
import { type FileLookup, READING, TAG, whileWanted } from "./lookup.js";
import { OUTPUTS_ROUTE } from "./output-links.js";
import { pageOf } from "./paging.js";
import { holdForReading } from "./room.js";

function diffOptions({ request, query }: { request: Request; query: z.infer<typeof diffQuerySchema> }): DiffOptions {
  const { run_id: runId, from, to, path, include_ignored: includeIgnored, include_uploads: includeUploads } = query;
  return { runId, from, to, path, includeIgnored, includeUploads, signal: whileWanted(request) };
}

async function counted({ file, sizeBytes, countLines }: CountableChange): Promise<WireChangeList["entries"][number]> {
  const lines = await countLines();
  return { ...file, size_bytes: sizeBytes, binary: !lines, added_lines: lines?.added, deleted_lines: lines?.deleted };
}

/** The routes that answer with bytes, and the list that goes with a diff. */
export function downloadRoutes({ links }: RouteContext, lookup: FileLookup): Route[] {
  return [
    route(
      {
        ...READING,
        path: "/filesystem/download",
        operationId: "download_file",
        summary: "Download a file",
        query: downloadQuerySchema,
        headers: rangeHeadersSchema,
        answers: FILE_ANSWERS,
        errors: { ...READING.errors, ...RANGE_ERROR },
      },
      async (call) => {
        const file = await (await lookup.view(call, "file")).open(call.query.path);
        return fileResponse(call, file, call.headers.range);
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/archive",
        operationId: "download_archive",
        summary: "Download a directory, or the workspace",
        query: archiveQuerySchema,
        answers: { 200: bytesAnswer("A .tar.gz whose paths begin at the workspace", "application/gzip") },
      },
      async (call) => {
        const view = await lookup.view(call, "contents");
        const archive = await view.archive(call.query.directory, call.query.include_ignored);
        return byteResponse(call, archive, { name: "workspace.tar.gz", type: "application/gzip" });
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/diff",
        operationId: "download_diff",
        summary: "Get a patch",
        description: "Of one run or its draft, between any two checkpoints, or by default since the session's base.",
        query: diffQuerySchema,
        answers: { 200: bytesAnswer("A patch for git apply. Empty if nothing differs", "text/x-diff") },
      },
      async (call) => {
        const patch = (await lookup.session(call, "diff")).diff(diffOptions(call));
        return byteResponse(call, patch, { name: "changes.patch", type: "text/x-diff" });
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/changes",
        operationId: "list_changes",
        summary: "List the files of a patch",
        query: changesQuerySchema,
        answers: { 200: jsonAnswer("In the order of the patch", changeListSchema) },
      },
      async (call) => {
        const changes = (await lookup.session(call, "diff")).countableChanges(diffOptions(call));
        const { data, meta } = await pageOf(changes, call.query);
        const entries: WireChangeList["entries"] = [];
        for (const change of data) entries.push(call.query.count_lines ? await counted(change) : change.file);
        return json({ entries, meta });
      },
    ),
    route(
      {
        method: "get",
        tag: TAG,
        access: "open",
        path: `${OUTPUTS_ROUTE}/{run_id}`,
        operationId: "download_output",
        summary: "Download a run's output",
        description:
          "Use the url of one of a run's outputs as it is. Its signature is all the authority that it needs.",
        query: outputQuerySchema,
        headers: rangeHeadersSchema,
        answers: FILE_ANSWERS,
        errors: { 403: "The URL has expired, or been changed", 404: "Its session has been deleted", ...RANGE_ERROR },
      },
      async (call) => {
        const { request, param, query, headers, memory, sql } = call;
        await links.check(param("run_id"), query);
        const run = await readRunHead(sql, param("run_id"));
        const session = run && (await findSession(sql, run.sessionId));
        if (!session) throw new TurnholdError("file_not_found", "This output was deleted with its session.");
        memory.belongsTo(session.userId);
        await holdForReading(call, session.sessionId, "file");
        const file = await lookup.handleOf(session).openOutput(run.runId, query.path, whileWanted(request));
        return fileResponse(call, file, headers.range);
      },
    ),
  ];
}
