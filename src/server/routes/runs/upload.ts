import { type ParsedFile, parseFiles, uploadFiles } from "../../../agents/inputs/upload.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { runHeadersSchema } from "../../../wire/run-requests.js";
import { type ManifestEntry, uploadsQuerySchema } from "../../../wire/uploads.js";
import { bodyOf } from "../../http/receive.js";
import { missingInQuery } from "../../http/responses.js";
import { type AdmittedCall, jsonAnswer, type Route, route, withoutBody } from "../../http/route.js";
import { answerWithRun } from "./answer.js";
import { FormReader } from "./form-reader.js";
import type { RunTarget } from "./target.js";
import { fileOf, filesInForm, STORING_BYTES } from "./upload-form.js";

function filesIn(call: AdmittedCall, given: Partial<ManifestEntry>): ParsedFile[] | AsyncIterable<ParsedFile> {
  const type = call.request.headers.get("content-type") ?? "";
  if (/^multipart\//i.test(type)) return filesInForm(new FormReader(bodyOf(call), type), given, call.memory);
  if (given.path !== undefined) return parseFiles([fileOf({ ...given, path: given.path }, bodyOf(call))]);
  throw missingInQuery("path");
}

export function uploadRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: "/agents/{agent_id}/uploads",
      operationId: "upload_file",
      tag: target.tag,
      summary: "Add files to a session's workspace",
      description:
        "The body is one file, or a multipart form with many, up to the workspace's limit. One run writes all of them or none, in its place among the session's turns.",
      access: target.access("run"),
      headers: runHeadersSchema,
      query: uploadsQuerySchema,
      streamsBody: true,
      answers: {
        200: jsonAnswer("The finished run, whatever its status", wireRunSchema),
        202: jsonAnswer("The files are stored, and their run queued", acceptedRunSchema),
      },
      errors: {
        404: "No such agent, the session is another agent's or user's, or it is required and does not exist",
        409: "The Idempotency-Key was used for a different request",
        413: "The files are larger than a workspace",
        429: "The queue is full, or the user has too much in unfinished uploads. See Retry-After",
      },
    },
    async (call) => {
      const { session_id, user_id, version, factory_input, require_session, background, ...given } = call.query;
      const files = filesIn(call, given);
      const { runner, sessionId = session_id, ...ids } = await target.open(call, call.query);
      const options = { ...ids, idempotencyKey: call.headers["idempotency-key"], wait: false };
      await call.memory.hold(STORING_BYTES);
      const run = await uploadFiles(runner, sessionId, files, options);
      return answerWithRun(target.context, withoutBody(call), run, background);
    },
  );
}
