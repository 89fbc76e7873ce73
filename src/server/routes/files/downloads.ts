import type { z } from "zod";
import type { CountableChange } from "../../../agents/files/diff-view.js";
import type { DiffOptions } from "../../../agents/files/options.js";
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

function fromCheckpoint(checkpointId: string | undefined, response: Response): Response {
  if (checkpointId) response.headers.set("x-checkpoint-id", checkpointId);
  return response;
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
        const view = await lookup.view(call, "file");
        const file = await view.open(call.query.path);
        return fromCheckpoint(view.checkpointId, await fileResponse(call, file, call.headers.range));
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
        const file = { name: "workspace.tar.gz", type: "application/gzip" };
        return fromCheckpoint(view.checkpointId, await byteResponse(call, archive, file));
      },
    ),
    route(
      {
        ...READING,
        path: "/filesystem/diff",
        operationId: "download_diff",
        summary: "Get a patch",
        description: "Of one run, open or ended, between any two checkpoints, or by default since the session's base.",
        query: diffQuerySchema,
        answers: { 200: bytesAnswer("A patch for git apply. Empty if nothing differs", "text/x-diff") },
      },
      async (call) => {
        const diff = await (await lookup.session(call, "diff")).compare(diffOptions(call));
        const file = { name: "changes.patch", type: "text/x-diff" };
        return fromCheckpoint(diff.checkpointIds.to, await byteResponse(call, await diff.patch(), file));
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
        const diff = await (await lookup.session(call, "diff")).compare(diffOptions(call));
        const { from, to } = diff.checkpointIds;
        const { data, meta } = await pageOf(diff.changes(), call.query);
        const entries: WireChangeList["entries"] = [];
        for (const change of data) entries.push(call.query.count_lines ? await counted(change) : change.file);
        return json({ entries, checkpoint_id: to, from_checkpoint_id: from, meta });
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
