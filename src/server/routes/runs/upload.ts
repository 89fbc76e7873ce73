import { uploadFiles } from "../../../components/inputs/upload.js";
import { acceptedRunSchema, wireRunSchema } from "../../../protocol/wire/run.js";
import { runHeadersSchema, uploadQuerySchema } from "../../../protocol/wire/run-requests.js";
import { HttpError } from "../../http/responses.js";
import { jsonAnswer, type Route, route } from "../../http/route.js";
import { answerWithRun } from "./answer.js";
import type { RunTarget } from "./target.js";

async function* bodyOf(request: Request): AsyncGenerator<Uint8Array> {
  try {
    // Left open on a refusal: cancelling it would close the socket before the answer is sent.
    yield* request.body?.values({ preventCancel: true }) ?? [];
  } catch {
    throw new HttpError(400, "The body ended early, so nothing was added. Send the file again.");
  }
}

export function uploadRoute(target: RunTarget): Route {
  return route(
    {
      method: "post",
      path: "/agents/{agent_id}/uploads",
      operationId: "upload_file",
      tag: "Runs",
      summary: "Add a file to a session's workspace",
      description:
        "The body is the file, up to the workspace's limit. It is written by a run of its own, in its place among the session's turns.",
      access: target.access("run"),
      headers: runHeadersSchema,
      query: uploadQuerySchema,
      streamsBody: true,
      answers: {
        200: jsonAnswer("The finished run, whatever its status", wireRunSchema),
        202: jsonAnswer("The file is stored, and its run queued", acceptedRunSchema),
      },
      errors: {
        404: "No such agent, or the session is another agent's or user's",
        409: "The Idempotency-Key was used for a different request",
        413: "The file is larger than a workspace",
        429: "The queue is full, or the user has too much in unfinished uploads. See Retry-After",
      },
    },
    async (call) => {
      const { query, request } = call;
      if (/^multipart\//i.test(request.headers.get("content-type") ?? "")) {
        throw new HttpError(415, "The body must be the file itself, not a form. With curl, use --data-binary @file.");
      }
      const file = {
        path: query.path,
        content: bodyOf(request),
        extract: query.extract,
        stripComponents: query.strip_components,
        ifVersion: query.if_version,
        executable: query.executable,
      };
      const { session_id, user_id, version, factory_input: factoryInput } = query;
      const sent = { sessionId: session_id, userId: user_id, version, factoryInput };
      const { runner, sessionId = session_id, userId } = await target.open(call, sent);
      const options = {
        userId,
        idempotencyKey: call.headers["idempotency-key"],
        wait: false,
      };
      const run = await uploadFiles(runner, sessionId, [file], options);
      return answerWithRun(target, call, run, query.background);
    },
  );
}
